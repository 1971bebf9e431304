"""Weighs the signs and the findings, and decides whether an answer goes out, and how.

One score holds the log odds that the sources answer the question. All but the answer's own support is known
before the LLM writes, and only an answer that is in doubt by then can be withheld. So a stream need not wait
for the others. docs/evaluation.md says on which questions the weights were fitted.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from triton_rag.rag.checks.declines import declines
from triton_rag.rag.checks.model import Checked, Draft, Signs, Verdict
from triton_rag.rag.checks.support import Finding
from triton_rag.settings.pipeline import Pipeline

# The score's weights. The reranker rates everyday wording low, which counts only if the LLM cannot judge.
_PER_COVERAGE_LOGIT, _PER_RELEVANCE_LOGIT, _PER_SUPPORT_LOGIT = 0.8, 0.25, 0.17
_JUDGED_START, _UNJUDGED_START = -0.6, -0.4
_JUDGED_MISSING_NAME, _UNJUDGED_MISSING_NAME = -1.15, -4.0
# Stand-ins where the reranker or the checker did not read a text, and the range of the checker's logits.
_USUAL_RELEVANCE, _USUAL_SUPPORT, _MOST_SUPPORT = 3.0, 3.0, 6.0
# Below this logit, the checker found support for no statement.
_NO_SUPPORT = -5.0
# Below these scores a question is in doubt, its confidence is low, and its answer is withheld.
_SURE, _LOW = 0.0, -0.9
_JUDGED_HOLD, _UNJUDGED_HOLD = -1.35, -1.85
# If the LLM cannot judge, a question is also in doubt when the sources lack some of its words.
_SOME_LACKING, _MANY_LACKING = 0.25, 0.5
# From this logit on, the reranker outweighs the words that the sources lack.
_SURE_RELEVANCE = 5.0

# A statement is unsupported from these logits on: for a contradiction, against one with many words that the
# sources lack, and against one that has such words from the question.
_CONTRADICTION, _NEUTRAL, _DOUBTED = 4.0, 4.5, 3.0
# Otherwise the riskiest are marked, until fewer than this many unsupported ones are to be expected.
_EXPECTED_UNSUPPORTED = 0.45


def is_weak(signs: Signs, pipeline: Pipeline) -> bool:
    """Whether the confidence is low before any answer has been checked."""
    lacks_words = _lacks_words(signs) and (signs.relevance or 0) < _SURE_RELEVANCE
    return lacks_words or _is_doubtful(signs, pipeline) or _score(signs, _MOST_SUPPORT) < _LOW


def is_uncovered(signs: Signs, pipeline: Pipeline) -> bool:
    """Whether no answer could pass, so that none need be written."""
    return pipeline.checks.coverage and pipeline.context.refuse and _fails(signs, _MOST_SUPPORT)


def is_in_doubt(signs: Signs) -> bool:
    return _score(signs) < _SURE or (signs.coverage is None and signs.lacking >= _SOME_LACKING)


def may_withhold(signs: Signs, pipeline: Pipeline) -> bool:
    is_checked = pipeline.checks.coverage or pipeline.checks.support
    return is_in_doubt(signs) and pipeline.context.refuse and is_checked


def conclude(draft: Draft, findings: Sequence[Finding], readable: bool, pipeline: Pipeline) -> Checked:
    checks, signs, waits = pipeline.checks, draft.signs, may_withhold(draft.signs, pipeline)
    if (checks.coverage or checks.support) and not draft.json_schema and declines(draft.text):
        return Checked("declined", withheld=waits)
    claims = [finding for finding in findings if checks.support and finding.is_claim]
    marked = _unsupported(claims, readable)
    logits = [_support(claim, readable) for claim in claims] or [_USUAL_SUPPORT]
    # The first statement is usually the answer itself, and the best one shows that the sources were used.
    logit = (logits[0] + max(logits)) / 2
    support = fmean(1 / (1 + math.exp(-each)) for each in logits) if claims else None
    # Without a judge, only the search speaks for a bare "Yes" or `true`, which gives nothing to check.
    is_guess = signs.coverage is None and not claims
    is_blind = is_guess and checks.support and signs.lacking >= _SOME_LACKING
    if waits and _is_spoilt(claims, marked):
        return Checked("unsupported", withheld=True, support=support)
    if waits and checks.coverage and (is_blind or _fails(signs, logit)):
        return Checked("uncovered", withheld=True, support=support)

    verdict: Verdict = "supported"
    if marked:
        verdict = "partly_unsupported"
    elif checks.support and not readable:
        verdict = "unreadable"
    elif (
        _score(signs, logit) < _LOW
        or _is_doubtful(signs, pipeline)
        or any(claim.sources and set(claim.sources) <= set(signs.outdated) for claim in claims)
        or (signs.coverage is None and logit < _NO_SUPPORT)
        or (is_guess and (waits or is_weak(signs, pipeline)))
        or (waits and not (claims or draft.finished))
    ):
        verdict = "doubtful"
    # In JSON, `[1]` is a list.
    cites = pipeline.context.citations and not draft.json_schema
    citations = [_citation(finding, readable) for finding in findings if cites and finding not in marked]
    unsupported = sorted((finding.statement.start, finding.statement.end) for finding in marked)
    return Checked(verdict, False, [*filter(None, citations)], unsupported, support)


def _score(signs: Signs, support: float = 0.0) -> float:
    # Each row is true, so neither the LLM nor the checker can see that a count of them is not.
    if signs.missing_rows == "needed":
        return -math.inf
    relevance = _USUAL_RELEVANCE if signs.relevance is None else signs.relevance
    if signs.coverage is None:
        before = _UNJUDGED_START + _UNJUDGED_MISSING_NAME * signs.missing_name
    else:
        odds = min(max(signs.coverage, 1e-4), 1 - 1e-4)
        before = (
            _JUDGED_START
            + _JUDGED_MISSING_NAME * signs.missing_name
            + _PER_COVERAGE_LOGIT * math.log(odds / (1 - odds))
        )
        relevance = max(relevance, 0)
    return before + _PER_RELEVANCE_LOGIT * relevance + _PER_SUPPORT_LOGIT * support


def _fails(signs: Signs, support: float) -> bool:
    return _score(signs, support) < (_UNJUDGED_HOLD if signs.coverage is None else _JUDGED_HOLD)


def _lacks_words(signs: Signs) -> bool:
    return signs.lacking >= _MANY_LACKING


def _is_doubtful(signs: Signs, pipeline: Pipeline) -> bool:
    """Whether the confidence is low whatever the score."""
    least = pipeline.context.confident_relevance
    is_irrelevant = least is not None and signs.relevance is not None and signs.relevance < least
    return is_irrelevant or signs.missing_rows is not None


def _unsupported(claims: Sequence[Finding], readable: bool) -> list[Finding]:
    marked = [f for f in claims if _is_wrong(f, readable)]
    others = sorted((f for f in claims if f not in marked), key=_risk)
    while sum(map(_risk, others)) > _EXPECTED_UNSUPPORTED:
        marked.append(others.pop())
    return marked


def _is_spoilt(claims: Sequence[Finding], marked: Sequence[Finding]) -> bool:
    """Whether the answer itself is unsupported, and not only what was added to it."""
    opens_wrongly = any(first.wrong_figure for first in claims[:1])
    return opens_wrongly or 2 * len(marked) > len(claims) or any(map(_is_echo, marked))


def _is_wrong(finding: Finding, readable: bool) -> bool:
    """Whether a statement is unsupported whatever the rest of the answer is like."""
    if finding.wrong_figure:
        return True
    if finding.statement.form == "code":
        return finding.invented > max(2, finding.terms / 3)
    if finding.neutral is None:
        return finding.unknown_name or (
            readable and finding.statement.form == "phrase" and 2 * finding.invented > finding.terms
        )
    return (
        finding.contradiction > _CONTRADICTION
        or (finding.unknown_name and finding.neutral > 0)
        or (finding.neutral > _NEUTRAL and 2 * finding.lacking >= finding.terms)
        or (finding.neutral > _DOUBTED and _is_echo(finding))
    )


def _is_echo(finding: Finding) -> bool:
    """Whether it speaks of something that only the question mentions, and so is the answer itself."""
    return 4 * (finding.lacking - finding.invented) >= max(finding.terms, 1)


def _risk(finding: Finding) -> float:
    """The odds that a person would call the statement unsupported, by a logistic regression."""
    if finding.neutral is None:
        return 0.0
    return 1 / (1 + math.exp(4.3 - 0.25 * finding.neutral - 1.2 * math.sqrt(finding.invented)))


def _support(finding: Finding, readable: bool) -> float:
    if _is_wrong(finding, readable):
        return -_MOST_SUPPORT
    return (
        _USUAL_SUPPORT
        if finding.neutral is None
        else min(max(-finding.neutral, -_MOST_SUPPORT), _MOST_SUPPORT)
    )


def _citation(finding: Finding, checked: bool) -> dict[str, Any] | None:
    """The LLM's own markers stand only where the check has nothing to say."""
    named = sorted({n for marker in finding.markers for n in marker.sources})
    is_found = finding.statement.form != "label" and (
        2 * finding.lacking <= finding.terms or (finding.neutral or 0) < 0
    )
    sources = finding.sources if is_found and finding.sources and (checked or not named) else named
    is_named = set(sources) <= set(named)
    # Against the model's doubt, it takes both a marker and shared words to make a source.
    if not sources or (not (is_named and is_found) and (finding.neutral or 0) > _DOUBTED):
        return None
    return {
        "start": finding.statement.start,
        "end": finding.statement.end,
        "sources": sources,
        "method": "marker" if is_named else "overlap",
        "markers": [[marker.start, marker.end] for marker in finding.markers],
    }

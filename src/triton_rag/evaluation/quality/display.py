"""Lays out a report for the terminal."""

from typing import Any

_LABELS = {
    "right_answers": "Right answers",
    "unanswerable_held_back": "Unanswerable, held back",
    "unanswerable_caught": "Unanswerable, held back or low",
    "complete_held_back": "Complete, held back",
    "complete_caught": "Complete, held back or low",
    "took_steps": "Took a further step",
    "step_tokens": "Tokens to write the steps",
    "complete": "Complete prompts",
    "words": "Words sent",
    "ndcg_at_10": "nDCG@10",
    "recall_at_10": "Recall@10",
    "mrr_at_10": "MRR@10",
    "relevant_in_top_5": "Relevant document in the top 5",
    "answer_in_context": "Answer in context, refusal off",
    "answer_in_context_with_refusal": "Answer in context, as configured",
    "context_passages": "Passages in context",
    "context_words": "Words in context",
    "prompt_tokens": "Prompt tokens",
    "answerable_refused": "Answerable questions refused",
    "answerable_low_confidence": "Answerable, with low confidence",
    "unanswerable_refused": "Unanswerable questions refused",
    "unanswerable_refused_or_low": "Unanswerable, refused or low",
    "unanswerable_declined": "Unanswerable, refused or declined",
    "reference_f1": "Answer F1 with the reference",
    "answer_contains_gold": "Answer contains the known one",
    "answer_exact_match": "Answer exact match",
    "answer_f1": "Answer F1",
    "answers_cited": "Answers with a citation",
    "citation_accuracy": "Citation accuracy",
}
_SYSTEMS = ("pipeline", "dense_top_5", "reranked_top_k")
_COUNTS = {"words", "context_passages", "context_words", "prompt_tokens", "step_tokens"}


def format_report(report: dict[str, Any]) -> str:
    lines = [
        f"{report['dataset']}: {report['questions']} questions ({report['unanswerable']} unanswerable), "
        f"{report['generated']} answered by the LLM",
        "",
        _row("", ["Pipeline", "Dense top-5", f"Reranked top-{report['top_k']}"]),
    ]
    for name, label in _LABELS.items():
        if report["pipeline"][name] is not None:
            lines.append(_row(label, [_number(report[system][name], name in _COUNTS) for system in _SYSTEMS]))
    if report["by_kind"]:
        lines += ["", _row("By kind", [*["Complete; words"] * len(_SYSTEMS), "Low confidence"])]
    for kind, row in report["by_kind"].items():
        cells = [*(_completeness(row[system]) for system in _SYSTEMS), _number(row["low_confidence"])]
        lines.append(_row(f"{' '.join(kind.split())[:26]} ({row['questions']})", cells))
    if report["thresholds"]:
        lines += ["", "context.min_relevance  Answerable refused  Unanswerable answered"]
        lines += map(_threshold_row, report["thresholds"])
        if not report["unanswerable"]:
            lines.append("For the other error rate, add unanswerable questions or use --leave-out-half.")
    return "\n".join([*lines, *(f"\nWarning: {warning}" for warning in report["warnings"])])


def _row(label: str, cells: list[str]) -> str:
    return f"{label:34}" + "".join(f"{cell:>17}" for cell in cells)


def _completeness(figures: dict[str, float | None]) -> str:
    return "-" if figures["complete"] is None else f"{figures['complete']:.2f} {figures['words']:5.0f}"


def _threshold_row(row: dict[str, Any]) -> str:
    refused, answered = _number(row["answerable_refused"]), _number(row["unanswerable_answered"])
    notes = ", ".join(note for note in ("current", "suggested") if row[note])
    return f"{row['min_relevance']:21.2f}{refused:>20}{answered:>23}  {notes}".rstrip()


def _number(value: float | None, is_count: bool = False) -> str:
    return "-" if value is None else f"{value:.{1 if is_count else 3}f}"

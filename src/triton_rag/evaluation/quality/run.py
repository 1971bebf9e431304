"""Runs a dataset through the pipeline and its two rivals, and reports on each."""

import hashlib
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from triton_rag import paths
from triton_rag.evaluation.model import Dataset, Example, Outcome
from triton_rag.evaluation.offline import OfflineLlm
from triton_rag.evaluation.quality.calibration import calibrate
from triton_rag.evaluation.quality.metrics import measure, measure_by_kind
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.ingest.build import build_index
from triton_rag.models.encoder import load_encoder
from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Checked, Draft, Signs
from triton_rag.rag.checks.verdict import is_uncovered
from triton_rag.search.catalog import Catalog
from triton_rag.search.release import Release
from triton_rag.settings.pipeline import Pipeline


@dataclass(frozen=True)
class Options:
    # How many questions the LLM answers, of those with a known answer and of the unanswerable ones.
    generate: int
    max_tokens: int
    # The length of the fixed ranking that the pipeline is compared with.
    top_k: int


def run_systems(
    pipeline: Pipeline, release: Release, examples: Sequence[Example], options: Options, generate: OfflineLlm
) -> dict[str, list[Outcome]]:
    """Returns each system's outcomes, by its key in the report."""
    systems = Systems(pipeline, options.max_tokens, generate)
    served, dense, fixed = list[Outcome](), list[Outcome](), list[Outcome]()
    console = Console(stderr=True)
    for batch in track(batches(examples), "Asking", console=console, disable=not console.is_terminal):
        for example, found in zip(batch, systems.search(release, batch), strict=True):
            served.append(systems.served(example, found))
            fixed.append(systems.top(example, found, options.top_k))
        dense += systems.dense(release, batch)
    known = [i for i, example in enumerate(examples) if example.answers or example.references]
    known = known or [i for i, example in enumerate(examples) if example.evidence]
    unanswerable = [i for i, example in enumerate(examples) if not example.answerable]
    chosen = known[: options.generate] + unanswerable[: options.generate]
    if chosen:
        print(f"Generating {len(chosen)} answers with each of two systems", file=sys.stderr, flush=True)
        own = pipeline.for_collection(release.collection)
        generate.with_loop([partial(systems.take_steps, release, served[i]) for i in chosen], release.home)
        answer_and_check(own, [served[i] for i in chosen], generate)
        answer_and_check(
            own.changed(checks={"coverage": False, "support": False}), [dense[i] for i in chosen], generate
        )
    return {"pipeline": served, "dense_top_5": dense, "reranked_top_k": fixed}


def answer_and_check(pipeline: Pipeline, outcomes: Sequence[Outcome], llm: OfflineLlm) -> None:
    """Even a question that the server would refuse is answered, to show what the checks held back."""
    for outcome in outcomes:
        outcome.answer = (outcome.prepared and outcome.prepared.answer) or None
    asked = [(outcome, outcome.prompt) for outcome in outcomes if outcome.prompt]
    drafts = []
    for (outcome, _), written in zip(asked, llm.write([prompt for _, prompt in asked]), strict=True):
        outcome.answer, finished = written.text, written.finish_reason == "stop"
        if outcome.context:
            drafts.append(
                (outcome, Draft(written.text, outcome.context, outcome.signs or Signs(), finished=finished))
            )
    for (outcome, draft), checked in zip(
        drafts, Checker(pipeline).check([draft for _, draft in drafts]), strict=True
    ):
        never_written = outcome.signs and is_uncovered(draft.signs, pipeline)
        outcome.checked = Checked("uncovered", withheld=True) if never_written else checked


def report_on(pipeline: Pipeline, release: Release, outcomes: dict[str, list[Outcome]]) -> dict[str, Any]:
    served, context = outcomes["pipeline"], pipeline.for_collection(release.collection).context
    warnings = Counter(outcome.warning for outcome in served if outcome.warning)
    return {
        "release": release.id,
        "questions": len(served),
        "unanswerable": sum(not outcome.example.answerable for outcome in served),
        "generated": sum(outcome.answer is not None for outcome in served),
        **{system: measure(each, context.citations) for system, each in outcomes.items()},
        "by_kind": measure_by_kind(outcomes),
        "thresholds": calibrate(served, context.min_relevance),
        "warnings": [f"{count} of the questions were {warning}" for warning, count in warnings.most_common()],
    }


def open_release(pipeline: Pipeline, dataset: Dataset, collection: str | None) -> Release:
    """The named collection. Failing that, a corpus is indexed in the cache, apart from any user's."""
    identity = load_encoder(pipeline.encoder).identity
    home = None
    if dataset.corpus and collection is None:
        home, collection = scratch_home(pipeline, dataset.corpus), "default"
        index_corpus(pipeline, collection, dataset.corpus, home)
    gpu = next(iter(pipeline.index.gpus), None)
    return Catalog(pipeline.index, identity, gpu, home=home).get(collection)


def index_corpus(pipeline: Pipeline, collection: str, corpus: Path, home: Path) -> None:
    built = build_index(
        pipeline, collection, [corpus], force=True, show_progress=sys.stderr.isatty(), home=home
    )
    for problem in built.skipped:
        print(f"Skipped {problem.id}: {problem.cause}", file=sys.stderr)


def scratch_home(pipeline: Pipeline, corpus: Path | tuple[Path, ...]) -> Path:
    """One for each corpus and way of indexing it, so that comparing pipelines embeds nothing twice."""
    encoder = load_encoder(pipeline.encoder).identity.fingerprint
    key = repr((corpus, encoder, pipeline.documents, pipeline.index))
    return paths.cache() / "eval" / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]

"""Runs a dataset through the pipeline and through dense top-5, and reports on both."""

import hashlib
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from triton_rag import paths
from triton_rag.evaluation.model import Dataset, Example, Outcome
from triton_rag.evaluation.offline import generate_answers
from triton_rag.evaluation.quality.calibration import calibrate
from triton_rag.evaluation.quality.metrics import measure
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.index.catalog import Catalog
from triton_rag.index.release import Release
from triton_rag.ingest.build import build_index
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline


def evaluate(
    pipeline: Pipeline, release: Release, examples: Sequence[Example], generate: int, max_tokens: int
) -> dict[str, Any]:
    """The LLM answers the first `generate` questions that have known answers."""
    served, dense = _run_both(Systems(pipeline, max_tokens), release, examples)
    chosen = [i for i, example in enumerate(examples) if example.answers][:generate]
    if chosen:
        print(f"Generating {len(chosen)} answers with each system", file=sys.stderr, flush=True)
        asked = [outcomes[i] for outcomes in (served, dense) for i in chosen]
        answers = generate_answers(pipeline, [outcome.prompt for outcome in asked], max_tokens)
        for outcome, answer in zip(asked, answers, strict=True):
            outcome.answer = answer
    warnings = Counter(outcome.warning for outcome in served if outcome.warning)
    return {
        "release": release.id,
        "questions": len(examples),
        "unanswerable": sum(not example.answerable for example in examples),
        "generated": len(chosen),
        "pipeline": measure(served, pipeline.context.citations),
        "dense_top_5": measure(dense, pipeline.context.citations),
        "thresholds": calibrate(served, pipeline.context.min_relevance),
        "warnings": [f"{count} of the questions were {warning}" for warning, count in warnings.most_common()],
    }


def open_release(pipeline: Pipeline, dataset: Dataset, collection: str | None) -> Release:
    """The named collection. Failing that, a corpus is indexed in the cache, apart from any user's."""
    identity = load_encoder(pipeline.encoder).identity
    home = None
    if dataset.corpus and collection is None:
        home, collection = scratch_home(pipeline, dataset.corpus), "default"
        progress = sys.stderr.isatty()
        built = build_index(
            pipeline, collection, [dataset.corpus], force=True, show_progress=progress, home=home
        )
        for problem in built.skipped:
            print(f"Skipped {problem.id}: {problem.cause}", file=sys.stderr)
    gpu = next(iter(pipeline.index.gpus), None)
    return Catalog(pipeline.index, identity, gpu, home=home).get(collection)


def scratch_home(pipeline: Pipeline, corpus: Path) -> Path:
    """One for each corpus and way of indexing it, so that comparing pipelines embeds nothing twice."""
    encoder = load_encoder(pipeline.encoder).identity.fingerprint
    key = repr((corpus, encoder, pipeline.documents, pipeline.index))
    return paths.cache() / "eval" / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]


def _run_both(
    systems: Systems, release: Release, examples: Sequence[Example]
) -> tuple[list[Outcome], list[Outcome]]:
    served, dense = [], []
    console = Console(stderr=True)
    for batch in track(batches(examples), "Asking", console=console, disable=not console.is_terminal):
        served += systems.served(release, batch)
        dense += systems.dense(release, batch)
    return served, dense

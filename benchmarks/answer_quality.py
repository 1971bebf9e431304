"""Runs `eval` on several datasets with one engine, and keeps the answers for reading.

Usage: answer_quality.py PIPELINE OUT DATASET… [--generate N] [--questions N]
"""

import argparse
import json
from pathlib import Path

from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.offline import generating
from triton_rag.evaluation.quality.display import format_report
from triton_rag.evaluation.quality.run import Options, open_release, report_on, run_systems
from triton_rag.rag.pipeline import Generate
from triton_rag.settings.pipeline import Pipeline, load_pipeline


def measure(pipeline: Pipeline, path: Path, questions: int, options: Options, generate: Generate) -> dict:
    dataset = load_dataset(path)
    release = open_release(pipeline, dataset, None)
    outcomes = run_systems(pipeline, release, dataset.sample(questions, 0), options, generate)
    answers = [
        {
            "id": ours.example.id,
            "question": ours.example.text,
            "pipeline": ours.answer,
            "dense_top_5": dense.answer,
        }
        | {"refused": ours.refused, "low_confidence": ours.low_confidence}
        for ours, dense in zip(outcomes["pipeline"], outcomes["dense_top_5"], strict=True)
        if ours.answer is not None
    ]
    return {"dataset": dataset.name, "top_k": options.top_k, "answers": answers} | report_on(
        pipeline, release, outcomes
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline")
    parser.add_argument("out", type=Path, help="a JSON file")
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--generate", type=int, default=500)
    parser.add_argument("--questions", type=int, default=1500)
    arguments = parser.parse_args()
    pipeline, reports = load_pipeline(arguments.pipeline), []
    options = Options(arguments.generate, max_tokens=256, top_k=10)
    with generating(pipeline) as generate:
        for path in arguments.datasets:
            reports.append(measure(pipeline, path, arguments.questions, options, generate))
            print(format_report(reports[-1]), end="\n\n", flush=True)
            arguments.out.write_text(json.dumps(reports))


if __name__ == "__main__":
    main()

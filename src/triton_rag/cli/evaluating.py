"""`eval`: answer quality on questions with known answers."""

import argparse
import os
from pathlib import Path

from triton_rag.cli.common import Subcommands, add_command, at_least, pipeline_of, print_json


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "eval", _evaluate, "Measure answer quality, beside two simpler systems")
    add = parser.add_argument
    add(
        "dataset",
        type=Path,
        metavar="DATASET",
        help="a CSV of questions, or a folder with queries.jsonl or answers.jsonl",
    )
    add("--collection", metavar="C", help="ask this collection, in place of the dataset's own corpus")
    add("--questions", type=at_least(1), default=1500, metavar="N", help="sample size (default: 1500)")
    add("--seed", type=int, default=0, metavar="N", help="of the sample and the half left out (default: 0)")
    add(
        "--generate",
        type=at_least(0),
        default=20,
        metavar="N",
        help="how many of the questions the LLM answers; 0 starts no engine (default: 20)",
    )
    add("--max-tokens", type=at_least(1), default=200, metavar="N", help="of each answer (default: 200)")
    add(
        "--top-k",
        type=at_least(1),
        default=10,
        metavar="K",
        help="passages of the reranked rival (default: 10)",
    )
    add(
        "--rows",
        type=Path,
        default=os.devnull,
        metavar="FILE",
        help="write a line of JSON for each question, which says whether it failed and why",
    )
    add("--leave-out-half", action="store_true", help="index half of the articles, to measure refusals")


def _evaluate(arguments: argparse.Namespace) -> None:
    from triton_rag.errors import RagError
    from triton_rag.evaluation.dataset import leave_out_half, load_dataset
    from triton_rag.evaluation.offline import generating
    from triton_rag.evaluation.quality.display import format_report
    from triton_rag.evaluation.quality.labelled import LABELLED_FILE, report_on_labelled
    from triton_rag.evaluation.quality.rows import write_rows
    from triton_rag.evaluation.quality.run import Options, open_release, report_on, run_systems

    pipeline = pipeline_of(arguments)
    if (labelled := arguments.dataset / LABELLED_FILE).is_file():
        print_json(report_on_labelled(pipeline, labelled, arguments.questions))
        return
    dataset = load_dataset(arguments.dataset)
    if arguments.leave_out_half:
        if arguments.collection is not None:
            raise RagError("--leave-out-half builds an index of its own; remove --collection")
        dataset = leave_out_half(dataset, arguments.seed)
    release = open_release(pipeline, dataset, arguments.collection)
    examples = dataset.sample(arguments.questions, arguments.seed)
    answered = 0 if pipeline.llm.engine == "none" else arguments.generate
    options = Options(answered, arguments.max_tokens, arguments.top_k)
    # The file is opened first, so that a bad path does not cost a whole run.
    with arguments.rows.open("w", encoding="utf-8") as rows, generating(pipeline) as generate:
        outcomes = run_systems(pipeline, release, examples, options, generate)
        write_rows(outcomes["pipeline"], rows)
    report = {"dataset": dataset.name, "seed": arguments.seed, "top_k": options.top_k}
    report |= report_on(pipeline, release, outcomes)
    if arguments.json:
        print_json(report)
    else:
        print(format_report(report))

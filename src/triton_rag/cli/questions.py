"""The `questions` command, which lists, looks up and exports what is in the question log."""

import argparse
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton_rag.cli.common import Subcommands, add_command, at_least, pipeline_of, print_json, print_table
from triton_rag.cli.querying import printable
from triton_rag.errors import RagError

if TYPE_CHECKING:
    from triton_rag.feedback.entry import Entry, Rating

_TURN_ON = "questions are kept only with `enabled = true` under [question_log]"
_PREVIEW_CHARS = 70
_WORDINGS_SHOWN = 3


def register(subcommands: Subcommands) -> None:
    summary = "List logged questions and feedback, look up a request, or export the bad answers"
    parser = add_command(subcommands, "questions", _run, summary)
    add = parser.add_argument
    one_of = parser.add_mutually_exclusive_group()
    one_of.add_argument("request_id", nargs="?", metavar="REQUEST_ID", help="show this request in full")
    one_of.add_argument(
        "--export", type=Path, metavar="FILE", help="write those rated down to a new CSV for `eval`"
    )
    one_of.add_argument("--gaps", action="store_true", help="group what people ask and the documents lack")
    add("--collection", metavar="C", help="only those asked of this collection")
    add("--rating", choices=["up", "down"], help="only those with this rating")
    add("--low-confidence", action="store_true", help="only those refused or answered with low confidence")
    add(
        "--limit",
        type=at_least(1),
        metavar="N",
        help="the newest N; default: 50, or all for --export and --gaps",
    )


def _run(arguments: argparse.Namespace) -> None:
    from triton_rag.feedback.log import QuestionLog

    log, confidence = QuestionLog(), "low" if arguments.low_confidence else None
    if arguments.request_id:
        _show(log.find(arguments.request_id.strip()), arguments.json)
    elif arguments.gaps:
        _gaps(log.newest(arguments.limit, arguments.collection, arguments.rating, "low"), arguments)
    elif arguments.export:
        rating: Rating | None = arguments.rating or (None if confidence else "down")
        entries = log.newest(arguments.limit, arguments.collection, rating, confidence)
        _export(entries, arguments.export, arguments.json)
    else:
        _list(
            log.newest(arguments.limit or 50, arguments.collection, arguments.rating, confidence),
            arguments.json,
        )


def _list(entries: "list[Entry]", as_json: bool) -> None:
    if as_json:
        print_json(list(map(_fields, entries)))
        return
    if not entries:
        print(f"There is no such entry; {_TURN_ON}")
        return
    rows = [["REQUEST", "TIME", "COLLECTION", "CONFIDENCE", "RATING", "QUESTION", "COMMENT"]]
    for entry in entries:
        question = entry.transcript and entry.transcript.question
        cells = [", ".join(entry.collections), entry.confidence, entry.rating, question, entry.comment]
        rows.append([entry.request_id, _time(entry), *(_preview(cell or "-") for cell in cells)])
    print_table(rows)


def _gaps(entries: "list[Entry]", arguments: argparse.Namespace) -> None:
    from triton_rag.feedback.gaps import find_gaps
    from triton_rag.models.encoder import load_encoder

    # A running server holds the GPU's memory.
    settings = pipeline_of(arguments).encoder.model_copy(update={"gpus": ()})
    encoder = load_encoder(settings)
    gaps = find_gaps(entries, encoder.encode_queries, encoder.calibration)
    if arguments.json:
        print_json([vars(gap) for gap in gaps])
    elif not gaps:
        print(f"No logged question went unanswered; {_TURN_ON}")
    else:
        rows = [["ASKED", "QUESTION", "CLOSEST DOCUMENTS"]]
        for gap in gaps:
            rows.append([str(gap.times_asked), _preview(gap.questions[0]), _preview(", ".join(gap.closest))])
            rows += [["", f"  {_preview(other)}", ""] for other in gap.questions[1:_WORDINGS_SHOWN]]
        print_table(rows)


def _show(entries: "list[Entry]", as_json: bool) -> None:
    if not entries:
        raise RagError(
            f"the question log has no such request; it may have expired or been purged, and {_TURN_ON}"
        )
    if as_json:
        print_json(list(map(_fields, entries)))
        return
    for entry in entries:
        fields = _fields(entry) | {"documents": [document.doc_id for document in entry.documents]}
        fields["checks"] = [f"{name}: {value}" for name, value in entry.checks.items() if value is not None]
        for name, value in fields.items():
            lines = printable("\n".join(value) if isinstance(value, list) else value or "").splitlines()
            for number, line in enumerate(lines):
                print(f"{'' if number else name.replace('_', ' '):18}{line}")
        print()


def _export(entries: "list[Entry]", file: Path, as_json: bool) -> None:
    from triton_rag.feedback.export import UNFILLED, write_questions

    if not any(entry.transcript for entry in entries):
        raise RagError(f"there is no question to export; {_TURN_ON}")
    if file.exists():
        raise RagError(f"{file} exists, and may hold answers that someone filled in; name a new file")
    # Like the log, it quotes documents of every group.
    file.touch(mode=0o600, exist_ok=False)
    # The byte order mark tells Excel that this is UTF-8.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        count = write_questions(entries, stream)
    if as_json:
        print_json({"file": str(file), "questions": count})
    print(
        f"Wrote {count} question(s) to {file}. Replace each {UNFILLED} with a phrase of the right answer, "
        "or with nothing if the question should be refused.",
        file=sys.stderr,
    )


def _fields(entry: "Entry") -> dict[str, Any]:
    import msgspec

    fields = msgspec.to_builtins(entry) | {"time": _time(entry)}
    del fields["account"]
    transcript = fields.pop("transcript") or {}
    return fields | transcript


def _time(entry: "Entry") -> str:
    return datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="seconds")


def _preview(text: str) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= _PREVIEW_CHARS else f"{line[: _PREVIEW_CHARS - 1]}…"

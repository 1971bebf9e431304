"""Measures the check for support on answers that people have labelled, in RAGTruth's form."""

import re
from pathlib import Path
from typing import Any

import msgspec

from triton_rag.errors import RagError
from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft, Signs, plain_passage
from triton_rag.settings.pipeline import Pipeline

LABELLED_FILE = "answers.jsonl"
_NUMBERED = re.compile(r"passage \d+:")


class _Labelled(msgspec.Struct):
    question: str
    context: str
    answer: str
    hallucinated: bool

    def draft(self) -> Draft:
        texts = filter(None, map(str.strip, _NUMBERED.split(self.context)))
        return Draft(self.answer, [*map(plain_passage, texts)], Signs(background=self.question))


def report_on_labelled(pipeline: Pipeline, file: Path, count: int) -> dict[str, Any]:
    """An answer counts as flagged if any of its statements is unsupported."""
    try:
        answers = msgspec.json.Decoder(_Labelled).decode_lines(
            file.read_bytes().removeprefix(b"\xef\xbb\xbf")
        )[:count]
    except msgspec.DecodeError as error:
        raise RagError(
            f"{file}: {error}; each line needs question, context, answer and hallucinated"
        ) from None
    checker = Checker(pipeline.changed(context={"refuse": False}))
    flagged = [bool(checked.unsupported) for checked in checker.check([answer.draft() for answer in answers])]
    labelled = sum(answer.hallucinated for answer in answers)
    hits = sum(answer.hallucinated and flag for answer, flag in zip(answers, flagged, strict=True))
    return {
        "dataset": file.parent.name,
        "answers": len(answers),
        "precision": round(hits / max(sum(flagged), 1), 3),
        "recall": round(hits / max(labelled, 1), 3),
        "f1": round(2 * hits / max(sum(flagged) + labelled, 1), 3),
    }

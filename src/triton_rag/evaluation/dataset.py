"""Loads a folder in BEIR layout, or a table of questions."""

import hashlib
import logging
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from triton_rag import paths
from triton_rag.documents.cleaning import clean, decode
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Dataset, Example
from triton_rag.evaluation.question_table import read_question_table
from triton_rag.feedback.export import UNFILLED
from triton_rag.rag.model import Message

_LAYOUT = (
    "a dataset is a CSV file, or a folder with queries.jsonl and either documents/ "
    "or corpus.jsonl and qrels/test.tsv"
)
_log = logging.getLogger(__name__)


class _Record(msgspec.Struct):
    beir_id: str | int | None = msgspec.field(name="_id", default=None)
    id: str | int | None = None

    def __post_init__(self) -> None:
        if self.beir_id is None and self.id is None:
            raise ValueError("the record has no _id")

    @property
    def key(self) -> str:
        return str(self.id if self.beir_id is None else self.beir_id)


class _Query(_Record, kw_only=True):
    text: str
    answers: list[str | int | float] | None = None
    history: tuple[Message, ...] | None = None
    evidence: tuple[str, ...] | None = None
    reference: tuple[str, ...] | str | None = None
    documents: tuple[str, ...] | None = None
    kind: str | None = None


class _Document(_Record):
    title: str | None = None


_R = TypeVar("_R", bound=_Record)


def load_dataset(path: Path, *, may_be_unfilled: bool = False) -> Dataset:
    """With `may_be_unfilled`, a table whose answers all remain to be filled in gives an empty dataset."""
    unfilled = 0
    if path.is_dir():
        dataset = _read_folder(path)
    elif path.is_file():
        examples, unfilled = read_question_table(path)
        dataset = Dataset(path.name, examples)
    else:
        raise RagError(f"{path} does not exist; {_LAYOUT}")
    if unfilled:
        _log.warning("Skipped %d question(s) of %s, whose answer is still %s", unfilled, path, UNFILLED)
    if not dataset.examples and not (unfilled and may_be_unfilled):
        raise RagError(f"{path} has no questions with an answer or a relevant document")
    return dataset


def leave_out_half(dataset: Dataset, seed: int) -> Dataset:
    """Drops half of the articles (documents that share a title), which makes their questions unanswerable."""
    if dataset.corpus is None or dataset.corpus.is_dir():
        raise RagError("--leave-out-half needs a BEIR folder; in a CSV, add questions with an empty answer")
    articles = {record.key: record.title or record.key for record, _ in _records(dataset.corpus, _Document)}
    names = sorted(set(articles.values()))
    dropped = set(random.Random(seed).sample(names, len(names) // 2))
    kept = {key for key, article in articles.items() if article not in dropped}
    lines = "".join(f"{line}\n" for record, line in _records(dataset.corpus, _Document) if record.key in kept)

    examples = []
    for example in dataset.examples:
        relevant = {key: grade for key, grade in example.relevant.items() if key in kept}
        if example.answerable and not example.relevant:
            raise RagError(f"--leave-out-half needs a judgement in qrels for question {example.id}")
        example = replace(example, relevant=relevant)
        examples.append(example if relevant else replace(example, answers=(), evidence=(), references=()))
    return Dataset(f"{dataset.name}, half left out", examples, _cached_corpus(lines.encode()))


def _cached_corpus(content: bytes) -> Path:
    file = paths.cache() / "eval" / f"half-{hashlib.sha256(content).hexdigest()[:12]}.jsonl"
    if not file.is_file() or file.stat().st_size != len(content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return file


def _read_folder(folder: Path) -> Dataset:
    if (corpus := folder / "documents").is_dir() and not (folder / "corpus.jsonl").is_file():
        judgements = None
    else:
        corpus = _member(folder, "corpus.jsonl")
        judgements = _read_judgements(_member(folder, "qrels/test.tsv", "qrels/dev.tsv"))
    examples = {}
    for query, _ in _records(_member(folder, "queries.jsonl"), _Query):
        if query.key in examples:
            raise RagError(f"{folder / 'queries.jsonl'} has the id {query.key} twice; make the ids unique")
        # BEIR keeps the queries of all splits in one file. Those with nothing known belong to another.
        if judgements is None or query.key in judgements or query.answers is not None or query.evidence:
            examples[query.key] = _example(query, (judgements or {}).get(query.key, {}))
    return Dataset(folder.resolve().name, list(examples.values()), corpus.resolve())


def _example(query: _Query, judged: dict[str, int]) -> Example:
    return Example(
        id=query.key,
        text=clean(query.text),
        answers=tuple(filter(None, (str(answer).strip() for answer in query.answers or ()))),
        relevant=dict.fromkeys(query.documents or (), 1) | judged,
        history=query.history or (),
        evidence=query.evidence or (),
        references=(query.reference,) if isinstance(query.reference, str) else query.reference or (),
        kind=query.kind or "",
    )


def _member(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise RagError(f"{folder} has no {names[0]}; {_LAYOUT}")


def _records(file: Path, kind: type[_R]) -> Iterator[tuple[_R, str]]:
    for number, line in _lines(file):
        try:
            yield msgspec.json.decode(line, type=kind), line
        except msgspec.DecodeError as error:
            raise RagError(f"{file}, line {number}: {error}") from None


def _read_judgements(file: Path) -> dict[str, dict[str, int]]:
    judgements: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for position, (number, line) in enumerate(_lines(file)):
        try:
            query, document, grade = (cell.strip() for cell in line.split("\t"))
            if int(grade) > 0:
                judgements[query][document] = int(grade)
        except ValueError:
            # The first line is the header.
            if position:
                expected = "a query id, a document id and a whole score, with tabs between"
                raise RagError(f"{file}, line {number}: expected {expected}") from None
    return judgements


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    lines = (line.strip() for line in decode(file.read_bytes()).split("\n"))
    return ((number, line) for number, line in enumerate(lines, 1) if line)

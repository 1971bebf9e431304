"""From files to passages and their vectors. This needs no index, so it can run wherever the files are."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import count, groupby
from typing import Any, NamedTuple

import msgspec

from triton_rag.documents import parsing
from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile
from triton_rag.documents.passages import split_passages
from triton_rag.documents.pool import Pool
from triton_rag.documents.readers.json_lines import Line, numbered_lines, read_records, require_records
from triton_rag.documents.reading import is_streamed, read_whole
from triton_rag.models.bulk_encoder import BulkEncoder
from triton_rag.models.encoder import Encoder
from triton_rag.models.word_cache import WordCache
from triton_rag.search.terms import ANALYZER
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.arrays import Vectors
from triton_rag.store.disk import digest
from triton_rag.store.draft import DocumentText, document_text
from triton_rag.types import searchable_text

# For each worker. The others go on this far while one has a slow file.
_JOBS_AHEAD, _BYTES_AHEAD = 32, 32 << 20
# For all of them. This machine's memory does not grow with a cluster's cores.
_MOST_BYTES_AHEAD = 1 << 30
# A run with fewer may have nothing to embed.
_JOBS_BEFORE_WARM_UP = 8
_CHARACTERS_IN_A_JOB = 1 << 17
# This much text is handled here, in less time than a worker takes to start.
_CHARACTERS_WITHOUT_WORKERS = 1 << 19


class Job(NamedTuple):
    # Waits for the result.
    result: Callable[[], Any]
    # The bytes that it holds meanwhile.
    size: int = 0
    # Numbered, as a file may be among the sources twice.
    file: Any = None


class SplitDocument(NamedTuple):
    id: str
    metadata: dict[str, Any]
    text: DocumentText
    # If the reader `embeds_early`: the token ids of each passage that is to be embedded, by its digest.
    tokens: dict[bytes, bytes]


class Reader:
    """Spreads the work over child processes, which start on demand. No result depends on their number."""

    def __init__(self, settings: DocumentSettings, encoder: Encoder, embeds_early: bool = False) -> None:
        self.settings, self.encoder, self.embeds_early = settings, encoder, embeds_early
        shapes_passages = [parsing.READER_VERSION, settings.model_dump(), encoder.identity.fingerprint]
        # While this stays the same, so do the passages of an unchanged file.
        self.fingerprint = digest(msgspec.json.encode([*shapes_passages, ANALYZER], order="sorted")).hex()
        self.customised = tuple(f"documents.{name}" for name in settings.model_dump(exclude_defaults=True))
        self.pool, self.bulk = Pool(settings), BulkEncoder(encoder)
        self._workers, self._characters, self._started = self.pool.size, 0, count(1)
        self._setup = pickle.dumps((settings, (encoder.folder, encoder.spec, "", encoder.gpu), embeds_early))

    def start_workers(self) -> None:
        for _ in range(self._workers):
            self._start(0, Reader.tokenize, [])

    def read(self, files: Iterable[SourceFile]) -> Iterator[Iterator[SplitDocument | Problem]]:
        """One iterator for each file, in order. It may raise UnreadableFile at any point."""
        jobs = (job._replace(file=each) for each in enumerate(files) for job in self._jobs(each[1]))
        for (_, file), parts in groupby(
            self._ahead(jobs, _JOBS_AHEAD * self._workers), key=lambda job: job.file
        ):
            items = (item for part in parts for item in part.result())
            yield require_records(items) if is_streamed(file) else items
        self.pool.release_memory()

    def encode_blocks(self, blocks: Iterable[list[str]]) -> Iterator[Vectors]:
        """Embeds blocks of texts, in order. It reads several blocks ahead."""
        jobs = (self._start_text(sum(map(len, texts)), Reader.tokenize, texts) for texts in blocks)
        embedding = (Job(self.bulk.start(job.result())) for job in self._ahead(jobs, 2 * self._workers))
        return (job.result() for job in self._ahead(embedding, 2))

    def encode(self, texts: list[str]) -> Vectors:
        return self.bulk.start(self.tokenize(texts))()

    def close(self) -> None:
        self.pool.close()
        self.bulk.close()

    def split(
        self, items: Iterable[Document | Problem], tokenizer: WordCache | None = None
    ) -> Iterator[SplitDocument | Problem]:
        tokenizer = tokenizer or self.encoder.words
        return (self._split_one(item, tokenizer) if isinstance(item, Document) else item for item in items)

    def split_file(self, file: SourceFile) -> list[SplitDocument | Problem]:
        return list(self.split(read_whole(file, self.settings)))

    def split_records(self, file_id: str, lines: list[Line]) -> list[SplitDocument | Problem]:
        return list(self.split(read_records(file_id, lines, self.settings)))

    def tokenize(self, texts: list[str]) -> list[bytes]:
        return self.encoder.tokenize(texts, self.encoder.spec.passage_prefix)

    def _jobs(self, file: SourceFile) -> Iterator[Job]:
        """Starts at least one."""
        if not is_streamed(file):
            yield self._start_file(file)
            return
        lines, size = list[Line](), 0
        try:
            for line in numbered_lines(file.path, self.settings):
                lines.append(line)
                if (size := size + len(line[1] or "")) > _CHARACTERS_IN_A_JOB:
                    yield self._start_text(size, Reader.split_records, file.id, lines)
                    lines, size = [], 0
            yield self._start_text(size, Reader.split_records, file.id, lines)
        except UnreadableFile as refusal:
            yield Job(partial(_raise, refusal))

    def _start_file(self, file: SourceFile) -> Job:
        return self._start(file.size, Reader.split_file, file)

    def _start_text(self, size: int, method: Callable[..., object], *arguments: object) -> Job:
        self._characters += size
        if self._characters <= _CHARACTERS_WITHOUT_WORKERS or not size:
            return Job(partial(method, self, *arguments), size)
        return self._start(size, method, *arguments)

    def _start(self, size: int, method: Callable[..., object], *arguments: object) -> Job:
        if next(self._started) == _JOBS_BEFORE_WARM_UP and self.embeds_early:
            self.bulk.warm_up()
        seconds = 0 if method is Reader.tokenize else self.settings.parse_seconds
        return Job(self.pool.start(partial(_in_worker, self._setup, method, *arguments), seconds), size)

    def _ahead(self, jobs: Iterable[Job], most: int) -> Iterator[Job]:
        """Yields the jobs in order, each once some later ones have been started."""
        started, size, room = deque[Job](), 0, min(_BYTES_AHEAD * self._workers, _MOST_BYTES_AHEAD)
        for job in jobs:
            started.append(job)
            size += job.size
            while len(started) > most or (size > room and len(started) > 1):
                size -= started[0].size
                yield started.popleft()
        while started:
            yield started.popleft()

    def _split_one(self, document: Document, tokenizer: WordCache) -> SplitDocument | Problem:
        passages = split_passages(document, tokenizer, self.encoder.passage_token_limit, self.settings)
        if not passages:
            return Problem(document.id, "has no text")
        text = document_text(passages, document.data)
        rows = text.rows if self.embeds_early else ()
        texts = {key: searchable_text(text.title, *row[:2]) for *row, key, _, _ in rows if key}
        tokens = dict(zip(texts, self.tokenize(list(texts.values())), strict=True))
        return SplitDocument(document.id, document.metadata, text, tokens)


def _raise(error: Exception) -> None:
    raise error


def _in_worker(setup: bytes, method: Callable[..., object], *arguments: object) -> object:
    return method(_workers_reader(setup), *arguments)


@cache
def _workers_reader(setup: bytes) -> Reader:
    settings, encoder, embeds_early = pickle.loads(setup)
    return Reader(settings, Encoder(*encoder), embeds_early)

"""From files to passages and their vectors. This needs no index, so it can run wherever the files are."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from tokenizers import Tokenizer

from triton_rag.documents import parsing
from triton_rag.documents.model import Document, Problem, SourceFile, TableData
from triton_rag.documents.passages import split_passages
from triton_rag.models.encoder import Encoder
from triton_rag.search.terms import ANALYZER
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.arrays import Vectors
from triton_rag.store.disk import digest
from triton_rag.types import Passage


class SplitDocument(NamedTuple):
    id: str
    metadata: dict[str, Any]
    passages: list[Passage]
    data: TableData | None = None


class Reader:
    def __init__(self, settings: DocumentSettings, encoder: Encoder) -> None:
        self.settings, self.encoder = settings, encoder
        shapes_passages = [parsing.READER_VERSION, settings.model_dump(), encoder.identity.fingerprint]
        # While this stays the same, so do the passages of an unchanged file.
        self.fingerprint = digest(msgspec.json.encode([*shapes_passages, ANALYZER], order="sorted")).hex()
        self.customised = tuple(f"documents.{name}" for name in settings.model_dump(exclude_defaults=True))

    def read(self, files: Iterable[SourceFile]) -> Iterator[Iterator[SplitDocument | Problem]]:
        """One iterator for each file, in order. It may raise UnreadableFile at any point."""
        for _, items in parsing.parse_files(files, self.settings):
            yield self.split(items)

    def encode_blocks(self, blocks: Iterable[list[str]]) -> Iterator[Vectors]:
        """Embeds blocks of texts, in order. It may read several blocks ahead."""
        return map(self.encoder.encode_passages, blocks)

    def split(
        self, items: Iterable[Document | Problem], tokenizer: Tokenizer | None = None
    ) -> Iterator[SplitDocument | Problem]:
        tokenizer = tokenizer or self.encoder.tokenizer
        return (self._split_one(item, tokenizer) if isinstance(item, Document) else item for item in items)

    def _split_one(self, document: Document, tokenizer: Tokenizer) -> SplitDocument | Problem:
        limit = self.encoder.passage_token_limit
        if passages := split_passages(document, tokenizer, limit, self.settings):
            return SplitDocument(document.id, document.metadata, passages, document.data)
        return Problem(document.id, "has no text")

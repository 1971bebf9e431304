"""The tasks that run in Ray's workers. Each worker keeps its encoder and its parser between tasks."""

import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from triton_rag.documents.model import Document, Problem, SourceFile, UnreadableFile
from triton_rag.documents.pool import Pool
from triton_rag.errors import RagError
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.settings.documents import DocumentSettings
from triton_rag.settings.encoder import EncoderSettings
from triton_rag.store.arrays import Vectors

Split = list[SplitDocument | Problem] | UnreadableFile


@dataclass(frozen=True)
class Setup:
    documents: DocumentSettings
    encoder: EncoderSettings
    # The fingerprint of the reader on the machine that runs the build. It covers the encoder too.
    reading: str


def parse(setup: Setup, file: SourceFile, content: bytes) -> Split:
    # The temporary file has no name, so it disappears even if the worker is killed.
    with tempfile.TemporaryFile(buffering=0) as copy:
        path = Path("/proc/self").resolve() / "fd" / str(copy.fileno())
        path.write_bytes(content)
        try:
            return split(setup, list(_parser(setup.documents).read(replace(file, path=path))))
        except UnreadableFile as refusal:
            return refusal


def split(setup: Setup, items: list[Document | Problem]) -> Split:
    return list(Reader(setup.documents, _encoder(setup)).split(items))


def embed(setup: Setup, texts: list[str]) -> Vectors:
    return _encoder(setup).encode_passages(texts)


@cache
def _parser(settings: DocumentSettings) -> Pool:
    return Pool(settings)


@cache
def _encoder(setup: Setup) -> Encoder:
    # Ray shows a task only the card that it was given.
    encoder = load_encoder(setup.encoder, 0 if setup.encoder.gpus else None)
    if Reader(setup.documents, encoder).fingerprint != setup.reading:
        raise RagError(
            f"a Ray node has other readers, or other weights for {setup.encoder.model}; "
            "give every node this version of triton-rag, and set encoder.revision"
        )
    return encoder

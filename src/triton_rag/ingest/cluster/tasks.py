"""The tasks that run in Ray's workers. Each worker keeps its encoder and its parser between tasks."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from triton_rag.documents.model import Problem, SourceFile
from triton_rag.errors import RagError
from triton_rag.ingest.reading import Reader, SplitDocument
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.documents import DocumentSettings
from triton_rag.settings.encoder import EncoderSettings


@dataclass(frozen=True)
class Setup:
    documents: DocumentSettings
    encoder: EncoderSettings
    # The fingerprint of the reader on the machine that runs the build. It covers the encoder too.
    reading: str


def call(setup: Setup, method: Callable[..., object], *arguments: object) -> object:
    return method(_reader(setup), *arguments)


def parse(reader: Reader, file: SourceFile, content: bytes) -> list[SplitDocument | Problem]:
    # The temporary file has no name, so it disappears even if the worker is killed.
    with tempfile.TemporaryFile(buffering=0) as copy:
        path = Path("/proc/self").resolve() / "fd" / str(copy.fileno())
        path.write_bytes(content)
        return list(next(reader.read([replace(file, path=path)])))


@cache
def _reader(setup: Setup) -> Reader:
    # Ray shows a task only the card that it was given.
    reader = Reader(setup.documents, load_encoder(setup.encoder, 0 if setup.encoder.gpus else None))
    if reader.fingerprint != setup.reading:
        raise RagError(
            f"a Ray node has other readers, or other weights for {setup.encoder.model}; "
            "give every node this version of triton-rag, and set encoder.revision"
        )
    return reader

"""Embeds queries and passages with an exported sentence-transformers model."""

import hashlib
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from triton_rag.models.cache import Export
from triton_rag.models.calibration import Calibration, calibrate, similarity_anchors
from triton_rag.models.onnx_session import graph_file, open_bf16, open_session, run
from triton_rag.models.word_cache import WordCache
from triton_rag.settings.encoder import EncoderSettings

GPU_BATCH_TOKENS = 16384
# Families that were trained with prefixes, but say so only in their model cards.
_UNDECLARED_PREFIXES = {
    r"(^|[/-])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
}


@dataclass(frozen=True)
class EncoderSpec:
    weights: str
    dimensions: int
    max_tokens: int
    pad_id: int
    lower_case: bool
    # Set for models that compare by cosine, so that an inner product always ranks correctly.
    normalize: bool
    pool_prefix: bool
    query_prefix: str
    passage_prefix: str

    def save(self, folder: Path) -> None:
        (folder / "encoder.json").write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "encoder.json").read_text()))


@dataclass(frozen=True)
class EncoderIdentity:
    """Identifies an encoder.

    Vectors are comparable only when the fingerprints match. The name is only for messages.
    """

    name: str
    fingerprint: str
    dimensions: int


class Batch(NamedTuple):
    """Texts of like length, as padded token ids."""

    # Among the texts that were tokenized together.
    positions: list[int]
    feed: dict[str, NDArray[Any]]


class Encoder:
    """Embeds texts. The ONNX graph loads on first use, so the identity and the tokenizer are cheap."""

    def __init__(
        self,
        folder: Path,
        spec: EncoderSpec,
        name: str,
        gpu: int | None = None,
        query_precision: str = "fp32",
    ) -> None:
        self.spec, self.gpu, self.folder = spec, gpu, folder
        self.query_precision = query_precision
        # How many cores one call uses, if set before the first. None means all of them.
        self.threads: int | None = None
        self._graphs: dict[str, Callable[[dict[str, Any]], Any]] = {}
        self._loading = threading.Lock()
        shapes_passages = [
            spec.weights,
            spec.max_tokens,
            spec.normalize,
            spec.pool_prefix,
            spec.passage_prefix,
        ]
        fingerprint = hashlib.sha256(json.dumps(shapes_passages).encode()).hexdigest()[:32]
        self.identity = EncoderIdentity(name, fingerprint, spec.dimensions)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """A tokenizer that neither pads nor truncates."""
        return plain_tokenizer(self.folder)

    @cached_property
    def words(self) -> WordCache:
        return WordCache(self.tokenizer)

    @cached_property
    def passage_token_limit(self) -> int:
        """Tokens left for a passage's own text, after the prefix and the special tokens."""
        return self.spec.max_tokens - len(self.tokenizer.encode(self.spec.passage_prefix))

    @cached_property
    def calibration(self) -> Calibration:
        """Turns the product of a query's vector and a passage's into a cosine on the reference's scale."""
        exact = Encoder(self.folder, self.spec, "")
        measure = partial(similarity_anchors, exact.encode_queries, exact.encode_passages)
        prefixes = [self.spec.query_prefix, self.spec.passage_prefix]
        return calibrate("encoder", self.identity.name, self.folder, measure, prefixes)

    def encode_queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self.encode(texts, self.spec.query_prefix, self.query_precision)

    def encode_passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Embeds in fp32. For many passages, `BulkEncoder` is faster."""
        return self.encode(texts, self.spec.passage_prefix, "fp32")

    def encode(self, texts: Sequence[str], prefix: str, precision: str) -> NDArray[np.float32]:
        batches = self.batches(self.tokenize(texts, prefix), prefix)
        return self.in_order(batches, (self.embed(batch, precision) for batch in batches))

    def tokenize(self, texts: Sequence[str], prefix: str) -> list[bytes]:
        """Returns the token ids that the model reads of each text, as 32-bit integers."""
        inputs = [(prefix + text).lower() if self.spec.lower_case else prefix + text for text in texts]
        before, after = self._special_tokens
        room = 4 * self.spec.max_tokens - len(before) - len(after)
        return [before + ids[:room] + after for ids in self.words.packed(inputs)]

    def batches(self, tokens: Sequence[bytes], prefix: str) -> list[Batch]:
        lengths, unpooled, batches = [len(ids) // 4 for ids in tokens], self._unpooled_tokens(prefix), []
        for positions in batches_by_length(lengths, self.gpu):
            mask = mask_for([lengths[position] for position in positions]).astype(np.int8)
            ids = np.full(mask.shape, self.spec.pad_id, np.int32)
            ids[mask > 0] = np.frombuffer(b"".join(map(tokens.__getitem__, positions)), np.int32)
            pooled = mask * (np.arange(mask.shape[1]) >= unpooled)
            batches.append(
                Batch(positions, {"input_ids": ids, "attention_mask": mask, "pooling_mask": pooled})
            )
        return batches

    def embed(self, batch: Batch, precision: str) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = self.graph(precision)(batch.feed)
        if precision != "fp32" and not np.isfinite(vectors).all():
            # Some models overflow fp16 on a few texts.
            return self.embed(batch, "fp32")
        if self.spec.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def in_order(self, batches: list[Batch], embedded: Iterable[NDArray[np.float32]]) -> NDArray[np.float32]:
        vectors = np.empty((sum(len(batch.positions) for batch in batches), self.spec.dimensions), np.float32)
        for batch, rows in zip(batches, embedded, strict=True):
            vectors[batch.positions] = rows
        return vectors

    def graph(self, precision: str) -> Callable[[dict[str, Any]], Any]:
        with self._loading:
            if precision not in self._graphs:
                self._graphs[precision] = (
                    open_bf16(graph_file(self.folder, "fp32"))
                    if precision == "bf16"
                    else partial(
                        run, open_session(graph_file(self.folder, precision), self.gpu, self.threads)
                    )
                )
            return self._graphs[precision]

    @cached_property
    def _special_tokens(self) -> tuple[bytes, bytes]:
        """Those that the tokenizer puts before a text, and after it."""
        probe = self.tokenizer.encode("a")
        own = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        ids = np.array(probe.ids, np.int32)
        return ids[: own[0]].tobytes(), ids[own[-1] + 1 :].tobytes()

    def _unpooled_tokens(self, prefix: str) -> int:
        if self.spec.pool_prefix or not prefix:
            return 0
        special = self.tokenizer.encode(prefix).special_tokens_mask
        return len(special) - special[-1]


def plain_tokenizer(folder: Path) -> Tokenizer:
    """Loads a tokenizer that neither pads nor truncates, and reads `[SEP]` and the like as plain text."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


def batches_by_length(
    lengths: Sequence[int], gpu: int | None, gpu_tokens: int = GPU_BATCH_TOKENS
) -> Iterator[list[int]]:
    """Groups the texts' positions into batches of similar length, so that little is padded.

    A CPU is fastest on batches that fit its cache.
    """
    budget = 1024 if gpu is None else gpu_tokens
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[position] > budget:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def pad(rows: Sequence[Sequence[int] | NDArray[np.int32]], filler: int) -> NDArray[np.int64]:
    padded = np.full((len(rows), max(1, *map(len, rows))), filler, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


def mask_for(lengths: Sequence[int]) -> NDArray[np.int64]:
    """Returns the attention mask for rows of these lengths: 1 for a token, and 0 for padding."""
    return (np.arange(max(1, *lengths)) < np.array(lengths)[:, None]).astype(np.int64)


def encoder_export(settings: EncoderSettings) -> Export:
    return Export("triton_rag.models.export_encoder", 1, settings.model, settings.revision)


def prepare_encoder(settings: EncoderSettings) -> Path:
    _ = load_encoder(settings).calibration
    return encoder_export(settings).folder


def load_encoder(settings: EncoderSettings, gpu: int | None = None) -> Encoder:
    """Loads the encoder, and exports it first if need be. `gpu` defaults to the first in the settings."""
    folder = encoder_export(settings).ensure()
    spec = EncoderSpec.load(folder)
    query, passage = spec.query_prefix, spec.passage_prefix
    for family, prefixes in _UNDECLARED_PREFIXES.items():
        if not (query or passage) and re.search(family, settings.model, re.IGNORECASE):
            query, passage = prefixes
    spec = replace(
        spec,
        query_prefix=query if settings.query_prefix is None else settings.query_prefix,
        passage_prefix=passage if settings.passage_prefix is None else settings.passage_prefix,
    )
    gpu = next(iter(settings.gpus), None) if gpu is None else gpu
    # An export with no fused graph is not redone, since that could fetch other weights than the index was
    # built with.
    fused = gpu is not None and settings.fp16_queries and graph_file(folder, "fp16").is_file()
    return Encoder(folder, spec, settings.model, gpu, "fp16" if fused else "fp32")

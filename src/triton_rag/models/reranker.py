"""Scores (question, passage) pairs with an exported cross-encoder."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from triton_rag.errors import RagError
from triton_rag.models.cache import Export
from triton_rag.models.calibration import Calibration, calibrate, logit_anchors
from triton_rag.models.encoder import GPU_BATCH_TOKENS, batches_by_length, mask_for, pad
from triton_rag.models.onnx_session import graph_file, open_session, run
from triton_rag.models.pairs import PairTokenizer, PairTokens
from triton_rag.settings.retrieval import RerankerSettings

# On a GPU, a batch's tokens are packed into one matrix, and each new height of it costs cuBLAS up to 10 ms.
# Rounding the height up to this step leaves few enough to warm them all.
_TOKEN_STEP = 128


@dataclass(frozen=True)
class RerankerSpec:
    max_tokens: int
    pad_id: int
    # The name of each column of the logits, such as "entailment". A reranker has one.
    labels: Sequence[str] = ("relevance",)

    def save(self, folder: Path) -> None:
        (folder / "reranker.json").write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "reranker.json").read_text()))


class CrossEncoder:
    def __init__(self, folder: Path, precision: str, gpu: int | None = None) -> None:
        self._spec, self._precision, self._gpu = RerankerSpec.load(folder), precision, gpu
        graph = graph_file(folder, precision)
        if not graph.is_file():
            raise RagError(f'{graph} is missing or was not accurate enough; set reranker.precision = "fp32"')
        self.labels, self._folder = list(self._spec.labels), folder
        self.calibration, self.gpu_batch_tokens = Calibration(), GPU_BATCH_TOKENS
        self._session = open_session(graph, gpu)
        self._tokenizer = PairTokenizer(folder, self._spec.max_tokens)

    def score(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        """Returns one logit for each pair, on the reference reranker's scale. Higher is more relevant."""
        return self.calibration(self.logits(pairs)[:, 0])

    def logits(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        """Returns the model's own logits: a row for each pair, with a column for each of `labels`."""
        encodings = self._tokenizer.encode(pairs)
        logits = np.empty((len(pairs), len(self.labels)), np.float32)
        for batch in self._batches([len(encoding.ids) for encoding in encodings]):
            rows = self._filled([encodings[i] for i in batch])
            inputs = {
                "input_ids": pad([row.ids for row in rows], self._spec.pad_id),
                "attention_mask": mask_for([len(row.ids) for row in rows]),
                "token_type_ids": pad([row.type_ids for row in rows], 0),
            }
            logits[batch] = run(self._session, inputs)[: len(batch)]
        # Some models overflow fp16 on a few texts.
        if self._precision == "fp16" and not np.isfinite(logits).all():
            return self._exact.logits(pairs)
        return logits

    @cached_property
    def _exact(self) -> "CrossEncoder":
        return CrossEncoder(self._folder, "fp32", self._gpu)

    def _filled(self, rows: list[PairTokens]) -> list[PairTokens]:
        lacking = -sum(len(row.ids) for row in rows) % _TOKEN_STEP
        if self._gpu is None or not lacking:
            return rows
        return [*rows, PairTokens(np.full(lacking, self._spec.pad_id, np.int32), np.zeros(lacking, np.int32))]

    def _batches(self, lengths: list[int]) -> Iterable[list[int]]:
        # An int8 batch shares one scale, so a score would depend on other requests. Scoring each pair alone
        # is no slower.
        if self._precision == "int8":
            return ([position] for position in range(len(lengths)))
        return batches_by_length(lengths, self._gpu, self.gpu_batch_tokens)


def cross_encoder_export(model: str, revision: str | None) -> Export:
    return Export("triton_rag.models.export_reranker", 2, model, revision)


def reranker_export(settings: RerankerSettings) -> Export:
    return cross_encoder_export(settings.model, settings.revision)


def open_cross_encoder(export: Export, gpu: int | None) -> CrossEncoder:
    """Loads the fastest graph that was accurate enough for the device, after any export."""
    folder, smaller = export.ensure(), "int8" if gpu is None else "fp16"
    return CrossEncoder(folder, smaller if graph_file(folder, smaller).is_file() else "fp32", gpu)


def prepare_reranker(settings: RerankerSettings) -> Path:
    _calibration(settings)
    return reranker_export(settings).folder


def load_cross_encoder(settings: RerankerSettings, gpu: int | None) -> CrossEncoder:
    """Loads the reranker, and exports and calibrates it first if need be."""
    export, calibration = reranker_export(settings), _calibration(settings)
    precision = settings.precision
    model = CrossEncoder(export.folder, precision, gpu) if precision else open_cross_encoder(export, gpu)
    model.calibration = calibration
    return model


def _calibration(settings: RerankerSettings) -> Calibration:
    folder = reranker_export(settings).ensure()
    if len(labels := RerankerSpec.load(folder).labels) != 1:
        raise RagError(
            f"{settings.model} gives {len(labels)} scores ({', '.join(labels)}), not one of relevance; "
            "name another reranker.model"
        )
    return calibrate(
        "reranker", settings.model, folder, lambda: logit_anchors(CrossEncoder(folder, "fp32").score)
    )

"""Exports a cross-encoder, with its head, and keeps each graph that agrees with sentence-transformers."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import sentence_transformers
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from triton_rag.models import export_graphs as graphs
from triton_rag.models.deberta import simplify_attention
from triton_rag.models.reranker import CrossEncoder, RerankerSpec
from triton_rag.models.token_classifier import LABELS, WorstToken

_MAX_TOKENS = 512
_PROBES = [
    ("How tall is the tower?", "The tower is 96 metres tall."),
    # Longer than ModernBERT's window, and than the distances that DeBERTa counts exactly.
    ("How tall is the tower?", "Bread needs flour, water and salt, and an hour in the oven. " * 20),
    ("Who signs off on travel?", "Trips are booked online. A manager approves any that cost over 500 euros."),
]
# The most that a graph's logits may differ from the original's.
_TOLERANCES = {"fp32": 0.01, "fp16": 0.25, "int8": 1.5}


def _load(source: str) -> Any:
    model = sentence_transformers.CrossEncoder(source, device="cpu", model_kwargs=graphs.LOADING).eval()
    if model[0].transformer_task == "text-generation":
        sys.exit("it is a language model; name a cross-encoder")
    if len(model) == 1:
        # transformers fills a missing head with random weights.
        _, loading = AutoModelForSequenceClassification.from_pretrained(source, output_loading_info=True)
        if loading["missing_keys"]:
            sys.exit("it is not a cross-encoder, for it has no trained head that scores a pair of texts")
    model.max_seq_length = min(model.max_seq_length, _MAX_TOKENS)
    return model


def main(source: str, target: Path) -> None:
    if any(
        name.endswith("ForTokenClassification")
        for name in AutoConfig.from_pretrained(source).architectures or ()
    ):
        _export_token_classifier(source, target)
    else:
        _export_cross_encoder(source, target)


def _export_token_classifier(source: str, target: Path) -> None:
    network = WorstToken(source)
    tokenizer, max_tokens = network.tokenizer, min(network.tokenizer.model_max_length, _MAX_TOKENS)
    RerankerSpec(max_tokens, tokenizer.pad_token_id or 0, LABELS).save(target)
    graphs.write_tokenizer(network, target)
    given = tokenizer(_PROBES, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
    with torch.no_grad():
        expected = network(*(given[name] for name in network.inputs)).numpy()
    _write_graphs(network, expected, target)


def _export_cross_encoder(source: str, target: Path) -> None:
    model = _load(source)
    expected = model.predict(_PROBES, activation_fn=torch.nn.Identity()).reshape(len(_PROBES), -1)
    given = model.preprocess(_PROBES)
    inputs = [name for name in ("input_ids", "attention_mask", "token_type_ids") if name in given]
    network = graphs.Network(model, inputs, "scores")
    labels = [network.config.id2label.get(column, str(column)) for column in range(expected.shape[1])]
    RerankerSpec(model.max_seq_length, model.tokenizer.pad_token_id or 0, labels).save(target)
    graphs.write_tokenizer(model, target)
    _write_graphs(network, expected, target)
    graphs.remove_padding(network, target)


def _write_graphs(network: graphs.Network, expected: Any, target: Path) -> None:
    def error(precision: str) -> float:
        return float(np.abs(CrossEncoder(target, precision).logits(_PROBES) - expected).max())

    simplify_attention(network)
    graphs.write_fp32(network, target)
    if not (worst := error("fp32")) <= _TOLERANCES["fp32"]:
        sys.exit(f"the ONNX graph disagrees with the original model (by {worst:.3f} logits)")
    graphs.write_int8(target)
    graphs.write_fp16(network, target)
    for precision in ("int8", "fp16"):
        if not error(precision) <= _TOLERANCES[precision]:
            graphs.remove_graph(target, precision)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

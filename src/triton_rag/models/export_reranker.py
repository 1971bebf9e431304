"""Exports a cross-encoder as three ONNX graphs: plain fp32, fused fp16 for CUDA and int8 for the CPU."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.convert_to_packing_mode import PackingMode
from onnxruntime.transformers.onnx_model import OnnxModel
from optimum.exporters.onnx import onnx_export_from_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from triton_rag.models.fusing import FUSABLE, has_weights_file, write_fused_graph
from triton_rag.models.onnx_session import graph_file
from triton_rag.models.reranker import CrossEncoder, RerankerSpec

_MAX_TOKENS = 512
_PROBES = [
    ("How tall is the tower?", "The tower is 96 metres tall."),
    ("How tall is the tower?", "Bread needs flour, water and salt, and an hour in the oven. " * 4),
    ("Who signs off on travel?", "Trips are booked online. A manager approves any that cost over 500 euros."),
]
# The most that a graph's logits may differ from the original's.
_TOLERANCES = {"fp32": 0.01, "fp16": 0.25, "int8": 1.5}


def _write_int8_graph(folder: Path) -> None:
    plain = graph_file(folder, "fp32")
    # Without `reduce_range`, sums of 8-bit products overflow on CPUs that lack VNNI.
    quantize_dynamic(
        plain,
        graph_file(folder, "int8"),
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        use_external_data_format=has_weights_file(plain),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def _remove_padding(graph: Path) -> None:
    """Makes the graph drop padding before its first layer, where its layout allows.

    Only CUDA can run such a graph.
    """
    model = OnnxModel(onnx.load(graph))
    PackingMode(model).convert()
    large = Path(f"{graph}.data").exists()
    model.save_model_to_file(str(graph), use_external_data_format=large)


def _original_logits(model: Any, tokenizer: Any) -> NDArray[np.float32]:
    with torch.no_grad():
        return model(**tokenizer(_PROBES, padding=True, return_tensors="pt")).logits.numpy()


def _check_graphs(folder: Path, expected: NDArray[np.float32]) -> None:
    """Compares each graph's scores with the original model's.

    A smaller graph that disagrees is removed, so that asking for it is an error.
    """
    for precision, tolerance in _TOLERANCES.items():
        if not graph_file(folder, precision).exists():
            continue
        error = np.abs(CrossEncoder(folder, precision).logits(_PROBES) - expected).max()
        if not error <= tolerance:
            if precision == "fp32":
                sys.exit(f"the ONNX graph disagrees with transformers (by {error:.3f} logits)")
            graph_file(folder, precision).unlink()


def main(source: str, target: Path) -> None:
    model, loading = AutoModelForSequenceClassification.from_pretrained(
        source, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    if loading["missing_keys"]:
        sys.exit("it is not a cross-encoder, for it has no trained head that scores a pair of texts")
    tokenizer = AutoTokenizer.from_pretrained(source)
    expected = _original_logits(model.eval(), tokenizer)
    onnx_export_from_model(model, target, task="text-classification", do_validation=False)
    tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))
    labels = [model.config.id2label[column] for column in range(expected.shape[1])]
    RerankerSpec(min(tokenizer.model_max_length, _MAX_TOKENS), tokenizer.pad_token_id or 0, labels).save(
        target
    )
    _write_int8_graph(target)
    if model.config.model_type in FUSABLE:
        write_fused_graph(target)
    _check_graphs(target, expected)
    if graph_file(target, "fp16").exists():
        _remove_padding(graph_file(target, "fp16"))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

"""Rewrites an exported graph with fused layers, in fp16, for CUDA."""

from pathlib import Path

from onnxruntime.transformers.optimizer import optimize_model

from triton_rag.models.onnx_session import graph_file

# The families whose layers ONNX Runtime can fuse. On DeBERTa's, its shape inference runs for many minutes.
FUSABLE = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}


def write_fused_graph(folder: Path) -> None:
    plain = graph_file(folder, "fp32")
    # Level 0 fuses in Python alone, so the graph does not depend on the machine that wrote it.
    fused = optimize_model(str(plain), model_type="bert", opt_level=0)
    fused.convert_float_to_float16(keep_io_types=True)
    fused.save_model_to_file(
        str(graph_file(folder, "fp16")), use_external_data_format=has_weights_file(plain)
    )


def has_weights_file(graph: Path) -> bool:
    """Whether the graph's weights are in a second file, as ONNX stores them past 2 GB."""
    return Path(f"{graph}_data").exists()

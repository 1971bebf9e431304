"""Writes the ONNX graphs of an encoder or a cross-encoder: fp32, fp16 for CUDA, and int8 for the CPU."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.convert_to_packing_mode import PackingMode
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Tokenizer
from tokenizers.models import Unigram

from triton_rag.models.onnx_session import graph_file

# Eager attention is what ONNX Runtime can fuse.
LOADING = {"attn_implementation": "eager", "dtype": torch.float32}
# The families whose layers it can fuse. On DeBERTa's, its shape inference runs for many minutes.
_FUSABLE = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}


class Network(torch.nn.Module):
    """A model's sentence-transformers modules, from token ids to one of their outputs."""

    def __init__(self, model: Any, inputs: list[str], output: str) -> None:
        super().__init__()
        self.layers, self.inputs, self.output = torch.nn.ModuleList(model), inputs, output
        self.config = model[0].auto_model.config

    def forward(self, *tensors: Any) -> Any:
        features = dict(zip(self.inputs, tensors, strict=True))
        # Some encoders leave their prefix out of the pooling.
        pooled = features.pop("pooling_mask", features["attention_mask"])
        features = self.layers[0](features) | {"attention_mask": pooled}
        for layer in self.layers[1:]:
            features = layer(features)
        return features[self.output].float()


def write_tokenizer(model: Any, folder: Path) -> None:
    tokenizer, own = model.tokenizer.backend_tokenizer, Path(model.tokenizer.name_or_path, "tokenizer.json")
    # transformers 5 rebuilds DeBERTa's tokenizer without the normalization that the model was trained with.
    if isinstance(tokenizer.model, Unigram) and own.is_file():
        tokenizer = Tokenizer.from_file(str(own))
    tokenizer.save(str(folder / "tokenizer.json"))


def write_fp32(network: Network, folder: Path) -> None:
    _trace(network, graph_file(folder, "fp32"))


def write_fp16(network: Network, folder: Path) -> None:
    config, plain, target = network.config, graph_file(folder, "fp32"), graph_file(folder, "fp16")
    if config.model_type in _FUSABLE:
        # Level 0 fuses in Python alone, so the graph does not depend on the machine that wrote it.
        fused = optimize_model(
            str(plain), "bert", config.num_attention_heads, config.hidden_size, opt_level=0
        )
        fused.convert_float_to_float16(keep_io_types=True)
        fused.save_model_to_file(str(target), use_external_data_format=_is_large(plain))
        return
    # Traced again, the model keeps in fp32 what it needs there, such as the angles of RoPE.
    halved = copy.deepcopy(network)
    for weight in halved.parameters():
        weight.data = weight.data.half()
    _trace(halved, target)


def write_int8(folder: Path) -> None:
    plain = graph_file(folder, "fp32")
    # Without `reduce_range`, sums of 8-bit products overflow on CPUs that lack VNNI.
    quantize_dynamic(
        plain,
        graph_file(folder, "int8"),
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        use_external_data_format=_is_large(plain),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def remove_padding(network: Network, folder: Path) -> None:
    """Makes a fused graph drop padding before its first layer. Only CUDA can run it afterwards."""
    graph = graph_file(folder, "fp16")
    if network.config.model_type in _FUSABLE and graph.exists():
        model = OnnxModel(onnx.load(graph))
        PackingMode(model).convert()
        model.save_model_to_file(str(graph), use_external_data_format=_is_large(graph))


def remove_graph(folder: Path, precision: str) -> None:
    for file in folder.glob(f"{graph_file(folder, precision).name}*"):
        file.unlink()


def _trace(network: Network, graph: Path) -> None:
    # A padded row keeps the tracer from dropping the mask as all ones.
    mask = torch.tensor([[1] * 8, [1] * 5 + [0] * 3])
    samples = tuple(mask * {"input_ids": 5, "token_type_ids": 0}.get(name, 1) for name in network.inputs)
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in network.inputs}
    with tempfile.TemporaryDirectory(dir=graph.parent) as scratch, torch.no_grad():
        traced = Path(scratch, graph.name)
        torch.onnx.export(
            network.eval(),
            samples,
            str(traced),
            input_names=network.inputs,
            output_names=[network.output],
            dynamic_axes=axes | {network.output: {0: "batch_size"}},
            # ONNX Runtime cannot infer the shape of a norm in opset 18, and then fuses nothing.
            opset_version=17,
            dynamo=False,
        )
        # Past 2 GB, torch writes a file for each weight.
        if len(list(traced.parent.iterdir())) > 1:
            onnx.save(onnx.load(traced), graph, save_as_external_data=True, location=f"{graph.name}.data")
        else:
            traced.rename(graph)


def _is_large(graph: Path) -> bool:
    return Path(f"{graph}.data").exists()

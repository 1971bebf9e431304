"""Exports a sentence-transformers model, with its pooling and later layers, as ONNX: plain and fused fp16."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, ClassVar

import torch
from optimum.exporters.onnx import export
from optimum.exporters.onnx.config import TextEncoderOnnxConfig
from optimum.utils import NormalizedTextConfig
from sentence_transformers import SentenceTransformer

from triton_rag.models.encoder import Encoder, EncoderSpec
from triton_rag.models.fusing import write_fused_graph
from triton_rag.models.onnx_session import graph_file

_TOKENS = {0: "batch_size", 1: "sequence_length"}
_LEAST_COSINE = 0.999
_PROBES = [
    "Short.",
    "A longer sentence, with Capitals and the number 42, so that the first one is padded. " * 3,
]


class _Embedder(torch.nn.Module):
    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(model)
        self.config = model[0].auto_model.config

    def forward(self, input_ids: Any, attention_mask: Any, pooling_mask: Any) -> dict[str, Any]:
        features = self.layers[0]({"input_ids": input_ids, "attention_mask": attention_mask})
        # Some models leave their prefix out of the pooling.
        features["attention_mask"] = pooling_mask
        for layer in self.layers[1:]:
            features = layer(features)
        return {"embedding": features["sentence_embedding"]}


class _EmbedderConfig(TextEncoderOnnxConfig):
    NORMALIZED_CONFIG_CLASS = NormalizedTextConfig
    inputs: ClassVar = {"input_ids": _TOKENS, "attention_mask": _TOKENS, "pooling_mask": _TOKENS}
    outputs: ClassVar = {"embedding": {0: "batch_size"}}

    def generate_dummy_inputs(self, framework: str = "pt", **shapes: Any) -> dict[str, Any]:
        # A padded row keeps the tracer from dropping the mask as all ones.
        mask = torch.tensor([[1] * 8, [1] * 5 + [0] * 3])
        inputs = {"input_ids": mask * 5, "attention_mask": mask, "pooling_mask": mask.clone()}
        return inputs if framework == "pt" else {name: values.numpy() for name, values in inputs.items()}


def _weights_digest(model: SentenceTransformer) -> str:
    """Hashes the weights, so that a model has one digest whatever its folder, revision or exporter."""
    digest = hashlib.sha256()
    for name, weight in sorted(model.state_dict().items()):
        # A checkpoint without the unused BERT pooler gets a random one at each load.
        if ".pooler." not in name:
            digest.update(weight.contiguous().numpy().tobytes())
    digest.update(json.dumps([getattr(layer, "pooling_mode", None) for layer in model]).encode())
    return digest.hexdigest()


def _agreement(model: SentenceTransformer, encoder: Encoder) -> float:
    expected = torch.tensor(model.encode(_PROBES, prompt=encoder.spec.query_prefix))
    return float(torch.cosine_similarity(expected, torch.tensor(encoder.encode_queries(_PROBES))).min())


def _add_fused_graph(model: SentenceTransformer, folder: Path, spec: EncoderSpec) -> None:
    """Adds the fused fp16 graph, which is only a speed-up.

    A model that cannot be fused, or that loses accuracy by it, keeps just its fp32 graph.
    """
    try:
        write_fused_graph(folder)
        agrees = _agreement(model, Encoder(folder, spec, "", query_precision="fp16")) >= _LEAST_COSINE
    except Exception:
        agrees = False
    if not agrees:
        for file in folder.glob(f"{graph_file(folder, 'fp16').name}*"):
            file.unlink()


def main(source: str, target: Path) -> None:
    arguments = {"attn_implementation": "eager", "dtype": torch.float32}
    model = SentenceTransformer(source, device="cpu", model_kwargs=arguments).eval()
    if not hasattr(model[0], "auto_model"):
        sys.exit(f"its first module is a {type(model[0]).__name__}; the encoder must be a transformer")
    embedder = _Embedder(model).eval()
    export(embedder, _EmbedderConfig(embedder.config), target / "model.onnx")
    model.tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))

    prompts = model.prompts
    default = prompts.get(model.default_prompt_name) or ""
    spec = EncoderSpec(
        weights=_weights_digest(model),
        dimensions=model.encode(["probe"]).shape[1],
        max_tokens=model.max_seq_length,
        pad_id=model.tokenizer.pad_token_id or 0,
        lower_case=bool(getattr(model[0], "do_lower_case", False)),
        normalize=model.similarity_fn_name != "dot",
        pool_prefix=all(getattr(layer, "include_prompt", True) for layer in model),
        query_prefix=prompts.get("query") or default,
        passage_prefix=prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default,
    )
    spec.save(target)
    if not (cosine := _agreement(model, Encoder(target, spec, source))) >= _LEAST_COSINE:
        sys.exit(f"the ONNX graph disagrees with sentence-transformers (cosine {cosine:.4f})")
    _add_fused_graph(model, target, spec)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

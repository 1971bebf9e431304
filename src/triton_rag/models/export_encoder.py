"""Exports a sentence-transformers model, with its pooling and later layers, as ONNX, in three precisions."""

import hashlib
import json
import sys
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer

from triton_rag.models import export_graphs as graphs
from triton_rag.models.encoder import Encoder, EncoderSpec

_LEAST_COSINE = 0.999
_PROBES = [
    "Short.",
    # Longer than ModernBERT's window, and than the distances that DeBERTa counts exactly.
    "A longer sentence, with Capitals and the number 42, so that the first one is padded. " * 16,
]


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


def _add_fp16_graph(model: SentenceTransformer, network: graphs.Network, folder: Path) -> None:
    """The graph is only a speed-up, so a model that fails or loses accuracy in fp16 goes without."""
    try:
        graphs.write_fp16(network, folder)
        halved = Encoder(folder, EncoderSpec.load(folder), "", query_precision="fp16")
        agrees = _agreement(model, halved) >= _LEAST_COSINE
    except Exception:
        agrees = False
    if not agrees:
        graphs.remove_graph(folder, "fp16")


def main(source: str, target: Path) -> None:
    model = SentenceTransformer(source, device="cpu", model_kwargs=graphs.LOADING).eval()
    if not hasattr(model[0], "auto_model"):
        sys.exit(f"its first module is a {type(model[0]).__name__}; the encoder must be a transformer")
    network = graphs.Network(model, ["input_ids", "attention_mask", "pooling_mask"], "sentence_embedding")
    graphs.write_fp32(network, target)
    graphs.write_tokenizer(model, target)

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
    _add_fp16_graph(model, network, target)
    try:
        graphs.write_int8(target)
    except Exception:  # This too is only a speed-up, which `BulkEncoder` checks before it uses it.
        graphs.remove_graph(target, "int8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

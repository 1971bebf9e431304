"""Runs llama.cpp's own server on SmolLM2, from a GGUF file that is written here from the hub's checkpoint."""

import contextlib
import json
import subprocess

import httpx2

from tests.harness import SMALL_LLM, wait_for
from triton_rag import paths
from triton_rag.launch.server import free_ports
from triton_rag.models.llm import download_weights


def small_gguf():
    if not (model := paths.cache() / "tests/smollm2-135m.gguf").exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        write_gguf(download_weights(SMALL_LLM, None), partial := model.with_suffix(".partial"))
        partial.rename(model)
    return model


@contextlib.contextmanager
def llama_server(log, key, context_tokens):
    """Yields its base URL."""
    model = small_gguf()
    (port,) = free_ports(1)
    options = {"model": model, "host": "127.0.0.1", "port": port, "api-key": key, "parallel": 2, "threads": 1}
    options["ctx-size"] = 2 * context_tokens
    command = [
        "llama-server",
        *(part for name, value in options.items() for part in (f"--{name}", str(value))),
    ]

    def is_ready():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").status_code == 200

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_for(is_ready, 300)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def write_gguf(checkpoint, target):
    import gguf
    from safetensors.torch import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = json.loads((checkpoint / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if token.startswith("<|") else kinds.NORMAL for token in tokens])
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        weights = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring values of a head, where transformers pairs its two halves.
            weights = (
                weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
            )
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

"""Writes a model folder with Llama-3.1-8B's shape and no weights, for `llm.random_weights`.

It borrows SmolLM2's tokenizer, so it needs no licence token. Usage: python -m benchmarks.llama_shape FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

from triton_rag.models.llm import text_folder
from triton_rag.settings.llm import LlmSettings

SHAPE = {
    "hidden_size": 4096,
    "head_dim": 128,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}

if __name__ == "__main__":
    config = (
        shutil.copytree(text_folder(LlmSettings()), Path(sys.argv[1]), dirs_exist_ok=True) / "config.json"
    )
    config.write_text(json.dumps(json.loads(config.read_text()) | SHAPE, indent=2))

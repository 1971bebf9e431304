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


def main(folder: Path) -> None:
    shutil.copytree(text_folder(LlmSettings()), folder, dirs_exist_ok=True)
    config, tokenizer = (
        json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json")
    )
    # Random weights choose among all of the shape's ids, and one with no text would cost a stream nothing.
    # No merge leads to these words, so prompts are tokenized as before.
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"Ġw{token}": token for token in range(len(vocabulary), SHAPE["vocab_size"])}
    (folder / "config.json").write_text(json.dumps(config | SHAPE, indent=2))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Lets transformers 4, which TensorRT-LLM 1.2 needs, read a checkpoint that transformers 5 saved.

Left alone, it would overlook `rope_parameters`, and run with its default RoPE base and no warning.
"""

import hashlib
import json
import subprocess
from pathlib import Path
from typing import Any

from filelock import FileLock

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.models.hub import describe_files, read_json

_PRINT_VERSION = "import importlib.metadata as m; print(m.version('transformers'))"


def readable_by(python: str, folder: Path) -> Path:
    """Returns the folder, or links to it in the older form if that interpreter needs them."""
    config = read_json(folder / "config.json")
    if not _is_newer_form(config):
        return folder
    version = subprocess.run([python, "-c", _PRINT_VERSION], capture_output=True, text=True).stdout.strip()
    if not version.startswith("4."):
        return folder
    if unreadable := [name for name, value in _rope(config).items() if isinstance(value, dict)]:
        raise RagError(
            f"{folder / 'config.json'} has rope_parameters for each kind of layer ({', '.join(unreadable)}), "
            f"which transformers {version} in {python} would ignore; use a checkpoint saved by transformers 4"
        )
    rewritten = {"config.json": _older_config(config)}
    if tokenizer := read_json(folder / "tokenizer_config.json"):
        rewritten["tokenizer_config.json"] = _older_tokenizer(tokenizer)
    return _view(folder, rewritten)


def _is_newer_form(config: dict[str, Any]) -> bool:
    return bool(_rope(config)) or str(config.get("transformers_version")).startswith("5.")


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return dict(config.get("text_config", config).get("rope_parameters") or {})


def _older_config(config: dict[str, Any]) -> dict[str, Any]:
    older = {name: value for name, value in config.items() if name != "rope_parameters"}
    if "dtype" in config:
        older["torch_dtype"] = config["dtype"]
    if "text_config" in config:
        return older | {"text_config": _older_config(config["text_config"])}
    rope = _rope(config)
    older |= {name: rope.pop(name) for name in ("rope_theta", "partial_rotary_factor") if name in rope}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        older["rope_scaling"] = rope
    return older


def _older_tokenizer(config: dict[str, Any]) -> dict[str, Any]:
    older = dict(config)
    if older.get("tokenizer_class") == "TokenizersBackend":
        older["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(older.get("extra_special_tokens"), list):
        older["additional_special_tokens"] = older.pop("extra_special_tokens")
    return older


def _view(folder: Path, rewritten: dict[str, Any]) -> Path:
    view = paths.cache() / "views" / hashlib.sha256(repr(describe_files(folder)).encode()).hexdigest()[:12]
    if view.is_dir():
        return view
    partial = view.with_suffix(".partial")
    with FileLock(f"{view}.lock"):
        if not view.is_dir():
            partial.mkdir(exist_ok=True)
            for file in folder.iterdir():
                (partial / file.name).unlink(missing_ok=True)
                if file.name in rewritten:
                    (partial / file.name).write_text(json.dumps(rewritten[file.name], indent=2))
                else:
                    (partial / file.name).symlink_to(file)
            partial.rename(view)
    return view

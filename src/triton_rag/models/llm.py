"""Finds the language model's files, and reads what serving needs from them without transformers."""

import hashlib
import json
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.models import hub
from triton_rag.models.cache import Export
from triton_rag.models.hub import read_json
from triton_rag.settings.llm import LlmSettings

_TEXT_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "hf_quant_config.json",
]


@dataclass(frozen=True)
class LlmDescription:
    tokenizer_file: Path
    chat_template: str
    # `bos_token` and the like, which chat templates refer to.
    special_tokens: dict[str, str]
    end_ids: list[int]
    context_tokens: int
    config: dict[str, Any]


def openvino_export(settings: LlmSettings) -> Export:
    return Export("triton_rag.models.export_openvino", 2, settings.model, settings.revision)


def describe_preparation(settings: LlmSettings) -> str:
    if settings.engine == "openvino":
        return openvino_export(settings).describe()
    if folder := hub.local_folder(settings.model):
        return f"# {folder} is loaded as it is"
    revision = ["--revision", settings.revision] if settings.revision else []
    return shlex.join(["hf", "download", settings.model, *revision])


def weights_folder(settings: LlmSettings) -> Path:
    """Returns the checkpoint, or OpenVINO's export of it, after any download or export."""
    if settings.engine == "openvino":
        export = openvino_export(settings)
        config = read_json(export.folder / "config.json")
        if "rope_parameters" in config and config["transformers_version"].startswith("4."):
            # The transformers that exported it overlooked those parameters.
            shutil.rmtree(export.folder, ignore_errors=True)
        return export.ensure()
    if settings.random_weights:
        return text_folder(settings)
    return download_weights(settings.model, settings.revision)


def download_weights(model: str, revision: str | None) -> Path:
    if folder := weights_at_hand(model, revision):
        return folder
    folder = hub.download(model, revision)
    # The hub's cache cannot tell a complete download from a partial one, so we record the complete ones.
    note = _cache_entry(model, revision).with_suffix(".weights")
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(str(folder))
    return folder


def weights_at_hand(model: str, revision: str | None) -> Path | None:
    """Returns the folder with the whole model, or None if that would need a download."""
    note = _cache_entry(model, revision).with_suffix(".weights")
    downloaded = Path(note.read_text()) if note.is_file() else None
    return hub.local_folder(model) or (downloaded if downloaded and downloaded.is_dir() else None)


def config_at_hand(model: str, revision: str | None) -> Path | None:
    """Returns a folder with the model's config.json, or None if that would need a download."""
    cached = _cache_entry(model, revision)
    return hub.local_folder(model) or (cached if cached.is_dir() else None)


def engine_limits(model: str) -> dict[str, Any] | None:
    """Returns the `build_config` of a folder that `trtllm-build` wrote, or None for any other model."""
    folder = hub.local_folder(model)
    return read_json(folder / "config.json").get("build_config") if folder else None


def text_folder(settings: LlmSettings) -> Path:
    """Returns a folder with the model's configuration and tokenizer, without fetching its weights."""
    model = settings.tokenizer or settings.model
    if folder := hub.local_folder(model):
        return folder
    folder = _cache_entry(model, settings.revision)
    if not folder.is_dir():
        source = hub.download(model, settings.revision, only=_TEXT_FILES)
        read_json(source / "config.json", required=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        partial.chmod(0o755)
        for name in _TEXT_FILES:
            if (source / name).is_file():
                shutil.copyfile(source / name, partial / name)
        try:
            partial.rename(folder)
        except OSError:
            shutil.rmtree(partial)
            if not folder.is_dir():
                raise
    return folder


def describe_llm(settings: LlmSettings) -> LlmDescription:
    folder, limits = text_folder(settings), engine_limits(settings.model)
    if limits and not (folder / "tokenizer.json").is_file():
        raise RagError(f"{folder} has no tokenizer; set llm.tokenizer to the model that it was built from")
    config = read_json(folder / "config.json", required=True)
    tokenizer_config = read_json(folder / "special_tokens_map.json") | read_json(
        folder / "tokenizer_config.json"
    )
    special_tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in tokenizer_config.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    added_ids = {
        token["content"]: token["id"]
        for token in read_json(folder / "tokenizer.json", required=True)["added_tokens"]
    }
    end_ids: list[int] = []
    for named in (
        added_ids.get(special_tokens.get("eos_token")),
        read_json(folder / "generation_config.json").get("eos_token_id"),
        config.get("eos_token_id"),
    ):
        end_ids += named if isinstance(named, list) else [] if named is None else [named]
    if not end_ids:
        raise RagError(f"{settings.model} names no end token; set eos_token_id in its generation_config.json")
    own_limit = config.get("text_config", config).get("max_position_embeddings", settings.context_tokens)
    own_limit = limits["max_seq_len"] if limits else own_limit
    return LlmDescription(
        tokenizer_file=folder / "tokenizer.json",
        chat_template=_chat_template(folder, tokenizer_config, settings.model),
        special_tokens=special_tokens,
        end_ids=list(dict.fromkeys(end_ids)),
        context_tokens=min(own_limit, settings.context_tokens),
        config=config,
    )


def _chat_template(folder: Path, tokenizer_config: dict[str, Any], model: str) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8")
    template = tokenizer_config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        raise RagError(f"{model} has no chat template; choose an instruction-tuned model")
    return str(template)


def _cache_entry(model: str, revision: str | None) -> Path:
    key = hashlib.sha256(json.dumps([model, revision]).encode()).hexdigest()[:12]
    return paths.cache() / "llm" / key

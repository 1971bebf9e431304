"""Turns a hub id or a folder into local files, and reads them."""

import json
from pathlib import Path
from typing import Any

from triton_rag.errors import RagError

# Copies of the same weights for other runtimes.
_OTHER_FORMATS = [
    "onnx/*",
    "openvino/*",
    "original/*",
    "runs/*",
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.gguf",
    "*.pth",
]


def local_folder(model: str) -> Path | None:
    """Returns the folder that `model` names, or None for a hub id."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder.resolve()
    if folder.is_absolute() or model.startswith("."):
        raise RagError(f"the model folder {model} does not exist")
    return None


def download(model: str, revision: str | None, only: list[str] | None = None) -> Path:
    """Returns the model's folder, and downloads it if it is a hub id.

    `only` limits the download to some file patterns.
    """
    if folder := local_folder(model):
        return folder
    from huggingface_hub import errors, snapshot_download

    try:
        folder = Path(
            snapshot_download(
                model, revision=revision, allow_patterns=only, ignore_patterns=[*_OTHER_FORMATS, "*.bin"]
            )
        )
        if only is None and not any(folder.glob("*.safetensors")):
            snapshot_download(model, revision=revision, ignore_patterns=_OTHER_FORMATS)
    except errors.GatedRepoError:
        raise RagError(
            f"{model} is gated: accept its licence at https://huggingface.co/{model}, "
            "then set HF_TOKEN or run `hf auth login`"
        ) from None
    except errors.RevisionNotFoundError:
        raise RagError(f"{model} has no revision {revision!r}; correct the pipeline file") from None
    except Exception as error:  # The hub passes on its HTTP client's own errors.
        raise RagError(
            f"cannot download {model}: {(str(error) or repr(error)).splitlines()[0]} "
            "Check the name and the network, or name a folder. A gated model also needs its licence "
            f"accepted at https://huggingface.co/{model} and HF_TOKEN set."
        ) from None
    return folder


def read_json(file: Path, required: bool = False) -> dict[str, Any]:
    if not required and not file.is_file():
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise RagError(
            f"cannot read the model's {file.name}: {error}; name a Hugging Face checkpoint"
        ) from None


def describe_files(folder: Path) -> list[object]:
    """Lists the files' names, sizes and times, which show an edit without reading the weights."""
    files = {file: file.stat() for file in sorted(folder.rglob("*")) if file.is_file()}
    return [(str(file), stat.st_size, stat.st_mtime_ns) for file, stat in files.items()]

"""Finds the user's own Triton models, which `server.model_folders` serves beside ours."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from triton_rag.errors import RagError

CONFIG = "config.pbtxt"
# How Triton finds a backend that the config does not name: by the platform, or else by the model's file.
_BY_PLATFORM = {
    "onnxruntime_onnx": "onnxruntime",
    "tensorrt_plan": "tensorrt",
    "pytorch_libtorch": "pytorch",
    "tensorflow_savedmodel": "tensorflow",
    "tensorflow_graphdef": "tensorflow",
}
_BY_FILE = {
    "model.py": "python",
    "model.onnx": "onnxruntime",
    "model.plan": "tensorrt",
    "model.pt": "pytorch",
}


@dataclass(frozen=True)
class UserModel:
    folder: Path
    config: Any

    @property
    def needed_backend(self) -> str | None:
        """The backend that Triton must have. None for an ensemble, or a model that brings its own."""
        config = self.config
        if config.HasField("ensemble_scheduling"):
            return None
        by_file = (backend for name, backend in _BY_FILE.items() if any(self.folder.glob(f"*/{name}")))
        if not (backend := config.backend or _BY_PLATFORM.get(config.platform) or next(by_file, None)):
            raise RagError(f'{self.folder / CONFIG} names no backend; add a line such as backend: "python"')
        return None if any(self.folder.rglob(f"libtriton_{backend}.so")) else str(backend)


def find_user_models(folders: Sequence[str], taken: Collection[str]) -> dict[str, UserModel]:
    """Returns the user's models by name. `taken` has the names of our own models."""
    models: dict[str, UserModel] = {}
    for folder in (each for named in folders for each in _model_folders(Path(named).absolute())):
        if folder.name in taken or folder.name in models:
            raise RagError(f"there is already a model called {folder.name!r}; rename {folder}")
        models[folder.name] = UserModel(folder, _read_config(folder))
    return models


def _model_folders(named: Path) -> Iterator[Path]:
    if not named.is_dir():
        raise RagError(
            f"server.model_folders names {named}, which is not a folder; correct the pipeline file"
        )
    if (named / CONFIG).is_file() or _versions(named):
        yield named
    elif inside := sorted(p for p in named.iterdir() if p.is_dir() and not p.name.startswith((".", "__"))):
        yield from inside
    else:
        raise RagError(f"{named} holds no Triton model; one needs {CONFIG} and a version folder such as 1/")


def _read_config(folder: Path) -> Any:
    file = folder / CONFIG
    try:
        config = text_format.Parse(file.read_text("utf-8-sig"), model_config_pb2.ModelConfig())
    except FileNotFoundError:
        raise RagError(f"{folder} has no {CONFIG}; write one, with the model's inputs and outputs") from None
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise RagError(f"{file} is not a valid model configuration: {error}") from None
    if config.name not in ("", folder.name):
        raise RagError(f"{file} calls its model {config.name!r}; Triton needs the folder's name there")
    if not _versions(folder):
        raise RagError(f"{folder} has no version; put the model's files in {folder / '1'}")
    # Triton's own default is to serve only the latest.
    if not config.HasField("version_policy"):
        config.version_policy.all.SetInParent()
    return config


def _versions(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and path.name.isdecimal()]

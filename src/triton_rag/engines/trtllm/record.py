"""Records what an engine was built with, since it runs only on the same versions and kind of card."""

from pathlib import Path
from typing import Any

import msgspec

from triton_rag.engines.environment import library_versions
from triton_rag.errors import RagError
from triton_rag.gpus import Gpu
from triton_rag.models.hub import read_json
from triton_rag.settings.llm import LlmSettings

_FILE = "triton-rag-build.json"
_FORMAT = 1


class BuildRecord(msgspec.Struct):
    format: int
    recipe: dict[str, Any]
    versions: dict[str, str]
    card: str


def write_record(folder: Path, recipe: dict[str, Any], versions: dict[str, str], card: Gpu) -> None:
    record = BuildRecord(_FORMAT, recipe, versions, describe_gpu(card))
    (folder / _FILE).write_bytes(msgspec.json.format(msgspec.json.encode(record)))


def check_engine(folder: Path, settings: LlmSettings, cards: list[Gpu]) -> None:
    """Raises if the compiled engine cannot run here.

    An engine that we did not build records only TensorRT-LLM's version, so that is the only version checked.
    """
    cure = f"remove {folder} and run `triton-rag build`" if settings.recipe else "build it again here"
    for rank in range(len(settings.replica_gpus(0))):
        if not (folder / f"rank{rank}.engine").is_file():
            raise RagError(f"the engine in {folder} lacks rank{rank}.engine; {cure}")
    record = _read_record(folder, cure) if settings.recipe or (folder / _FILE).exists() else None
    built = record.versions if record else {"tensorrt-llm": read_json(folder / "config.json").get("version")}
    installed = library_versions(settings)
    for name, version in built.items():
        if version != installed.get(name):
            raise RagError(f"the engine was built with {name} {version}, not {installed.get(name)}; {cure}")
    for gpu, card in enumerate(cards):
        if record and gpu in settings.gpus and describe_gpu(card) != record.card:
            raise RagError(
                f"the engine was built for {record.card}, but GPU {gpu} is {describe_gpu(card)}; {cure}"
            )


def describe_gpu(card: Gpu) -> str:
    return f"{card.name} (compute capability {card.capability_text})"


def _read_record(folder: Path, cure: str) -> BuildRecord:
    try:
        record = msgspec.json.decode((folder / _FILE).read_bytes(), type=BuildRecord)
    except (OSError, msgspec.DecodeError) as error:
        raise RagError(f"cannot read the engine's {_FILE}: {error}; {cure}") from None
    if record.format != _FORMAT:
        raise RagError(f"the engine's {_FILE} is from another version of triton-rag; {cure}")
    return record

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt


class SettingsTable(BaseModel):
    """A table of the pipeline file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def anchor_paths(value: Any, folder: Path) -> Any:
    """Values that start with ./, ../ or ~/ are paths, and must not depend on the working directory."""
    if isinstance(value, dict):
        return {key: anchor_paths(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [anchor_paths(item, folder) for item in value]
    if isinstance(value, str) and value.startswith(("./", "../", "~/")):
        return str(folder / Path(value).expanduser())
    return value


def _distinct(gpus: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(gpus)) < len(gpus):
        raise ValueError("names a GPU twice")
    return gpus


# CUDA device numbers. Empty means the CPU.
Gpus = Annotated[tuple[NonNegativeInt, ...], AfterValidator(_distinct)]

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt


class SettingsTable(BaseModel):
    """A table of the pipeline file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _distinct(gpus: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(gpus)) < len(gpus):
        raise ValueError("names a GPU twice")
    return gpus


# CUDA device numbers. Empty means the CPU.
Gpus = Annotated[tuple[NonNegativeInt, ...], AfterValidator(_distinct)]

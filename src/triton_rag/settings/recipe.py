"""A recipe: everything that is fixed when a TensorRT engine is compiled."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from triton_rag import paths
from triton_rag.settings.table import SettingsTable, anchor_paths

Precision = Literal["bf16", "fp8", "nvfp4", "int4_awq", "int8_sq"]
CachePrecision = Literal["auto", "fp8"]


class Recipe(SettingsTable):
    model: str = Field(min_length=1)
    revision: str | None = None
    precision: Precision = "bf16"
    kv_cache_precision: CachePrecision = "auto"
    tensor_parallel: PositiveInt = 1
    pipeline_parallel: PositiveInt = 1
    # These three are the most that a pipeline may ask of the compiled engine.
    slots: PositiveInt = 256
    context_tokens: int = Field(8192, ge=64)
    max_batched_tokens: PositiveInt = 8192
    # A Hugging Face data set, or a folder with one.
    calibration_data: str = "cnn_dailymail"
    calibration_samples: PositiveInt = 512
    # The default is the script's path in NVIDIA's Triton image.
    quantize_script: str = "/app/examples/quantization/quantize.py"

    @model_validator(mode="after")
    def _cache_suits_weights(self) -> Self:
        if self.kv_cache_precision == "fp8" and self.precision not in ("fp8", "nvfp4"):
            raise ValueError("an engine's FP8 KV cache needs fp8 or nvfp4 precision")
        return self

    @property
    def gpu_count(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel


def load_recipe(name_or_file: str) -> Recipe:
    """Reads a bundled recipe or a file. It raises `ValueError`, since pydantic's validation calls it."""
    known = {file.stem: file for file in sorted(paths.bundled("build/recipes").glob("*.toml"))}
    file = known.get(name_or_file) or Path(name_or_file)
    if name_or_file not in known and not (file.is_absolute() and file.is_file()):
        raise ValueError(
            f"no recipe {name_or_file!r}; name a file, as ./my.toml, or one of: {', '.join(known)}"
        )
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
        return Recipe.model_validate(anchor_paths(table, file.parent))
    except ValidationError as error:
        problems = (" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
        raise ValueError(f"recipe {file}: {'; '.join(problems).replace('Value error, ', '')}") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read the recipe {file}: {error}") from None

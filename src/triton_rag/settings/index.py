import re
from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from triton_rag.settings.table import Gpus, SettingsTable


class IndexSettings(SettingsTable):
    gpus: Gpus = ()
    kind: Literal["auto", "flat", "hnsw", "ivf"] = "auto"
    min_recall: float = Field(0.95, gt=0, le=1)
    keep_releases: PositiveInt = 3
    # The groups that see a document that has no `groups`. None means everyone.
    unlabelled_groups: tuple[str, ...] | None = None
    # A folder or an s3:// URL through which machines share releases.
    shared: str | None = None

    @field_validator("shared")
    @classmethod
    def _folder_or_bucket(cls, location: str | None) -> str | None:
        if location is not None and not re.match(r"/+[^/]|s3://[^/]", location):
            raise ValueError("must be s3://BUCKET/PREFIX, or a folder that starts with /, ./ or ~/")
        return location and location.rstrip("/")

    @model_validator(mode="after")
    def _hnsw_needs_cpu(self) -> Self:
        if self.kind == "hnsw" and self.gpus:
            raise ValueError("FAISS cannot run HNSW on a GPU; remove index.gpus or choose another index.kind")
        return self

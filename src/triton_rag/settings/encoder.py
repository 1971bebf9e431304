from pydantic import Field

from triton_rag.settings.table import Gpus, SettingsTable


class EncoderSettings(SettingsTable):
    model: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    revision: str | None = None
    gpus: Gpus = ()
    # This applies only on a GPU, and to the passages that `index` embeds there too.
    fp16_queries: bool = True
    # None means the model's own prefix.
    query_prefix: str | None = None
    passage_prefix: str | None = None

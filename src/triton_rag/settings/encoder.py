from pydantic import Field

from triton_rag.settings.table import Gpus, SettingsTable


class EncoderSettings(SettingsTable):
    model: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    revision: str | None = None
    gpus: Gpus = ()
    # This applies only on a GPU. Passages are always embedded in fp32.
    fp16_queries: bool = True
    # None means the model's own prefix.
    query_prefix: str | None = None
    passage_prefix: str | None = None

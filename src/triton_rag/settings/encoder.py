from pydantic import Field

from triton_rag.settings.section import Gpus, Section


class EncoderSettings(Section):
    model: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    revision: str | None = None
    gpus: Gpus = ()
    # None follows the model.
    query_prefix: str | None = None
    passage_prefix: str | None = None

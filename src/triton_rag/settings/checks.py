from pydantic import Field

from triton_rag.settings.retrieval import LanguageCode
from triton_rag.settings.table import Gpus, SettingsTable


class CheckSettings(SettingsTable):
    # Whether to ask the LLM if the sources cover the question, before it answers.
    coverage: bool = True
    # Whether `model` checks each sentence of the answer against the sources.
    support: bool = True
    model: str = Field("cross-encoder/nli-deberta-v3-xsmall", min_length=1)
    revision: str | None = None
    # None is the first of `reranker.gpus` if that has room, and otherwise the CPU.
    gpus: Gpus | None = None
    # The languages that the model reads. Empty means all.
    languages: tuple[LanguageCode, ...] = ("en",)

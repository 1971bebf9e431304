from pydantic import PositiveInt

from triton_rag.settings.section import Gpus, Section


class RetrievalSettings(Section):
    hybrid: bool = True


class RerankerSettings(Section):
    enabled: bool = True
    model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    revision: str | None = None
    gpus: Gpus = ()


class ContextSettings(Section):
    max_passages: PositiveInt = 5

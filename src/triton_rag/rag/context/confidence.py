"""Refuses a question without the LLM, when every sign of the search speaks against it.

Small models score a casually worded question as low as one that the documents do not cover. So all other
questions are left to the checks.
"""

from triton_rag.rag.model import Retrieved
from triton_rag.settings.retrieval import ContextSettings


def best_relevance(found: Retrieved) -> float | None:
    return max(
        (c.relevance for c in (*found.candidates, *found.linked) if c.relevance is not None), default=None
    )


def is_refused(found: Retrieved, settings: ContextSettings) -> bool:
    """Fused scores are relative, so without the reranker only an empty result is refused."""
    if (best := best_relevance(found)) is None or not settings.refuse:
        return not found.candidates
    if settings.min_relevance is not None:
        return best < settings.min_relevance
    if any(part.reason != "summary" for part in found.excerpts):
        return False
    if any(found.terms and c.terms == found.terms for c in found.candidates):
        return False
    return best < settings.hopeless_relevance and found.similarity < settings.hopeless_similarity

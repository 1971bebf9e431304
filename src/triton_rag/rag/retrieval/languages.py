"""Warns of a question or passages in a language that the models cannot read."""

from collections.abc import Iterator

from triton_rag.rag.model import Retrieved
from triton_rag.settings.retrieval import RerankerSettings
from triton_rag.text.languages import foreign_language

_PASSAGES_READ = 10
# From this cosine on, the encoder has made sense of a question in whatever language.
_UNDERSTOOD = 0.55


def unsearchable(found: Retrieved, reranker: RerankerSettings) -> str | None:
    """Warns if not even the keywords can match the question, since the passages are in another language."""
    if not (reranker.enabled and reranker.languages) or found.similarity >= _UNDERSTOOD:
        return None
    language = foreign_language(found.query.text, reranker.languages)
    if not language or language in _of_passages(found, reranker):
        return None
    return (
        f"not searched: the question is in {language!r}, and this pipeline reads only "
        f"{', '.join(reranker.languages)}; use the multilingual pipeline"
    )


def unrankable(found: Retrieved, reranker: RerankerSettings) -> str | None:
    """A model's scores for a language that it cannot read would reorder and refuse at random."""
    if not reranker.languages:
        return None
    language = foreign_language(found.query.text, reranker.languages)
    # One passage that the model can read is enough, so that a foreign file does not turn it off.
    if not language and all(_of_passages(found, reranker)):
        language = next(_of_passages(found, reranker), None)
    return language and (
        f"not reranked: the text is in {language!r}, and the reranker reads {', '.join(reranker.languages)}; "
        "use the multilingual pipeline, or correct reranker.languages"
    )


def _of_passages(found: Retrieved, reranker: RerankerSettings) -> Iterator[str | None]:
    return (foreign_language(c.passage.text, reranker.languages) for c in found.candidates[:_PASSAGES_READ])

"""A retriever for LangChain. It needs the `langchain` extra."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import ConfigDict, Field, SecretStr

from triton_rag.client.clients import AsyncClient, Client
from triton_rag.client.results import SearchResult

__all__ = ["TritonRagRetriever"]


class TritonRagRetriever(BaseRetriever):
    """Finds passages at the gateway, or at one of Triton's ports.

    `search_kwargs` are options of `Client.search`, and keyword arguments of `invoke` override them.
    """

    # A filter that was given in the wrong place must not be dropped silently.
    model_config = ConfigDict(extra="forbid")

    url: str = "http://127.0.0.1:8080"
    key: SecretStr = SecretStr("")
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        with Client(self.url, self.key.get_secret_value()) as client:
            return _documents(client.search(query, **self.search_kwargs | options))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object, **options: Any
    ) -> list[Document]:
        async with AsyncClient(self.url, self.key.get_secret_value()) as client:
            return _documents(await client.search(query, **self.search_kwargs | options))


def _documents(result: SearchResult) -> list[Document]:
    """Keeps a document's own metadata under `metadata`, so that it cannot pass for ours."""
    return [
        Document(
            source.text,
            metadata=source.model_dump(exclude={"text"}) | {"source": source.url or source.doc_id},
        )
        for source in result.sources
    ]

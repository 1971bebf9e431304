"""Declares the tools for agents. A class holds a tool's arguments, and the agent reads its docstring."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from triton_rag.gateway.documents import Documents
from triton_rag.gateway.service import Service, only
from triton_rag.protocol.call import first_row
from triton_rag.protocol.options import Effort, Turn


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    query: Annotated[str, Meta(description="A question or keywords")]
    collection: Annotated[str | None, Meta(description="The collection to search")] = None
    collections: Annotated[list[str] | None, Meta(description="Several, in place of `collection`")] = None
    history: Annotated[list[Turn] | None, Meta(description="The conversation so far, for a follow-up")] = None
    filter: Annotated[
        dict[str, Any] | None, Meta(description='Metadata that documents must have, as {"team": "storage"}')
    ] = None
    max_passages: int | None = None

    def _options(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class Search(_Question):
    """Finds the passages that best match a query, best first. Each names its document and its place there."""

    async def run(self, service: Service) -> dict[str, Any]:
        return first_row(await service.search(**self._options()))


class Ask(_Question):
    """Answers a question from the documents, with its sources, or says that they do not hold the answer.

    `unsupported` lists the answer's statements that the sources do not support. Do not pass them on as facts.
    """

    effort: Annotated[Effort | None, Meta(description="Whether to search again and query tables")] = None

    async def run(self, service: Service) -> dict[str, Any]:
        result = first_row(await only(service.ask(**self._options())))
        return result | {
            "unsupported": [result["response"][a:b] for a, b in result["details"].get("unsupported", [])]
        }


class ReadDocument(msgspec.Struct, forbid_unknown_fields=True):
    """Returns a document's text, or a part of it. Read on from `end` while that is less than `length`."""

    doc_id: Annotated[str, Meta(description="As a source names it")]
    collection: str | None = None
    start: Annotated[int, Meta(ge=0, description="A place in the text, such as a source's `start`")] = 0
    max_chars: Annotated[int, Meta(ge=1, le=200_000)] = 20_000

    async def run(self, service: Service) -> dict[str, Any]:
        (collection,) = service.caller.choose([self.collection], "collection")
        document, text = await Documents(service, collection).text(self.doc_id)
        start, end = min(self.start, len(text)), min(self.start + self.max_chars, len(text))
        described = {"doc_id": document.id, "title": document.title, "metadata": document.metadata}
        return described | {"text": text[start:end], "start": start, "end": end, "length": len(text)}


ToolCall = Search | Ask | ReadDocument
TOOLS: dict[str, type[ToolCall]] = {"search": Search, "ask": Ask, "read_document": ReadDocument}

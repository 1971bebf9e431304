"""Does what a caller asks, under the caller's rights. The HTTP routes and the MCP tools all call it."""

import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import msgspec

from triton_rag.client.call import Outputs, RouteCall, Tensor, one_row, text_rows
from triton_rag.client.relay import relay_async
from triton_rag.gateway.auth import audit
from triton_rag.gateway.auth.access import Caller
from triton_rag.gateway.resources import AnsweredQuestion, Resources

# This equals `max_batch_size` in every ensemble's config.pbtxt.
MAX_ROWS = 32


@dataclass(frozen=True)
class Service:
    """The gateway's service, bound to one request and its caller."""

    resources: Resources
    caller: Caller
    request_id: str
    # The request's path, for the audit log.
    path: str
    traceparent: str | None

    async def search(self, query: str, collection: str | None = None, **options: Any) -> Outputs:
        collections = self.caller.choose([collection], "collection")
        return await only(self.retrieve("rag_search", one_row(query=query, **options), collections))

    async def embed(self, texts: list[str]) -> Outputs:
        return await only(self._send("rag_embed", {"query": text_rows(texts)}))

    async def retrieve(
        self, route: str, inputs: dict[str, Tensor], collections: list[str], **parameters: Any
    ) -> AsyncGenerator[Outputs, None]:
        """Calls a route with the caller's groups, and writes the documents that it returns to the audit log.

        Every route that shows documents must use this, with `collections` from `caller.choose`.
        """
        groups = text_rows([json.dumps(self.caller.groups, ensure_ascii=False)] * len(collections))
        scope = {"collection": text_rows(collections), "groups": groups}
        received: list[Outputs] = []
        async with contextlib.aclosing(self._send(route, inputs | scope, **parameters)) as messages:
            async for outputs in messages:
                received.append(outputs)
                for row, collection in enumerate(collections):
                    self._audit_row(outputs, row, collection)
                    if "details" in outputs and route != "rag_search":
                        self._announce(inputs, received, row, [collection])
                yield outputs

    def audit(self, collection: str, documents: list[str]) -> None:
        """Records that the caller is about to be shown these documents, or raises if it cannot."""
        if file := self.resources.pipeline.gateway.audit_log:
            key = self.caller.key.name if self.caller.key else None
            audit.record(file, self.request_id, key, self.path, collection, documents)

    def _send(
        self, route: str, inputs: dict[str, Tensor], **parameters: Any
    ) -> AsyncGenerator[Outputs, None]:
        call = RouteCall(route, inputs, id=self.request_id, traceparent=self.traceparent, **parameters)
        return relay_async(self.resources.triton, call)

    def _audit_row(self, outputs: Outputs, row: int, collection: str) -> None:
        """A stream's details come last, so the documents that they name get an entry of their own."""
        sources, details = (
            outputs[name][row] if name in outputs else None for name in ("sources", "details")
        )
        if (shown := audit.documents_shown(sources, details)) or sources:
            self.audit(collection, shown)

    def _announce(
        self, inputs: dict[str, Tensor], received: list[Outputs], row: int, collections: list[str]
    ) -> None:
        def output(name: str) -> str:
            return "".join(outputs[name][row] for outputs in received if name in outputs)

        query = inputs["query"].data[row]
        history = inputs["history"].data[row].strip() if "history" in inputs else ""
        for listener in self.resources.answer_listeners:
            answered = AnsweredQuestion(
                self.request_id,
                self.caller,
                collections,
                question=query.decode() if isinstance(query, bytes) else query,
                history=msgspec.json.decode(history or "[]"),
                answer=output("response"),
                sources=msgspec.json.decode(output("sources") or "[]"),
                details=msgspec.json.decode(output("details")),
            )
            listener(answered)


async def only(messages: AsyncGenerator[Outputs, None]) -> Outputs:
    """Returns the single reply of a call that does not stream."""
    async with contextlib.aclosing(messages):
        return await anext(messages)

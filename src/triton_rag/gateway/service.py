"""Does what a caller asks, under the caller's rights. The HTTP routes and the MCP tools all call it."""

import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from functools import partial
from typing import Any

from triton_rag.client.relay import relay_async
from triton_rag.gateway.answer_records import answer_entry
from triton_rag.gateway.auth.audit import documents_shown, steps_taken
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.questions import read_questions
from triton_rag.gateway.resources import Resources
from triton_rag.protocol.call import Outputs, RouteCall, Tensor, one_row, text_rows
from triton_rag.serving.request import Route

# This equals `max_batch_size` in every ensemble's config.pbtxt.
MAX_ROWS = 32
Messages = AsyncGenerator[Outputs, None]


@dataclass(frozen=True)
class Service:
    """The gateway's service, bound to one request and its caller."""

    resources: Resources
    caller: Caller
    request_id: str
    # The request's path, for the audit log.
    path: str
    traceparent: str | None

    async def search(self, query: str, priority: int | None = None, **options: Any) -> Outputs:
        """Returns the best passages. A search is short, so by default it has its key's highest priority."""
        if priority is None and self.caller.account:
            priority = self.caller.highest_priority
        return await only(self.retrieve("rag_search", one_row(query=query, **options), priority))

    def ask(self, query: str, stream: bool = False, priority: int | None = None, **options: Any) -> Messages:
        return self.retrieve(
            "rag_stream" if stream else "rag_pipeline", one_row(query=query, **options), priority
        )

    async def generate(self, text: str, stream: bool, priority: int | None, **options: Any) -> Messages:
        """Asks the LLM alone, and yields messages like those of `ask`, with no sources."""
        route: Route = "llm_text_stream" if stream else "llm_text"
        read_questions(route, inputs := one_row(text_input=text, **options), self.resources.pipeline)
        async with contextlib.aclosing(self._send(route, inputs, priority)) as messages:
            async for outputs in messages:
                yield {"response" if name == "text_output" else name: rows for name, rows in outputs.items()}

    async def embed(self, texts: list[str], priority: int | None) -> Outputs:
        read_questions("rag_embed", inputs := {"query": text_rows(texts)}, self.resources.pipeline)
        return await only(self._send("rag_embed", inputs, priority))

    async def retrieve(
        self,
        route: Route,
        inputs: dict[str, Tensor],
        priority: int | None,
        queue_timeout_us: int | None = None,
    ) -> Messages:
        """Calls a route within the caller's collections and groups, and audits the documents that it returns.

        Every route that shows passages must use this.
        """
        questions = read_questions(route, inputs, self.resources.pipeline)
        scopes = [self.caller.choose(each.asked_collections, "collection") for each in questions]
        inputs = inputs | _scope_inputs(scopes, self.caller.groups)
        received: list[Outputs] = []
        async with contextlib.aclosing(self._send(route, inputs, priority, queue_timeout_us)) as messages:
            async for outputs in messages:
                received.append(outputs)
                for row, (question, collections) in enumerate(zip(questions, scopes, strict=True)):
                    self._audit(_text(received[-1:], row), collections)
                    if "details" in outputs and route != "rag_search":
                        reply = _text(received, row)
                        entry = answer_entry(self.request_id, self.caller, collections, question, reply)
                        self.resources.answers.note(entry)
                yield outputs

    def _send(
        self, route: str, inputs: dict[str, Tensor], priority: int | None, queue_timeout_us: int | None = None
    ) -> Messages:
        priority = self.caller.priority(priority)
        call = RouteCall(route, inputs, priority, self.request_id, self.traceparent, queue_timeout_us)
        return relay_async(self.resources.triton, call)

    def _audit(self, outputs: dict[str, str], collections: list[str]) -> None:
        """Writes an entry for each collection. A stream's details come last, so they get their own."""
        record = partial(self.resources.audit.record, self.caller, self.request_id, self.path)
        for collection in collections:
            for tool, read in steps_taken(outputs, collection):
                record(collection, read, step=tool)
            shown = documents_shown(outputs.get("sources"), outputs.get("details"), collection)
            if shown or "sources" in outputs:
                record(collection, shown)


async def only(messages: Messages) -> Outputs:
    """Returns the single reply of a call that does not stream."""
    async with contextlib.aclosing(messages):
        return await anext(messages)


def _scope_inputs(scopes: list[list[str]], groups: tuple[str, ...]) -> dict[str, Tensor]:
    return {
        "collection": text_rows([names[0] if len(names) == 1 else "" for names in scopes]),
        "collections": text_rows([json.dumps(names) if len(names) > 1 else "" for names in scopes]),
        "groups": text_rows([json.dumps(groups, ensure_ascii=False)] * len(scopes)),
    }


def _text(messages: list[Outputs], row: int) -> dict[str, str]:
    """Returns each output of one row, joined over the messages."""
    names = {name for outputs in messages for name in outputs}
    return {name: "".join(outputs[name][row] for outputs in messages if name in outputs) for name in names}

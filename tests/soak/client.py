"""The soak's kinds of request. Each takes any question, and checks that it got its own, right answer."""

import asyncio
import json

import numpy as np
import tritonclient.grpc.aio as grpc_client

from tests.harness import infer_body, parse_output
from tests.soak.questions import TEAMS, Plain

# These take any question. The slow ones are cut short while the answer is being written.
ANSWERING = {"ask": 18, "stream": 13, "grpc": 10, "chat": 8, "responses": 3, "responses_stream": 3}
SLOW = {"hurried": 3, "cancel": 3}
SLOW |= {f"drop_{route}": 1.2 for route in ("ask", "stream", "grpc", "chat", "responses_stream")}
MIX = ANSWERING | SLOW | {"text": 15, "search": 15, "invalid": 3, "wide": 0.25, "embed": 0.25}


class Refused(Exception):
    pass


class MixedUp(Refused):
    """Triton does this after it has given up on a paused step, and its direct callers must check for it."""


class Client:
    """One method for each kind of request. Each returns how it ended."""

    def __init__(self, server, http, grpc, report):
        self._url, self._http, self._grpc = f"http://127.0.0.1:{server.http_port}/v2/models", http, grpc
        self._gateway_url = f"http://127.0.0.1:{server.gateway_port}/v1"
        self._report = report

    async def request(self, kind, question, delay):
        if kind.startswith("drop_"):
            try:
                return await asyncio.wait_for(getattr(self, kind.removeprefix("drop_"))(question), delay)
            except TimeoutError:
                return "disconnected"
        return await getattr(self, kind)(question, *[delay] * (kind in SLOW))

    async def ask(self, question, **more):
        return self._check(question, await self._infer("rag_pipeline", question, question.inputs | more))

    async def invalid(self, question):
        return await self.ask(question, collection="nowhere")

    async def hurried(self, question, delay):
        return await self.ask(question, timeout_ms=1 + int(delay * 1000))

    async def cancel(self, question, delay):
        async def cancel_later():
            await asyncio.sleep(delay)
            await self._infer("rag_cancel", question, {"request_id": f"r{question.number}"})

        return (await asyncio.gather(self.ask(question), cancel_later()))[0]

    async def text(self, question):
        reply = await self._infer("llm_text", question, {"text_input": question.inputs["query"]})
        return self._check(question, reply | {"response": reply["text_output"]})

    async def wide(self, question):
        """Sends twice as many rows as there are slots."""
        rows = [Plain(question.number).inputs["query"] + f"-{row}" for row in range(32)]
        outputs = await self._infer_rows("llm_text", question, {"text_input": rows})
        ending = self._check(question, {"details": json.loads(outputs["details"][0])})
        assert outputs["text_output"] == [f"Answer r{question.number}-{row} is yours" for row in range(32)]
        return ending

    async def embed(self, question):
        reply, _ = await self._at_gateway("embeddings", {"input": [question.inputs["query"]] * 40})
        assert len(reply["data"]) == 40
        return "stop"

    async def search(self, question):
        # With no filter, the reranker has two candidates.
        inputs = (
            {"query": TEAMS[question.team], "max_passages": 1} if question.number % 2 else question.inputs
        )
        return self._check(question, await self._infer("rag_search", question, inputs))

    async def stream(self, question):
        reply, body = {"response": ""}, {"id": f"r{question.number}", **_encoded(question.inputs)}
        async with self._http.post(f"{self._url}/rag_stream/generate_stream", json=body) as response:
            async for message in _events(response):
                assert "details" not in reply
                message["response"] = reply["response"] + message.get("response", "")
                reply |= {name: parse_output(name, value) for name, value in message.items()}
        if "details" not in reply:
            raise Refused("the stream was cut short")
        return self._check(question, reply)

    async def grpc(self, question):
        inputs = [
            grpc_client.InferInput(
                name, [1, 1], "BOOL" if name == "explain" else "BYTES"
            ).set_data_from_numpy(np.array([[value]], dtype=bool if name == "explain" else object))
            for name, value in _encoded(question.inputs).items()
        ]
        try:
            result = await self._grpc.infer(
                "rag_pipeline", inputs, request_id=f"r{question.number}", priority=1 + question.number % 3
            )
        except grpc_client.InferenceServerException as error:
            raise Refused(str(error)) from None
        names = ("response", "sources", "details")
        return self._check(question, {n: parse_output(n, result.as_numpy(n).item().decode()) for n in names})

    async def chat(self, question):
        messages = [{"role": "user", "content": question.inputs["query"]}]
        body = _gateway_fields(question) | {"messages": messages, "seed": 2**64}
        reply, request_id = await self._at_gateway("chat/completions", body)
        return self._check(
            question, reply | {"response": reply["choices"][0]["message"]["content"]}, request_id
        )

    async def responses(self, question):
        body = _gateway_fields(question) | {"input": question.inputs["query"]}
        return self._check_response(question, *await self._at_gateway("responses", body))

    async def responses_stream(self, question):
        body = _gateway_fields(question) | {"input": question.inputs["query"], "stream": True}
        async with self._http.post(f"{self._gateway_url}/responses", json=body) as response:
            events = [event async for event in _events(response)]
        if not events or "details" not in (last := events[-1].get("response", {})):
            raise Refused("the stream was cut short")
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert "".join(event.get("delta", "") for event in events) == last["output"][0]["content"][0]["text"]
        return self._check_response(question, last, response.headers["X-Request-Id"])

    def _check_response(self, question, reply, request_id):
        [part] = reply["output"][0]["content"]
        assert all(
            each["file_id"] == reply["sources"][each["n"] - 1]["doc_id"] for each in part["annotations"]
        )
        return self._check(question, reply | {"response": part["text"]}, request_id)

    def _check(self, question, reply, gateway_id=None):
        details = reply["details"]
        if details["request_id"] != (gateway_id or f"r{question.number}"):
            assert not gateway_id, "the gateway passed on another request's reply"
            raise MixedUp(f"this is the reply to {details['request_id']}")
        try:
            self._report.seen[question.check(reply)] += 1
        except AssertionError as error:
            raise AssertionError(f"{error}: {question.inputs} got {reply}") from None
        if "sources" in reply and isinstance(question, Plain):
            self._report.releases.add(details["release"])
        return details["finish_reason"]

    async def _infer(self, model, question, inputs):
        outputs = await self._infer_rows(model, question, _encoded(inputs))
        return {name: parse_output(name, rows[0]) for name, rows in outputs.items()}

    async def _infer_rows(self, model, question, inputs):
        body = infer_body(f"r{question.number}", {"priority": 1 + question.number % 3}, **inputs)
        async with self._http.post(f"{self._url}/{model}/infer", json=body) as response:
            reply = _unless_error(await response.json(content_type=None))
        return {output["name"]: output["data"] for output in reply["outputs"]}

    async def _at_gateway(self, route, body):
        async with self._http.post(f"{self._gateway_url}/{route}", json=body) as response:
            return _unless_error(await response.json()), response.headers["X-Request-Id"]


def _encoded(inputs):
    return {
        name: json.dumps(each) if isinstance(each, dict | list) else each for name, each in inputs.items()
    }


def _gateway_fields(question):
    fields = {name: value for name, value in question.inputs.items() if name not in ("query", "collection")}
    return fields | {"model": question.inputs.get("collection", "default"), "append_sources": False}


async def _events(response):
    """An error before a stream has begun is plain JSON."""
    async for line in response.content:
        if (data := line.removeprefix(b"data: ")).startswith(b"{"):
            yield _unless_error(json.loads(data))


def _unless_error(reply):
    if error := reply.get("error"):
        raise Refused(error if isinstance(error, str) else error["message"])
    return reply


def classify(kind, message):
    """The name of a refusal that this kind of request may get, or None."""
    allowed = {
        "engine stopped": "engine_down",
        "engine is restarting": "engine_down",
        "maximum queue size": "full",
        "admission.search_size": "full",
    }
    allowed |= {
        "invalid": {"nowhere": "invalid"},
        "hurried": {"timeout_ms expired": "expired"},
        "cancel": {"was cancelled": "cancelled"},
    }.get(kind, {})
    return next((name for text, name in allowed.items() if text in message), None)

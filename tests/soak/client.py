"""The soak's kinds of request, each of which checks that it got its own answer."""

import asyncio
import json

import numpy as np
import tritonclient.grpc.aio as grpc_client

from tests.doubles.scripted_engine import script
from tests.harness import infer_body

TEAMS = {"identity": "ERR-4012", "network": "ERR-4029", "storage": "ERR-5007"}
MIX = {"ask": 20, "stream": 15, "grpc": 10, "chat": 10, "text": 15, "search": 15}
MIX |= {"invalid": 3, "hurried": 3, "cancel": 3, "wide": 0.25, "embed": 0.25}
MIX |= {"drop_infer": 1.5, "drop_stream": 1.5, "drop_grpc": 1.5, "drop_chat": 1.5}


class Refused(Exception):
    pass


class MixedUp(Refused):
    """Triton does this after it has given up on a paused step, and its direct callers must check for it."""


class Client:
    """One method for each kind of request. Each returns how it ended."""

    def __init__(self, server, http, grpc, report):
        self.url, self.http, self.grpc = f"http://127.0.0.1:{server.http_port}/v2/models", http, grpc
        self.gateway_url = f"http://127.0.0.1:{server.gateway_port}/v1"
        self.report = report

    async def infer(self, model, number, **inputs):
        return {name: rows[0] for name, rows in (await self.infer_rows(model, number, **inputs)).items()}

    async def infer_rows(self, model, number, **inputs):
        body = infer_body(f"r{number}", {"priority": 1 + number % 3}, **inputs)
        async with self.http.post(f"{self.url}/{model}/infer", json=body) as response:
            reply = await response.json(content_type=None)
        if "error" in reply:
            raise Refused(reply["error"])
        return {output["name"]: output["data"] for output in reply["outputs"]}

    def check(self, number, outputs, gateway_id=None):
        details = json.loads(outputs["details"])
        if details["request_id"] != (gateway_id or f"r{number}"):
            assert not gateway_id, "the gateway passed on another request's reply"
            raise MixedUp(f"this is the reply to {details['request_id']}")
        if "sources" in outputs:
            assert [source["doc_id"] for source in json.loads(outputs["sources"])] == [TEAMS[team(number)]]
            self.report.releases.add(details["release"])
        if (text := outputs.get("response", outputs.get("text_output"))) is not None:
            whole = details["finish_reason"] == "stop"
            assert text == answer(number) if whole else answer(number).startswith(text)
        return details["finish_reason"]

    async def ask(self, number, seconds=0.0, **inputs):
        return self.check(
            number, await self.infer("rag_pipeline", number, **question(number, seconds), **inputs)
        )

    async def text(self, number):
        return self.check(number, await self.infer("llm_text", number, text_input=question(number)["query"]))

    async def wide(self, number):
        """Sends twice as many rows as there are slots."""
        rows = [script(say=f"{answer(number)} in row {row}") for row in range(32)]
        outputs = await self.infer_rows("llm_text", number, text_input=rows)
        ending = self.check(number, {"details": outputs["details"][0]})
        assert outputs["text_output"] == [f"{answer(number)} in row {row}" for row in range(32)]
        return ending

    async def embed(self, number):
        reply, _ = await self.at_gateway("embeddings", {"input": [answer(number)] * 40})
        assert len(reply["data"]) == 40
        return "stop"

    async def at_gateway(self, route, body):
        async with self.http.post(f"{self.gateway_url}/{route}", json=body) as response:
            reply = await response.json()
        if "error" in reply:
            raise Refused(reply["error"]["message"])
        return reply, response.headers["X-Request-Id"]

    async def search(self, number):
        if number % 2:
            # No filter, so that the reranker has two candidates.
            outputs = await self.infer("rag_search", number, query=TEAMS[team(number)], max_passages=1)
        else:
            outputs = await self.infer("rag_search", number, **question(number))
        return self.check(number, outputs)

    async def stream(self, number, seconds=0.0):
        outputs, body = {"response": ""}, {"id": f"r{number}", **question(number, seconds)}
        async with self.http.post(f"{self.url}/rag_stream/generate_stream", json=body) as response:
            async for line in response.content:
                if line.strip():
                    message = json.loads(line.removeprefix(b"data: "))
                    if "error" in message:
                        raise Refused(message["error"])
                    assert "details" not in outputs
                    outputs |= message | {"response": outputs["response"] + message.get("response", "")}
        if "details" not in outputs:
            raise Refused("the stream was cut short")
        return self.check(number, outputs)

    async def over_grpc(self, number, seconds=0.0):
        inputs = [
            grpc_client.InferInput(name, [1, 1], "BYTES").set_data_from_numpy(
                np.array([[text]], dtype=object)
            )
            for name, text in question(number, seconds).items()
        ]
        try:
            result = await self.grpc.infer(
                "rag_pipeline", inputs, request_id=f"r{number}", priority=1 + number % 3
            )
        except grpc_client.InferenceServerException as error:
            raise Refused(str(error)) from None
        return self.check(
            number, {n: result.as_numpy(n).item().decode() for n in ("response", "sources", "details")}
        )

    async def chat(self, number, seconds=0.0):
        messages = [{"role": "user", "content": question(number, seconds)["query"]}]
        body = {"model": "default", "messages": messages, "filter": {"team": team(number)}, "seed": 2**64}
        reply, request_id = await self.at_gateway("chat/completions", body)
        outputs = {name: json.dumps(reply[name]) for name in ("sources", "details")}
        outputs["response"] = reply["choices"][0]["message"]["content"]
        return self.check(number, outputs, request_id)

    async def cancel(self, number, delay):
        async def cancel_later():
            await asyncio.sleep(delay)
            await self.infer("rag_cancel", number, request_id=f"r{number}")

        return (await asyncio.gather(self.ask(number, seconds=0.3), cancel_later()))[0]

    async def disconnect(self, request, delay):
        try:
            return await asyncio.wait_for(request, delay)
        except TimeoutError:
            return "disconnected"

    def request(self, kind, number, delay):
        return {
            "ask": lambda: self.ask(number),
            "stream": lambda: self.stream(number),
            "grpc": lambda: self.over_grpc(number),
            "chat": lambda: self.chat(number),
            "text": lambda: self.text(number),
            "wide": lambda: self.wide(number),
            "embed": lambda: self.embed(number),
            "search": lambda: self.search(number),
            "invalid": lambda: self.ask(number, collection="nowhere"),
            "hurried": lambda: self.ask(number, seconds=0.3, timeout_ms=1 + int(delay * 1000)),
            "cancel": lambda: self.cancel(number, delay),
            "drop_infer": lambda: self.disconnect(self.ask(number, seconds=0.3), delay),
            "drop_stream": lambda: self.disconnect(self.stream(number, seconds=0.3), delay),
            "drop_grpc": lambda: self.disconnect(self.over_grpc(number, seconds=0.3), delay),
            "drop_chat": lambda: self.disconnect(self.chat(number, seconds=0.3), delay),
        }[kind]()


def team(number):
    return list(TEAMS)[number % len(TEAMS)]


def answer(number):
    return f"Answer {number} is yours"


def question(number, seconds=0.0):
    timing = {"seconds": seconds} if seconds else {}
    return {
        "query": script("Error?", say=answer(number), **timing),
        "filter": json.dumps({"team": team(number)}),
    }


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

"""An OpenAI-compatible server on loopback that does what the last message's script says.

Beside `say` and `seconds`, a script may have:
errors: a [status, body] for each try that fails, in order. retry_after: their header.
odds: the probabilities of the first token's choices, for a request with `logprobs`.
deltas: what to send before the words. finish: the finish reason.
fault: `cut` (drops the connection), `end` (ends it cleanly), `stall`, `idle` (sends only keep-alives), or an
error chunk, after `after` words. counts: the prompt tokens to report for each word.
context: the most prompt tokens that it reads.
"""

import asyncio
import json
import math
import re
import threading

from aiohttp import web

KEY = "sk-test-0123456789abcdef"


class ScriptedLlmServer:
    def __init__(self):
        # The body of each request, and how many are still being answered.
        self.requests, self.open = [], 0
        self.down, self.models, self.models_status = False, [{"id": "m"}], 200
        # Given a request's body, returns the error with which to refuse it, if any.
        self.refuse = lambda body: None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def settings(self, **more):
        return {"engine": "openai", "base_url": self.url, "model": "m", "api_key_env": "TEST_LLM_KEY", **more}

    async def _listen(self):
        app = web.Application(middlewares=[self._guard])
        app.add_routes([web.get("/v1/models", self._models), web.post("/v1/chat/completions", self._chat)])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    @web.middleware
    async def _guard(self, request, handler):
        if (given := request.headers.get("Authorization")) != f"Bearer {KEY}":
            return web.json_response({"error": {"message": f"Incorrect key: {given}"}}, status=401)
        return web.Response(status=503) if self.down else await handler(request)

    async def _models(self, _):
        return web.json_response({"object": "list", "data": self.models}, status=self.models_status)

    async def _chat(self, request):
        body = await request.json()
        tries = self.requests.count(body)
        self.requests.append(body)
        if error := self.refuse(body):
            return web.json_response({"error": error}, status=400)
        found = re.search(r"<<(\{.*\})>>", body["messages"][-1]["content"])
        script = json.loads(found[1]) if found else {}
        for status, error in script.get("errors", [])[tries:][:1]:
            return web.json_response(
                error, status=status, headers={"Retry-After": script.get("retry_after", "0")}
            )
        self.open += 1
        try:
            return await self._stream(request, script)
        finally:
            self.open -= 1

    async def _stream(self, request, script):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(**chunk):
            await response.write(f"data: {json.dumps(chunk)}\r\n\r\n".encode())

        await response.write(b": a comment\n\n")
        for delta in [{"role": "assistant", "content": ""}, *script.get("deltas", [])]:
            await send(choices=[{"delta": delta, "finish_reason": None}])
        if "odds" in script and (await request.json()).get("logprobs"):
            top = [{"token": token, "logprob": math.log(odds)} for token, odds in script["odds"].items()]
            await send(choices=[{"delta": {}, "logprobs": {"content": [top[0] | {"top_logprobs": top}]}}])
        words = re.findall(r"\s*\S+", script.get("say", "OK."))
        for word in words[: script.get("after")]:
            await send(choices=[{"delta": {"content": word}}])
            await asyncio.sleep(script.get("seconds", 0) / len(words))
        match script.get("fault"):
            case None:
                await send(choices=[{"delta": {}, "finish_reason": script.get("finish", "stop")}])
                read = await self._prompt_tokens(request, script)
                await send(choices=[], usage={"prompt_tokens": read, "completion_tokens": 2 * len(words)})
                await response.write(b"data: [DONE]\n\n")
            case "cut":
                await asyncio.sleep(0.2)
                request.transport.abort()
            case "stall":
                await asyncio.sleep(3600)
            case "idle":
                while True:
                    await response.write(b": keep-alive\n\n")
                    await send(choices=[{"delta": {"content": ""}}])
                    await asyncio.sleep(0.05)
            case dict(error):
                await send(error=error)
        return response

    async def _prompt_tokens(self, request, script):
        words = sum(len(message["content"].split()) for message in (await request.json())["messages"])
        return min(int(words * script.get("counts", 2)), script.get("context", 10**9))

"""Sends a request through the retrieval steps again, as a call to `rag_step` on Triton's own HTTP port.

The request keeps its ticket and passes no gate, so it cannot wait for a slot that it holds itself. Those
steps check its deadline and cancellation as they did the first time. A BLS call would block one of the few
threads on which Triton also takes this step's replies.
"""

from functools import cached_property

import aiohttp
import msgspec
import numpy as np
from msgspec.structs import replace

from triton_rag.protocol.errors import triton_error, unreachable
from triton_rag.rag.model import Question
from triton_rag.rag.prepared import Prepared
from triton_rag.serving.request import Request, decode_request, encode_request
from triton_rag.serving.steps.batching import Item
from triton_rag.settings.server import ServerSettings


class FurtherSearches:
    def __init__(self, server: ServerSettings) -> None:
        self._address = server.address(server.http_port)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # Admission limits the number of calls, and each has its request's deadline.
        return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())

    async def prepare(self, request: Request, question: Question) -> Prepared:
        again = encode_request(replace(request, question=question, coverage_prompt=None, leads=None)).decode()
        tensor = {"name": "request", "shape": [1, 1], "datatype": "BYTES", "data": [again]}
        url, body = f"http://{self._address}/v2/models/rag_step/infer", {"id": request.id, "inputs": [tensor]}
        try:
            async with self._session.post(url, data=msgspec.json.encode(body)) as response:
                reply = msgspec.json.decode(await response.read())
        except (aiohttp.ClientError, msgspec.DecodeError) as error:
            raise unreachable(self._address, type(error).__name__) from None
        if "error" in reply:
            raise triton_error(reply["error"], response.status)
        outputs = {output["name"]: output["data"] for output in reply["outputs"]}
        prompted = decode_request(outputs.pop("prompted")[0])
        # A new release may have gone live meanwhile. All the passages are then from that one.
        request.retrieved.release = prompted.retrieved.release
        return prompted.prepared(
            Item(prompted, {name: np.array(data) for name, data in outputs.items()}).prompt
        )

    async def close(self) -> None:
        await self._session.close()

import asyncio

from triton_rag.client.relay import relay_async
from triton_rag.protocol.call import RouteCall


class SlowToCancel:
    def __init__(self):
        self.cancelling, self.may_cancel, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def receive(self, call):
        yield {"response": ["word"]}
        await self.cancelled.wait()

    async def cancel(self, call):
        self.cancelling.set()
        await self.may_cancel.wait()
        self.cancelled.set()
        return True


def test_a_caller_that_is_cancelled_while_it_leaves_still_cancels_its_call():
    async def leave():
        transport = SlowToCancel()
        messages = relay_async(transport, RouteCall("rag_stream", {}))
        await anext(messages)
        leaving = asyncio.create_task(messages.aclose())
        await transport.cancelling.wait()
        leaving.cancel()
        await asyncio.wait([leaving])
        transport.may_cancel.set()
        await asyncio.wait([asyncio.create_task(transport.cancelled.wait())], timeout=5)
        return leaving.cancelled(), transport.cancelled.is_set()

    assert asyncio.run(leave()) == (True, True)

import asyncio

from triton_rag.engines.client import EngineClient


async def generate_tokens(sockets, jobs):
    """Runs the jobs together on a connection of their own."""
    client = EngineClient(sockets)

    async def collect(job):
        return [token async for tokens in await client.submit(job) for token in tokens]

    try:
        return await asyncio.gather(*map(collect, jobs))
    finally:
        await client.close()

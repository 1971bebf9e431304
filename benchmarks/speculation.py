"""The pipeline's engine with and without n-gram speculation, on the prompts of a `bench` run.

Usage: python -m benchmarks.speculation PIPELINE PROMPTS_JSON

It needs real weights, and lets answers end by themselves. Forced text repeats, which flatters n-grams.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

from triton_rag.benchmark.load import Load
from triton_rag.benchmark.senders import EngineSender
from triton_rag.engines.client import EngineClient
from triton_rag.generation.offline import running_engine
from triton_rag.settings.pipeline import load_pipeline

MAX_TOKENS, ALONE_REQUESTS = 64, 60


async def measure(socket: Path, prompts: list[list[int]], slots: int) -> None:
    client = EngineClient([socket])
    sender = EngineSender(client, MAX_TOKENS)
    await Load(sender, prompts[-slots:]).at_concurrency(slots)
    for clients, asked in ((1, prompts[:ALONE_REQUESTS]), (slots, prompts)):
        figures = (await Load(sender, asked).at_concurrency(clients)).figures()
        shown = {key: figures[key] for key in ("errors", "requests_per_s", "tokens_per_s", "latency_ms")}
        print(f"  {clients} at once: {json.dumps(shown)}")
    await client.close()


def main(pipeline: str, prompts: list[list[int]]) -> None:
    plain = {"prefix_caching": False, "ignore_end_tokens": False, "speculation": None}
    for name, changes in {"Plain": plain, "N-gram": plain | {"speculation": {"method": "ngram"}}}.items():
        settings = load_pipeline(pipeline, {"llm": changes}).llm
        if settings.random_weights:
            sys.exit("speculation can be judged only on real weights; name another pipeline")
        print(name)
        with running_engine(settings) as engine:
            asyncio.run(measure(engine.socket, prompts, settings.slots))
            time.sleep(1)  # For the engine's next report.
            if engine.status and (drafted := engine.status.stats["draft_tokens"]):
                print(f"  Kept {engine.status.stats['accepted_draft_tokens']} of {drafted} drafted tokens")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()))

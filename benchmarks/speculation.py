"""Times real answers with and without n-gram speculation, from one client and from many.

Usage: python -m benchmarks.speculation PIPELINE PROMPTS_JSON, with the prompts of a `bench` run.

Answers end by themselves, since forced or random text repeats, which flatters n-grams.
"""

import asyncio
import json
import sys
from pathlib import Path

from triton_rag.engines.client import EngineClient
from triton_rag.evaluation.offline import running_engine
from triton_rag.evaluation.speed.load import Load
from triton_rag.evaluation.speed.senders import EngineSender
from triton_rag.settings.pipeline import load_pipeline

MAX_TOKENS, PROMPTS_A_CLIENT, LEAST_PROMPTS = 256, 8, 42


async def measure(name: str, socket: Path, prompts: list[list[int]], slots: int) -> None:
    engine = EngineClient([socket])
    sender = EngineSender(engine, MAX_TOKENS)
    await Load(sender, prompts[:slots]).at_concurrency(slots)
    for clients in sorted({1, min(16, slots), slots}):
        asked = prompts[: max(LEAST_PROMPTS, PROMPTS_A_CLIENT * clients)]
        figures = (await Load(sender, asked).at_concurrency(clients)).figures()
        shown = {key: figures[key] for key in ("errors", "requests_per_s", "tokens_per_s", "latency_ms")}
        print(f"{name}, {clients} clients: {json.dumps(shown)}", flush=True)
    await engine.close()


def main(pipeline: str, prompts: list[list[int]]) -> None:
    for name, speculation in (("Plain", None), ("N-grams", {"method": "ngram"})):
        changes = {"ignore_end_tokens": False, "prefix_caching": False, "speculation": speculation}
        settings = load_pipeline(pipeline, {"llm": changes}).llm
        if settings.random_weights:
            sys.exit("speculation can be judged only on real weights; name another pipeline")
        with running_engine(settings) as engine:
            asyncio.run(measure(name, engine.socket, prompts, settings.slots))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()))

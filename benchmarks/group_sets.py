"""Search through the gateway when every request has groups of its own, against one set for all.

Usage: python -m benchmarks.group_sets DATASET FOLDER [PASSAGES] [--requests N] [--rounds N]

The collection is that of `served_search`, and is built in FOLDER unless it is there. A tenth of its documents
are open, and each of the rest has one or two of 1,000 groups. A portal's key names 20 groups a request.
The reranker is off, since its cost would hide that of the permissions.
"""

import argparse
import asyncio
import os
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import aiohttp

from benchmarks.served_search import build
from tests.harness import Deployment, scripted_llm
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.speed.load import Load, Result
from triton_rag.evaluation.speed.workload import Questions
from triton_rag.gateway.auth.keys import create_key, key_file

GROUPS = [f"group-{number}" for number in range(1000)]
GROUPS_OF_A_USER, CLIENTS, LEAST_SHARE = 20, 16, 0.7


def label(chance: random.Random) -> dict[str, list[str]]:
    return {} if chance.random() < 0.1 else {"groups": chance.sample(GROUPS, chance.choice([1, 2]))}


async def rate(
    session: aiohttp.ClientSession, questions: list[str], groups: Callable[[], list[str]]
) -> float:
    async def search(question: str, due: float) -> Result:
        async with session.post("/v1/search", json={"query": question, "groups": groups()}) as response:
            assert (await response.json()).get("sources"), await response.text()
        return Result(time.monotonic() - due)

    began = time.monotonic()
    await Load(search, questions).at_concurrency(CLIENTS)
    return len(questions) / (time.monotonic() - began)


async def measure(url: str, key: str, questions: list[str], rounds: int) -> None:
    chance, shares = random.Random(1), []
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {key}"}) as session:
        await rate(session, questions, lambda: GROUPS[:GROUPS_OF_A_USER])
        for _ in range(rounds):
            one = await rate(session, questions, lambda: GROUPS[:GROUPS_OF_A_USER])
            many = await rate(session, questions, lambda: chance.sample(GROUPS, GROUPS_OF_A_USER))
            shares.append(many / one)
            print(f"One set: {one:.1f} a second. A new set each time: {many:.1f}", flush=True)
    share = statistics.median(shares)
    print(f"{rounds * len(questions)} sets keep {share:.0%} of the rate; the target is {LEAST_SHARE:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("passages", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=600, help="of each kind, in a round")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folder, chance = arguments.folder, random.Random(0)
    os.environ["TRITON_RAG_HOME"] = str(folder / "home")
    if not folder.exists():
        build("cpu", arguments.dataset, folder, arguments.passages, lambda: label(chance), "ivf")
    key_file().unlink(missing_ok=True)
    key, _ = create_key("portal", groups=tuple(GROUPS))
    examples = Questions([load_dataset(arguments.dataset)], seed=0).take(arguments.requests)
    with Deployment(folder, {"reranker": {"enabled": False}, "llm": scripted_llm(folder)}) as server:
        url = f"http://127.0.0.1:{server.start().gateway_port}"
        asyncio.run(measure(url, key, [example.text for example in examples], arguments.rounds))


if __name__ == "__main__":
    main()

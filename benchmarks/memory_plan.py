"""Compares the memory plan with what a real server takes. Usage: memory_plan.py PIPELINE

It needs the pipeline's GPUs to itself, and an index in $TRITON_RAG_HOME.
"""

import argparse
import json
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pynvml

from triton_rag.engines.supervisor import connect, engine_sockets
from triton_rag.gpus import GIB, visible_gpus
from triton_rag.launch.planning.plan import plan_memory
from triton_rag.launch.server import Server
from triton_rag.settings.pipeline import load_pipeline

TOPICS = ["backups", "deployments", "the on-call rota", "cell growth", "the French Revolution", "error codes"]
# A word in a process's command line, and what the plan calls it.
PROCESSES = {
    "query_encoder": "encoder",
    "retriever": "FAISS",
    "reranker": "reranker",
    "bin/tritonserver": "Triton",
}


def post(pipeline, number):
    """Questions load retrieval. Plain prompts load the engine even where the documents hold no answer."""
    question = f"What do the documents say about {TOPICS[number % len(TOPICS)]}, case {number}?"
    route, body = ("rag_pipeline", {"query": question})
    if number % 2:
        route, body = "llm_text", {"text_input": f"{number}. " + question * 40}
    url = f"http://{pipeline.server.address(pipeline.server.http_port)}/v2/models/{route}/generate"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, json.dumps(body | {"max_tokens": 64}).encode(), timeout=300):
            return "answered"
    except urllib.error.HTTPError as error:
        return error.read().decode()[:200]


def taken_bytes():
    return [card.total_bytes - card.free_bytes for card in visible_gpus()]


def peak_under_load(pipeline, requests):
    peak = taken_bytes()
    with ThreadPoolExecutor(min(pipeline.llm.slots, 128)) as pool:
        futures = [pool.submit(post, pipeline, number) for number in range(requests)]
        while wait(futures, timeout=0.1).not_done:
            peak = list(map(max, peak, taken_bytes()))
    return list(map(max, peak, taken_bytes())), Counter(future.result() for future in futures)


def engine_stats(server):
    with connect(engine_sockets(server.runtime.folder, server.pipeline.llm)[0], 10) as engine:
        return json.loads(engine.makefile("rb").readline())["status"]["stats"]


def print_processes():
    """In a container, NVML may list no processes, or the host's ids for them."""
    try:
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            for found in pynvml.nvmlDeviceGetComputeRunningProcesses(
                pynvml.nvmlDeviceGetHandleByIndex(index)
            ):
                line = " ".join(psutil.Process(found.pid).cmdline()) if psutil.pid_exists(found.pid) else ""
                name = next((ours for word, ours in PROCESSES.items() if word in line), line[:40])
                print(
                    f"  card {index}, process {found.pid} {name}: {(found.usedGpuMemory or 0) / GIB:.2f} GiB"
                )
    except (pynvml.NVMLError, psutil.Error) as error:
        print(f"  no figures for single processes: {error}")


def compare(name, planned, measured):
    print(f"  {name:<34}{planned:14,.2f}{measured:14,.2f}{100 * (planned - measured) / measured:+9.1f}%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline")
    parser.add_argument("--requests", type=int, default=1024)
    arguments = parser.parse_args()
    pipeline = load_pipeline(arguments.pipeline)
    server = Server(pipeline)
    plans, before = plan_memory(server.pipeline, visible_gpus()), taken_bytes()
    with server:
        while not server.is_ready():
            time.sleep(0.2)
        idle = taken_bytes()
        peak, outcomes = peak_under_load(pipeline, arguments.requests)
        stats = engine_stats(server)
        print(f"Requests: {dict(outcomes)}\nEngine: {stats}")
        print_processes()
    for plan in plans:
        serving = sum(use.bytes for use in plan.uses if not use.reserve) - before[plan.gpu]
        print(f"\n{plan.describe()}\n\n  {'':<34}{'planned':>14}{'measured':>14}{'error':>10}")
        for name, taken in (("GiB when ready", idle), ("GiB at the peak of the load", peak)):
            compare(name, serving / GIB, max(1, taken[plan.gpu] - before[plan.gpu]) / GIB)
        if plan.kv_cache_tokens and stats["kv_cache_tokens"]:
            compare("KV cache tokens", plan.kv_cache_tokens, stats["kv_cache_tokens"])
            # The share fixes most of the total, so this is the harder test of the plan.
            cache = sum(use.bytes for use in plan.uses if "KV cache" in use.name)
            real_cache = cache * stats["kv_cache_tokens"] / plan.kv_cache_tokens
            rest = peak[plan.gpu] - before[plan.gpu] - real_cache
            compare("GiB at the peak, less the cache", (serving - cache) / GIB, rest / GIB)


if __name__ == "__main__":
    main()

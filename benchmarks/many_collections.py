"""Serves many small collections under a soft limit of 1,024 open files, and searches each of them.

Usage: python -m benchmarks.many_collections FOLDER [--collections N]

Each collection has one uploaded document, and FOLDER keeps them for later runs. The engine is scripted, and
the reranker is off, so that a search shows what the other collections cost it.
"""

import argparse
import resource
import time
from contextlib import closing
from pathlib import Path

from benchmarks.index_writes import report
from tests.harness import Deployment, scripted_llm
from triton_rag import Client
from triton_rag.ingest.uploads.model import Upload
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.listing import live_collections

_OPEN_FILES = 1024
_IDLE_SECONDS = 5
_LEAST_SEARCHES = 200


def fill(home: Path, names: list[str]) -> None:
    with closing(DocumentService(Pipeline(), home)) as documents, documents.staging() as folder:
        for name in sorted(set(names) - set(live_collections(home))):
            (file := folder / "body").write_text(f"The door code of {name} is kept at the front desk.")
            documents.put(name, [Upload(f"{name}.txt", file)], groups=())


def measure(server: Deployment, names: list[str]) -> None:
    [retriever] = server.processes("/retriever/")
    idle = retriever.cpu_percent(_IDLE_SECONDS)
    print(
        f"The retriever has {retriever.num_fds()} open files, {retriever.num_threads()} threads and "
        f"{retriever.memory_info().rss >> 20} MB, and uses {idle:.0f}% of a core at rest"
    )
    seconds = []
    with Client(f"127.0.0.1:{server.gateway_port}") as client:
        for name in names * max(1, _LEAST_SEARCHES // len(names)):
            started = time.perf_counter()
            [source] = client.search("Where is the door code?", collection=name).sources
            seconds.append(time.perf_counter() - started)
            if source.doc_id != f"{name}.txt":
                raise SystemExit(f"{name} answered with {source.doc_id}")
    report("Search", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--collections", type=int, default=1000)
    arguments = parser.parse_args()
    folder = arguments.folder / str(arguments.collections)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    fill(folder / "home", names := [f"tenant{number}" for number in range(arguments.collections)])
    settings = {"llm": scripted_llm(folder), "reranker": {"enabled": False}}
    with Deployment(folder, settings) as server:
        started = time.perf_counter()
        server.start()
        print(f"Ready in {time.perf_counter() - started:.0f} s")
        measure(server, names)


if __name__ == "__main__":
    main()

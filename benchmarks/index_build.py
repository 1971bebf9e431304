"""Times `triton-rag index` on generated documents, from the start of its process to the end.

python benchmarks/index_build.py drive --count 40000 --words 20
python benchmarks/index_build.py change --count 40000 --words 10
python benchmarks/index_build.py scaling --count 20000 --words 20
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from index_corpus import TEAMS, sentences, write_mixed_files, write_records

from triton_rag.documents.scan import scan
from triton_rag.models.encoder import Encoder, load_encoder
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.types import searchable_text

_PIPELINE = load_pipeline("cpu")
_BARE_SECONDS = 8
_SEARCH_GAP_SECONDS = 0.02


def index(documents: Path, home: Path) -> dict[str, Any]:
    """The command's summary, with its wall and CPU time, and the peak memory of its largest process."""
    command = [sys.executable, "-m", "triton_rag", "index", str(documents), "--json"]
    started = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TRITON_RAG_HOME": str(home)}
    )
    assert process.stdout
    summary = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    assert not summary["skipped"], summary["skipped"][:5]
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return summary | {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_mb": usage.ru_maxrss / 1024}


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def report_build(summary: dict[str, Any], home: Path) -> None:
    print(
        f"Full build of {summary['passages']} passages: {summary['seconds']:.1f} s, "
        f"{summary['cpu_seconds']:.1f} s of CPU, "
        f"{summary['peak_mb']:.0f} MB of memory, {megabytes(home):.0f} MB on disk"
    )


def report_rate(summary: dict[str, Any], home: Path, encoder: Encoder) -> None:
    """Against the encoder alone, on a sample of the same passages."""
    release = Catalog(_PIPELINE.index, encoder.identity, None, home=home).get(None)
    chance, embedded = random.Random(0), 0
    encoder.encode_passages(["warm up"])
    started, cpu_started = time.perf_counter(), time.process_time()
    while (seconds := time.perf_counter() - started) < _BARE_SECONDS:
        passages = release.passages(chance.choices(range(release.manifest.passages), k=512))
        texts = [searchable_text(passage.title, passage.heading, passage.text) for passage in passages]
        embedded += len(encoder.encode_passages(texts))
    # CPU time stays comparable when other programs share the cores.
    for clock, spent in (("seconds", seconds), ("cpu_seconds", time.process_time() - cpu_started)):
        ours, bare = summary["passages_embedded"] / summary[clock], embedded / spent
        print(
            f"Rate by {clock}: {ours:.0f} passages/s, against {bare:.0f} for the encoder: {ours / bare:.0%}"
        )


def search_once(catalog: Catalog, encoder: Encoder, chance: random.Random) -> float:
    """Milliseconds for a filtered search by vector and by word. Encoding the question is not counted."""
    question = sentences(chance, 10)
    vector = encoder.encode_queries([question])
    time.sleep(_SEARCH_GAP_SECONDS)
    started = time.perf_counter()
    release = catalog.get(None)
    allowed = release.allowed_rows({"team": chance.sample(range(TEAMS), 5)}, ())
    hits = release.search_vectors(vector, 50, allowed)[0] + release.search_keywords(question, 50, allowed)
    assert len(release.passages(hit.row for hit in hits[:20])) == 20
    return (time.perf_counter() - started) * 1000


def rebuild_while_searching(documents: Path, home: Path, encoder: Encoder, words: int) -> None:
    chance = random.Random(1)
    for file in sorted(documents.rglob("*.txt"))[::10]:
        file.write_text(sentences(chance, words))
    with closing(Catalog(_PIPELINE.index, encoder.identity, None, home=home)) as catalog:
        catalog.watch()
        idle, busy = [search_once(catalog, encoder, chance) for _ in range(150)], []
        with ThreadPoolExecutor(1) as pool:
            rebuild = pool.submit(index, documents, home)
            while not rebuild.done() or catalog.get(None).id != rebuild.result()["release"]:
                busy.append(search_once(catalog, encoder, chance))
    print(f"Rebuild with {rebuild.result()['changed']} changed files: {rebuild.result()['seconds']:.1f} s")
    for name, times in (("at rest", idle), ("during the rebuild and swap", busy)):
        p50, p95 = np.percentile(times, [50, 95])
        print(f"Filtered search {name}: p50 {p50:.1f} ms, p95 {p95:.1f} ms ({len(times)} searches)")


def report_small_changes(documents: Path, home: Path) -> None:
    started = time.perf_counter()
    files = scan([documents], _PIPELINE.documents).files
    print(f"The scan alone, within a process: {time.perf_counter() - started:.1f} s")
    runs = {"No change": [index(documents, home) for _ in range(3)], "One file changed": []}
    for number, file in enumerate([file for file in files if file.id.endswith(".txt")][:3]):
        file.path.write_text(f"This is change number {number}.")
        runs["One file changed"].append(index(documents, home))
    for name, summaries in runs.items():
        seconds, cpu = (
            np.median([each[clock] for each in summaries]) for clock in ("seconds", "cpu_seconds")
        )
        print(f"{name}, median of 3: {seconds:.1f} s, {cpu:.1f} s of CPU")


def change(scratch: Path, count: int, words: int) -> None:
    """The files share 100 texts, so the first build has little to embed."""
    documents, home, chance = scratch / "documents", scratch / "home", random.Random(0)
    texts = [sentences(chance, words) for _ in range(100)]
    for number in range(count):
        (folder := documents / f"team{number % TEAMS}" / str(number // 100)).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"note{number % 100}.txt").write_text(texts[number % 100])
    report_build(index(documents, home), home)
    report_small_changes(documents, home)


def drive(scratch: Path, count: int, words: int) -> None:
    documents, home = scratch / "documents", scratch / "home"
    write_mixed_files(documents, count, words)
    report_build(summary := index(documents, home), home)
    report_rate(summary, home, encoder := load_encoder(_PIPELINE.encoder))
    report_small_changes(documents, home)
    rebuild_while_searching(documents, home, encoder, words)


def scaling(scratch: Path, count: int, words: int) -> None:
    for size in (count // 10, count):
        documents, home = scratch / f"documents{size}", scratch / f"home{size}"
        write_records(documents, size, words)
        report_build(summary := index(documents, home), home)
    report_rate(summary, home, load_encoder(_PIPELINE.encoder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["drive", "change", "scaling"])
    parser.add_argument("--count", type=int, default=40_000, help="files, or records for `scaling`")
    parser.add_argument("--words", type=int, default=20, help="in each document")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"drive": drive, "change": change, "scaling": scaling}[arguments.benchmark](
            Path(scratch), arguments.count, arguments.words
        )


if __name__ == "__main__":
    main()

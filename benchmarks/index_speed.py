"""Times all of `triton-rag index`, from the start of its process to the end, against a baseline.

python benchmarks/index_speed.py records markdown pdfs --data QUESTION_SETS --pdfs FOLDER --pipeline gpu-vllm
python benchmarks/index_speed.py checkout --data QUESTION_SETS --checkout OTHER_CHECKOUT

records, markdown: against sentence-transformers in fp16, which only embeds the same passages
pdfs: on all cores, against one
checkout: against another checkout, on the same cores
"""

import argparse
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from triton_rag.settings.pipeline import load_pipeline
from triton_rag.types import searchable_text

_SETS = ["clapnq", "covid-qa", "hotpotqa", "mtrag", "musique", "scifact", "squad-v1.1-dev"]
_WORDS, _SECTIONS = 110, 10
# Neither loading the model nor warming it up is timed, and the best batch size counts.
_BASELINE = """
import json, sys, time
from sentence_transformers import SentenceTransformer
model, texts, rates = SentenceTransformer(sys.argv[1]), json.load(sys.stdin), {}
model = model.half() if model.device.type == "cuda" else model
model.encode(texts[:1024], batch_size=256)
for size in map(int, sys.argv[2:]):
    started = time.perf_counter()
    model.encode(texts, batch_size=size)
    rates[size] = round(len(texts) / (time.perf_counter() - started))
print(json.dumps(rates))
"""


def paragraphs(data: Path) -> Iterator[tuple[str, str]]:
    """Yields titles and texts without end. Each text is two runs of real sentences, and none comes twice."""
    records = [json.loads(line) for name in _SETS for line in (data / name / "corpus.jsonl").open()]
    sentences = [
        (record.get("title", ""), " ".join(words), len(words))
        for record in records
        for words in map(str.split, re.split(r"(?<=[.?!])\s+(?=[A-Z])", record["text"]))
        if 3 < len(words) < 60 and words[0].isalpha()
    ]
    chance, seen = random.Random(0), set()
    while True:
        wanted, parts, words = chance.uniform(0.5, 1.3) * _WORDS, [], 0
        for share in (0.5, 1):
            number = chance.randrange(len(sentences) - _WORDS)
            while words < wanted * share:
                title, sentence, length = sentences[number := number + 1]
                parts.append(sentence)
                words += length
        if (key := hash(text := " ".join(parts))) not in seen:
            seen.add(key)
            yield " ".join(title.split()[:8]), text


def write_records(folder: Path, data: Path, count: int) -> Path:
    folder.mkdir()
    with (folder / "records.jsonl").open("w") as stream:
        for number, (title, text) in zip(range(count), paragraphs(data), strict=False):
            print(json.dumps({"_id": str(number), "title": title, "text": text}), file=stream)
    return folder


def write_markdown(folder: Path, data: Path, count: int) -> Path:
    texts = paragraphs(data)
    for number in range(count):
        sections = [next(texts) for _ in range(_SECTIONS)]
        body = "".join(f"\n## {n}. {title}\n\n{text}\n" for n, (title, text) in enumerate(sections, 1))
        (below := folder / f"part{number // 100}").mkdir(parents=True, exist_ok=True)
        (below / f"page{number}.md").write_text(f"# Page {number}\n{body}")
    return folder


def copy_pdfs(folder: Path, pdfs: Path, copies: int) -> Path:
    for number in range(copies):
        shutil.copytree(pdfs, folder / str(number), copy_function=shutil.copyfile).chmod(0o755)
    return folder


def index(documents: Path, pipeline: str, *before: str) -> dict[str, Any]:
    """Builds in a new home. Returns the summary, with the times and the largest process's peak memory."""
    home = Path(tempfile.mkdtemp(dir=documents.parent))
    command = [*before, sys.executable, "-m", "triton_rag", "index", str(documents), "--pipeline", pipeline]
    started = time.perf_counter()
    process = subprocess.Popen(
        [*command, "--json"], stdout=subprocess.PIPE, env=os.environ | {"TRITON_RAG_HOME": str(home)}
    )
    assert process.stdout
    summary = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    assert not summary["skipped"], summary["skipped"][:5]
    print(
        f"{documents.name} {' '.join(before)}: {summary['passages']:,} passages, "
        f"{summary['passages_embedded']:,} embedded, in {seconds:.1f} s: "
        f"{summary['passages'] / seconds:,.0f} a second; {cpu:.1f} s of CPU, {usage.ru_maxrss >> 10} MB",
        flush=True,
    )
    return summary | {"seconds": seconds, "cpu_seconds": cpu, "home": home}


def against_baseline(documents: Path, arguments: argparse.Namespace) -> None:
    ours = index(documents, arguments.pipeline)
    [store] = ours["home"].rglob("passages.sqlite")
    rows = random.Random(0).sample(range(ours["passages"]), min(arguments.sample, ours["passages"]))
    found = sqlite3.connect(store).execute(
        "SELECT title, heading, text FROM json_each(?) j "
        "CROSS JOIN passages ON row = j.value CROSS JOIN documents ON number = document",
        [json.dumps(rows)],
    )
    model = arguments.baseline_model or load_pipeline(arguments.pipeline).encoder.model
    output = subprocess.check_output(
        [arguments.baseline_python, "-I", "-c", _BASELINE, model, *arguments.batch_sizes],
        input=json.dumps([searchable_text(*row) for row in found]).encode(),
    )
    rates = json.loads(output.splitlines()[-1])
    ratio = ours["passages"] / ours["seconds"] / max(rates.values())
    print(
        f"{documents.name}: {ratio:.2f} times the baseline, whose rates by batch size are {rates}", flush=True
    )
    shutil.rmtree(ours["home"])


def seconds_on_one_core(folder: Path, arguments: argparse.Namespace) -> float:
    """Times one copy of the PDFs and two, and counts the difference for each further copy."""
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    few = (copy_pdfs(folder.with_name(f"pdfs{copies}"), arguments.pdfs, copies) for copies in (1, 2))
    one, two = (index(each, arguments.pipeline, *pinned)["seconds"] for each in few)
    return float(one + (two - one) * (arguments.copies - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="+", choices=["records", "markdown", "pdfs", "checkout"])
    parser.add_argument("--data", type=Path, help="a folder of question sets, each with a corpus.jsonl")
    parser.add_argument("--pipeline", default="cpu")
    parser.add_argument("--records", type=int, default=500_000)
    parser.add_argument("--files", type=int, default=5000, help="of Markdown, each with ten sections")
    parser.add_argument(
        "--sample", type=int, default=500_000, help="the most passages that the baseline gets"
    )
    parser.add_argument("--batch-sizes", nargs="+", default=["128", "512"], help="the baseline's")
    parser.add_argument("--baseline-python", default=sys.executable)
    parser.add_argument(
        "--baseline-model", help="a folder with the pipeline's encoder, on an offline machine"
    )
    parser.add_argument("--pdfs", type=Path)
    parser.add_argument("--copies", type=int, default=10, help="of the folder of PDFs")
    parser.add_argument("--checkout", type=Path)
    parser.add_argument("--checkout-records", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for row in arguments.rows:
            folder = Path(scratch, row)
            if row == "records":
                against_baseline(write_records(folder, arguments.data, arguments.records), arguments)
            elif row == "markdown":
                against_baseline(write_markdown(folder, arguments.data, arguments.files), arguments)
            elif row == "pdfs":
                ours = index(copy_pdfs(folder, arguments.pdfs, arguments.copies), arguments.pipeline)
                print(f"pdfs: {seconds_on_one_core(folder, arguments) / ours['seconds']:.1f} times one core")
            else:
                ours = index(write_records(folder, arguments.data, arguments.checkout_records), "cpu")
                theirs = index(folder, "cpu", "env", f"PYTHONPATH={arguments.checkout / 'src'}")
                wall, cpu = (theirs[clock] / ours[clock] for clock in ("seconds", "cpu_seconds"))
                print(f"checkout: {wall:.2f} times as fast, and {cpu:.2f} by CPU time")


if __name__ == "__main__":
    main()

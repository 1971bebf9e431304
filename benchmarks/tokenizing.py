"""The reranker's tokenizer, with and without its word cache, on passages that it has not seen before.

Usage: python -m benchmarks.tokenizing DATASET
"""

import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from triton_rag.models.encoder import plain_tokenizer
from triton_rag.models.pairs import PairTokenizer
from triton_rag.models.reranker import reranker_export
from triton_rag.settings.retrieval import RerankerSettings

PASSAGE_WORDS, CANDIDATES, SHOWN = 130, 20, 20
Pairs = list[tuple[str, str]]


def milliseconds(encode: Callable[[Pairs], object], pairs: Pairs) -> float:
    began = time.perf_counter()
    encode(pairs)
    return 1000 * (time.perf_counter() - began)


def main(dataset: Path) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = [json.loads(line)["text"] for line in (dataset / "corpus.jsonl").read_bytes().splitlines()]
    random.Random(0).shuffle(texts)
    words = " ".join(texts).split()
    pairs = [
        ("What is it?", " ".join(words[i : i + PASSAGE_WORDS])) for i in range(0, len(words), PASSAGE_WORDS)
    ]
    requests = [pairs[i : i + CANDIDATES] for i in range(0, len(pairs), CANDIDATES)]
    folder = reranker_export(RerankerSettings()).ensure()
    encoders = {
        "Whole texts": plain_tokenizer(folder).encode_batch_fast,
        "By word": PairTokenizer(folder, 512).encode,
    }
    times = [[milliseconds(encode, request) for encode in encoders.values()] for request in requests]
    for name, own in zip(encoders, zip(*times, strict=True), strict=True):
        print(f"{name}: {median(own[:SHOWN]):.1f} ms at first, {median(own[-SHOWN:]):.1f} after {len(own)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

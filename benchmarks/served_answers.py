"""Asks a running server seeded questions on /infer, and counts the answers that contain the gold one.

Usage: python -m benchmarks.served_answers DATASET [URL]. Index the dataset's corpus.jsonl first.
"""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import contains_answer
from triton_rag.evaluation.model import Example

QUESTIONS, MAX_TOKENS = 50, 48


def main(dataset: str, url: str = "http://127.0.0.1:8000") -> None:
    def is_answered(example: Example) -> bool:
        inputs = [
            {"name": "query", "shape": [1, 1], "datatype": "BYTES", "data": [example.text]},
            {"name": "max_tokens", "shape": [1, 1], "datatype": "INT32", "data": [MAX_TOKENS]},
        ]
        body = json.dumps({"inputs": inputs}).encode()
        with urllib.request.urlopen(f"{url}/v2/models/rag_pipeline/infer", body) as reply:
            outputs = {output["name"]: output["data"][0] for output in json.load(reply)["outputs"]}
        return contains_answer(outputs["response"], example.answers)

    with ThreadPoolExecutor(4) as pool:
        right = sum(pool.map(is_answered, load_dataset(Path(dataset)).sample(QUESTIONS, seed=0)))
    print(f"{right} of {QUESTIONS} answers of at most {MAX_TOKENS} tokens contain the gold one")


if __name__ == "__main__":
    main(*sys.argv[1:])

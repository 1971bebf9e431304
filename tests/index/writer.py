"""Writes until it is killed, and prints each write before and after it. Usage: writer.py SEED"""

import json
import random
import sys

from tests.index.conftest import Uploader
from triton_rag.settings.pipeline import Pipeline

NAMES = [f"file{number}.jsonl" for number in range(6)]


def records(name, version):
    """Every version of a file has three records, so that half of a write would show."""
    return {f"{name}/{part}": f"Part {part} of version {version}." for part in "abc"} if version else {}


def main():
    chance, uploader = random.Random(sys.argv[1]), Uploader(Pipeline())
    while True:
        name, version = chance.choice(NAMES), chance.randrange(1, 10**9)
        if f"{name}/a" in uploader.ids() and chance.random() < 0.3:
            version = None
        print(json.dumps(["begun", name, version]), flush=True)
        if version:
            uploader.put_records(name, records(name, version))
        else:
            uploader.delete("default", name, ())
        print(json.dumps(["acknowledged", name, version]), flush=True)


if __name__ == "__main__":
    main()

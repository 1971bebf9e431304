"""The files that the release wrote, and the deployment that both the release and today's code run on them."""

import json
import tarfile
from pathlib import Path

from tests.harness import SMALL_LLM, Deployment
from triton_rag.settings.pipeline import merge_tables

STORED = Path(__file__).with_name("stored.tar.xz")
VERSION_2 = Path(__file__).with_name("version_2.tar.xz")
INTERFACE = Path(__file__).with_name("interface.json")
# Indexes and rendered repositories record absolute paths. This one holds wherever the files are unpacked.
WORKING_FOLDER = "/proc/self/cwd"
SHARED_STORE = {"index": {"shared": f"{WORKING_FOLDER}/store"}}
BACKUPS = "How long are nightly backups kept?"

_SETTINGS = {
    "llm": {
        "engine": "tests.compatibility.own_adapter:OwnEngine",
        "model": SMALL_LLM,
        # The adapter needs only the model's tokenizer.
        "random_weights": True,
        "slots": 1,
        "options": {"wait_while_exists": f"{WORKING_FOLDER}/engine-must-wait"},
    },
    "prompt": {"template": f"{WORKING_FOLDER}/own-prompt.toml"},
    "admission": {"queue_size": 1, "search_size": 2},
    "reranker": {"candidates": 3},
    "context": {"refuse": False},
    "gateway": {"audit_log": f"{WORKING_FOLDER}/audit.jsonl"},
}


def deployment(folder, settings=None, **options):
    return Deployment(folder, merge_tables(_SETTINGS, settings or {}), **options)


def unpack(folder, stored=STORED):
    with tarfile.open(stored) as archive:
        archive.extractall(folder, filter="data")
    return folder


def recorded(folder, name):
    """What the release printed while it wrote the files, such as the keys' secrets."""
    return json.loads((folder / "printed.json").read_text())[name]


def run_json(server, *arguments):
    return json.loads(server.run(*arguments, "--json").stdout)

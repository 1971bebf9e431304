"""Machines that share a store. Each home stands for one."""

from triton_rag.search.catalog import check_servable
from triton_rag.settings.index import IndexSettings
from triton_rag.store.sharing.follower import Follower
from triton_rag.store.sharing.store import SharedStore
from triton_rag.store.sharing.writer import SharedCollection


class Fleet:
    def __init__(self, drive, location, root):
        self.drive, self.root, self.store = drive, root, SharedStore(location)
        self.follower = Follower(location, drive.encoder.identity, root / "replica")

    def index(self, texts, machine="indexer", labels=None, **options):
        self.drive.write_records("a.jsonl", texts, **labels or {})
        return self.drive.index(home=self.root / machine, shared=self.store, **options)

    def on(self, machine):
        return SharedCollection("default", self.store, self.root / machine)

    def served(self):
        self.follower.follow()
        return self.drive.texts(groups=(), release=self.drive.live(home=self.root / "replica"))

    def start_replica(self, machine, identity=None):
        settings = IndexSettings(shared=self.store.location)
        check_servable(identity or self.drive.encoder.identity, settings, self.root / machine)
        return (live := self.on(machine).snapshot().live) and live.id


def holders(word, *folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if word in file.read_bytes()]

"""The number of collections is not bound by the limit on open files."""

import shutil
import subprocess
import sys

COLLECTIONS = 300
# The hard limit is low too, since a catalog raises the soft one to it.
SERVE = """
import resource
from triton_rag.search.catalog import Catalog
from triton_rag.store.listing import live_collections
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 128))
pipeline = Pipeline()
encoder = load_encoder(pipeline.encoder)
catalog, query = Catalog(pipeline.index, encoder.identity, None), encoder.encode_queries(["door"])
for name in live_collections():
    release = catalog.get(name)
    [near], matching = release.search_vectors(query, 5, None), release.search_keywords("door", 5, None)
    print(*sorted(passage.doc_id for passage in release.passages([hit.row for hit in [*near, *matching]])))
"""


def test_more_collections_are_served_than_files_may_be_open(drive, uploader):
    drive.write_records("a.jsonl", {"source": "The door is red."})
    drive.index()
    uploader.put_records("u.jsonl", {"upload": "The door is open."})
    for number in range(1, COLLECTIONS):
        shutil.copytree(drive.folder.path, drive.folder.path.with_name(f"tenant{number}"))
    served = subprocess.run([sys.executable, "-c", SERVE], stdout=subprocess.PIPE, text=True, check=True)
    assert served.stdout.splitlines() == ["source source upload upload"] * COLLECTIONS

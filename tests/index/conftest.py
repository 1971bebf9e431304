import json

import pytest

from triton_rag.index.catalog import Catalog
from triton_rag.index.storage.collection import CollectionFolder
from triton_rag.ingest import build
from triton_rag.settings.pipeline import Pipeline


class Drive:
    """A folder of documents, and its collection."""

    def __init__(self, path, encoder, collection="default"):
        self.path, self.encoder, self.collection = path, encoder, collection
        self.folder = CollectionFolder(collection)
        self.settings = {}
        path.mkdir()

    @property
    def pipeline(self):
        return Pipeline.model_validate(self.settings)

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def write_records(self, name, texts, **metadata):
        """`metadata` gives a record's metadata by its id."""
        records = (
            {"_id": key, "text": text, "metadata": metadata.get(key, {})} for key, text in texts.items()
        )
        self.write(name, "\n".join(map(json.dumps, records)))

    def spoil(self, name):
        (self.path / name).write_bytes(bytes(range(32)) * 8)

    def remove(self, name):
        (self.path / name).unlink()

    def index(self, **options):
        return build.build_index(self.pipeline, self.collection, [self.path], **options)

    def catalog(self, **options):
        return Catalog(self.pipeline.index, self.encoder.identity, None, **options)

    def live(self, **options):
        return self.catalog(**options).get(self.collection)

    def passages(self, filter=None, groups=None, release=None):
        release = release or self.live()
        allowed = release.allowed_rows(filter or {}, groups)
        return release.passages(range(release.manifest.passages) if allowed is None else allowed.nonzero()[0])

    def texts(self, *arguments, **options):
        return {passage.doc_id: passage.text for passage in self.passages(*arguments, **options)}

    def search(self, question, k=10, filter=None, release=None):
        release = release or self.live()
        allowed = release.allowed_rows(filter or {}, ())
        [hits] = release.search_vectors(self.encoder.encode_queries([question]), k, allowed)
        return [passage.doc_id for passage in release.passages([hit.row for hit in hits])]


@pytest.fixture
def make_drive(tmp_path, encoder, monkeypatch):
    """Builds share one loaded encoder, to save time."""
    monkeypatch.setattr(build, "load_encoder", lambda _: encoder)
    return lambda collection: Drive(tmp_path / f"drive-{collection}", encoder, collection)


@pytest.fixture
def drive(make_drive):
    return make_drive("default")

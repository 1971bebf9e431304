import json
import shutil
from contextlib import ExitStack, closing
from unittest import mock

import pytest
from msgspec.structs import replace

from triton_rag.ingest import build
from triton_rag.ingest.uploads import parser
from triton_rag.ingest.uploads.model import Upload
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.search.catalog import Catalog
from triton_rag.search.keywords import write_keyword_index
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import checksum, write_stored
from triton_rag.store.tables import Store
from triton_rag.store.upgrade import _Release1, seal_of
from triton_rag.types import searchable_text


class Folder(CollectionFolder):
    def release_ids(self):
        return sorted((release.id for release in self.snapshot().releases), reverse=True)

    def live_id(self):
        return (live := self.snapshot().live) and live.id

    def uploads(self):
        return self.snapshot().uploads


class Drive:
    """A folder of documents, and its collection."""

    def __init__(self, path, encoder, collection="default"):
        self.path, self.encoder, self.collection = path, encoder, collection
        self.folder = Folder(collection)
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

    def segment(self, release_id):
        """Returns the folder of a release's first segment."""
        [release] = [each for each in self.folder.snapshot().releases if each.id == release_id]
        return self.folder.locate(release.segments[0])

    def turn_into_format_1(self):
        """Rewrites the live release, which has one segment, as format 1 stored it."""
        new = self.folder.snapshot().live
        release, segment = self.folder.path / "releases" / new.id, self.segment(new.id)
        passages = Store(segment).passages(list(range(new.passages)))
        texts = [searchable_text(each.title, each.heading, each.text) for each in passages]
        release.parent.mkdir()
        shutil.rmtree(segment / "keywords")
        (segment / "manifest.json").unlink()
        with mock.patch("secrets.randbits", return_value=0):
            write_keyword_index(segment / "keywords", texts)
        segment.rename(release)
        files = {
            str(file.relative_to(release)): checksum(file) for file in release.rglob("*") if file.is_file()
        }
        fields = {name: getattr(new, name, None) for name in _Release1.__struct_fields__}
        old = _Release1(**fields | {"format": 1, "checksums": files})
        write_stored(release / "manifest.json", replace(old, seal=seal_of(old)))
        self.folder.state_file.write_text(json.dumps({"format": 1, "release": release.name}))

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


class Uploader(DocumentService):
    """Puts texts into the collection `default`."""

    def put_text(self, doc_id, text, groups=(), collection="default", **metadata):
        """`groups` are the caller's, and `label` is the document's."""
        return self.put_texts({doc_id: text}, groups, collection, **metadata)[0]

    def put_texts(self, texts, groups=(), collection="default", label=None, before_commit=None, **metadata):
        metadata |= {} if label is None else {"groups": label}
        with self.staging() as folder:
            for number, text in enumerate(texts.values()):
                (folder / str(number)).write_bytes(text if isinstance(text, bytes) else text.encode())
            uploads = [Upload(doc_id, folder / str(number), metadata) for number, doc_id in enumerate(texts)]
            return self.put(collection, uploads, groups, before_commit=before_commit)

    def put_records(self, name, texts, groups=(), label=None, **labels):
        metadata = {key: {"groups": value} for key, value in labels.items()}
        records = (
            {"_id": key, "text": text, "metadata": metadata.get(key, {})} for key, text in texts.items()
        )
        return self.put_text(name, "\n".join(map(json.dumps, records)), groups, label=label)

    def ids(self, groups=None):
        return [document.id for document in self.list_documents("default", groups, limit=1000).documents]

    def bytes_of(self, doc_id, groups=()):
        with self.original("default", doc_id, groups).stream as stream:
            return stream.read()


@pytest.fixture
def make_uploader(encoder, monkeypatch):
    monkeypatch.setattr(parser, "load_encoder", lambda _: encoder)
    with ExitStack() as cleanup:
        yield lambda home=None, **settings: cleanup.enter_context(
            closing(Uploader(Pipeline.model_validate(settings), home))
        )


@pytest.fixture
def uploader(make_uploader):
    return make_uploader()

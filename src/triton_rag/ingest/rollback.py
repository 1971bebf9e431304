"""Goes back to an earlier release of a collection's sources. The uploads stay as they are."""

from contextlib import closing, suppress

from triton_rag.errors import RagError
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.reading import Reader
from triton_rag.ingest.uploads.rereading import Rereader
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt
from triton_rag.store.manifest import Manifest, verify
from triton_rag.store.pointer import Uploads


def roll_back(folder: CollectionFolder, pipeline: Pipeline | None = None) -> Manifest:
    """Makes the previous release live again, passing over any that are corrupt.

    If that release has another encoder, the uploads are embedded again, which takes a pipeline that has it.
    """
    with folder.writing():
        manifest = _previous(folder)
        wanted = manifest.encoder

        def require_fit(uploads: Uploads) -> Uploads:
            if uploads.fit(wanted.fingerprint):
                return uploads
            raise RagError(
                f"release {manifest.id} has the encoder {wanted.name}, so the uploads need new vectors; "
                "run `triton-rag rollback` with the --pipeline that built it"
            )

        encoder = (
            load_encoder(pipeline.encoder)
            if pipeline and not folder.uploads().fit(wanted.fingerprint)
            else None
        )
        if pipeline and encoder and encoder.identity.fingerprint == wanted.fingerprint:
            with closing(
                Rereader(folder, pipeline.index, Reader(pipeline.documents, encoder), encoder)
            ) as rereader:
                rereader.prepare(ProgressBars())
                folder.make_live(manifest.id, rereader.revise)
            folder.forget_embeddings()
        else:
            folder.make_live(manifest.id, require_fit)
    return manifest


def _previous(folder: CollectionFolder) -> Manifest:
    live_id = folder.live_id()
    earlier = folder.lineage(live_id)[1:] if live_id else []
    for release_id in earlier:
        with suppress(Corrupt):
            return verify(folder.release(release_id))
    if earlier:
        raise RagError(
            f"every earlier release of collection {folder.name!r} is corrupt ({', '.join(earlier)}), "
            "so the live one stays; restore the documents and run `triton-rag index`"
        )
    raise RagError(
        f"collection {folder.name!r} has no earlier release to go back to; "
        "index.keep_releases sets how many are kept"
    )

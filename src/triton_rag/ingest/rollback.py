"""Goes back to an earlier release of a collection's sources. The uploads stay as they are."""

from contextlib import closing

from triton_rag.errors import RagError
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import Manifest
from triton_rag.store.state import State


def roll_back(folder: CollectionFolder, pipeline: Pipeline | None = None) -> Manifest:
    """Makes the previous release live again, passing over any that are corrupt.

    If that release has another encoder, the uploads are embedded again, which takes a pipeline that has it.
    """
    with folder.writing() as before:
        release = _previous(folder, before)
        wanted = release.encoder

        def go_back(state: State) -> State:
            if not state.uploads.fit(wanted.fingerprint):
                raise RagError(
                    f"release {release.id} has the encoder {wanted.name}, so the uploads need new vectors; "
                    "run `triton-rag rollback` with the --pipeline that built it"
                )
            return state.with_live(release)

        encoder = pipeline and not before.uploads.fit(wanted.fingerprint) and load_encoder(pipeline.encoder)
        if pipeline and encoder and encoder.identity.fingerprint == wanted.fingerprint:
            # These take longer to import than a plain rollback takes.
            from triton_rag.ingest.reading import Reader
            from triton_rag.ingest.uploads.rereading import Rereader

            with closing(Reader(pipeline.documents, encoder)) as reader:
                Rereader(folder, pipeline.index, reader).commit(go_back)
        else:
            folder.commit(go_back)
    return release


def _previous(folder: CollectionFolder, state: State) -> Manifest:
    if not (earlier := state.history()[1:]):
        raise RagError(
            f"collection {folder.name!r} has no earlier release to go back to; "
            "index.keep_releases sets how many are kept"
        )
    if release := next((each for each in earlier if folder.is_whole(each.segments)), None):
        return release
    raise RagError(
        f"every earlier release of collection {folder.name!r} is corrupt, so the live one stays; "
        "restore the documents and run `triton-rag index`"
    )

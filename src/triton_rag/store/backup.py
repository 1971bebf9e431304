"""Copies a collection as it is at one moment, while servers and commands go on using it."""

import shutil
from contextlib import suppress

from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import sync
from triton_rag.store.segment import verify_original


def copy_collection(source: CollectionFolder, target: CollectionFolder) -> None:
    """The copy belongs to no shared store. No writer waits for it."""
    with source.working(), target.working():
        state = source.hold(lambda state: state.segments)
        for segment in {segment.path: segment for segment in state.segments}.values():
            # One that is missing fails the check of the copy.
            with suppress(FileNotFoundError):
                shutil.copytree(source.locate(segment), copy := target.new_scratch(), dirs_exist_ok=True)
                for path in (*copy.rglob("*"), copy):
                    sync(path)
                target.stage(copy, segment)
        if state.live:
            target.commit(lambda _: state)


def verify_live(folder: CollectionFolder) -> None:
    """Raises Corrupt unless the live release and the uploads, with their originals, match their checksums."""
    if (state := folder.snapshot()).live:
        folder.verify(state.with_uploads(state.live).segments)
        with folder.open(state.uploads.segments) as uploads:
            for file in uploads.files():
                verify_original(uploads.original(file))

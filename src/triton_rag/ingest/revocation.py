"""Updates the permission ledger from the contents that a build is about to publish.

Revocations apply at once, and new grants only when the new release is live.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.permissions import (
    Access,
    Label,
    Ledger,
    decode_access,
    document_keys,
    intersect,
    version_key,
)
from triton_rag.store.state import State


def narrowed(
    state: State, folder: CollectionFolder, new: Contents, withdrawn: Ledger, unlabelled_groups: Label
) -> Ledger:
    """Returns the ledger with the new contents' revocations applied, but not their grants."""
    ledger = dict(state.permissions)
    changed = folder.in_each_release(state, partial(_changed_access, new))
    newest = ((key, access) for key, _, access in _with_entries(state.permissions, new))
    for limits in (withdrawn.items(), changed, newest):
        _limit(ledger, limits, unlabelled_groups)
    return ledger


def widened(state: State, folder: CollectionFolder, new: Contents, unlabelled_groups: Label) -> Ledger:
    """Returns the ledger with the new contents' grants applied. Earlier texts keep their limits."""
    ledger, lifted = dict(state.permissions), {}
    for key, digest, newest in _with_entries(state.permissions, new):
        ledger.pop(version_key(key, digest), None)
        if key in ledger and ledger[key].label != newest.label:
            lifted[key], ledger[key] = ledger[key], newest
    for old, now in folder.in_each_release(state, lambda each: each.differences(new)) if lifted else ():
        if old and now and old.key in lifted and old.digest != now.digest:
            _limit(ledger, [(version_key(old.key, old.digest), lifted[old.key])], unlabelled_groups)
    return ledger


def _changed_access(new: Contents, release: Contents) -> Iterator[tuple[str, Access]]:
    """Yields the entries that keep an earlier release from showing a document more widely than `new` does."""
    arrived: defaultdict[bytes | str, set[bytes]] = defaultdict(set)
    for old, now in release.differences(new) if release.segments else ():
        if old and now and old.access != now.access:
            yield old.key, decode_access(now.access)
        elif now and not old:
            for mark in now.marks:
                arrived[mark].add(now.access)
    # Moving a file to a closed folder takes access away too, but changes the document's id.
    for old, now in release.differences(new) if arrived else ():
        if old and not (now and now.digest == old.digest):
            for access in {each for mark in old.marks for each in arrived.get(mark, ())} - {old.access}:
                yield version_key(old.key, old.digest) if now else old.key, decode_access(access)


def _limit(ledger: Ledger, limits: Iterable[tuple[str, Access]], unlabelled_groups: Label) -> None:
    for entry, newest in limits:
        label = intersect([ledger.get(entry, newest).label, newest.label], unlabelled_groups)
        ledger[entry] = Access(label, newest.own_label)


def _with_entries(ledger: Ledger, new: Contents) -> Iterator[tuple[str, bytes, Access]]:
    """Yields the key, digest and access of each new document that the ledger has an entry for."""
    for document in filter(None, map(new.document, document_keys(ledger))):
        yield document.key, document.digest, decode_access(document.access)

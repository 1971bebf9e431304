"""Lists and downloads a prefix of an S3-compatible bucket."""

import logging
from pathlib import Path

from obstore.exceptions import PermissionDeniedError

from triton_rag.documents.formats import extension
from triton_rag.ingest.sources.addresses import BucketSource
from triton_rag.ingest.sources.remote import Refused, Remote, RemoteFile, folders_above
from triton_rag.store.sharing.bucket import Bucket, as_os_errors

_log = logging.getLogger(__name__)


class BucketRemote(Remote):
    def __init__(self, source: BucketSource) -> None:
        self._source = source
        self._store = Bucket(f"s3://{source.bucket}").store

    def files(self) -> dict[str, RemoteFile]:
        part = self._source.part
        with as_os_errors():
            objects = list(self._store.list(part or None).collect())
            for folder in folders_above(part):
                try:
                    objects += self._store.list_with_delimiter(folder or None)["objects"]
                except PermissionDeniedError:
                    above = BucketSource(self._source.bucket, folder)
                    _log.warning("Warning: %s may not be listed, so no sidecar there applies", above)
        return {
            each["path"]: RemoteFile(
                f"{each['e_tag']} {each['last_modified']}", each["size"], each["last_modified"].timestamp()
            )
            for each in objects
            # Consoles store a folder as an empty object.
            if each["size"] or extension(each["path"])
        }

    def download(self, name: str, target: Path) -> None:
        with as_os_errors():
            try:
                reply = self._store.get(name)
            except PermissionDeniedError:
                raise Refused("cannot be downloaded: access is denied, or it is archived") from None
            except FileNotFoundError:
                raise Refused("was deleted while the bucket was being read") from None
            with target.open("wb") as stream:
                stream.writelines(reply.stream())

"""S3-compatible storage. The endpoint and credentials come from the usual `AWS_*` variables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

_PART_BYTES = 8 << 20
# S3 takes at most 10,000 parts.
_PARTS = 5000


class Bucket:
    def __init__(self, url: str) -> None:
        with as_os_errors():
            self.store = S3Store.from_url(
                url,
                client_options={
                    # A large file may take hours, so only a stall is a failure.
                    "timeout": timedelta(days=1),
                    "read_timeout": timedelta(seconds=60),
                    # These options replace those that obstore would take from the environment.
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP") == "true",
                },
                retry_config={"max_retries": 3},
            )

    def names(self, folder: str) -> list[str]:
        with as_os_errors():
            return [file["path"].removeprefix(f"{folder}/") for file in self.store.list(folder).collect()]

    def read(self, name: str) -> bytes:
        with as_os_errors():
            return bytes(self.store.get(name).bytes())

    def download(self, name: str, target: Path) -> None:
        with as_os_errors(), target.open("wb") as stream:
            stream.writelines(self.store.get(name).stream())

    def upload(self, source: Path, name: str) -> None:
        with as_os_errors():
            self.store.put(name, source, chunk_size=max(_PART_BYTES, source.stat().st_size // _PARTS))

    def create(self, data: bytes, name: str) -> None:
        with as_os_errors():
            self.store.put(name, data, mode="create")

    def delete(self, names: Sequence[str]) -> None:
        with as_os_errors():
            self.store.delete(names)


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except AlreadyExistsError:
        raise FileExistsError from None
    except (BaseError, FileNotFoundError, ValueError) as error:
        # The rest of the message is a dump of Rust values.
        cause = str(error).partition("\n")[0]
        hint = " (an http:// endpoint needs AWS_ALLOW_HTTP=true)" if "builder error" in cause else ""
        raise OSError(cause + hint) from None

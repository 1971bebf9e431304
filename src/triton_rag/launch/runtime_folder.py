"""Makes the private folder of one server, and removes it however the server ends."""

import contextlib
import fcntl
import glob
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from triton_rag import paths
from triton_rag.processes import KeptProcess


def shared_memory_glob(folder: Path) -> str:
    return f"/dev/shm/{glob.escape(folder.name)}*"


@contextlib.contextmanager
def runtime_folder() -> Iterator[Path]:
    with contextlib.ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="triton-rag-", dir=paths.temporary_root()))
        # The folder outlives each run of Triton, so it needs a keeper of its own.
        leftovers = [glob.escape(str(folder)), shared_memory_glob(folder)]
        cleanup.callback(KeptProcess(["sleep", "infinity"], os.environ, 0, leftovers).stop)
        # systemd's cleaner of /tmp skips a folder that is locked.
        cleanup.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        fcntl.flock(handle, fcntl.LOCK_SH)
        yield folder

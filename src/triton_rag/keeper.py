"""Runs a command for as long as our standard input stays open, and leaves nothing of it behind.

The owner holds the other end of that pipe, so the kernel closes it however the owner dies.
Usage: keeper.py GRACE_SECONDS LEFTOVERS_JSON COMMAND…  (LEFTOVERS: glob patterns to delete at the end)
SIGUSR1 cuts the grace short. This file runs without site-packages.
"""

import contextlib
import ctypes
import glob
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def main(grace_seconds: float, leftovers: list[str], command: list[str]) -> int:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    child = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    # An init system may signal every process at once. The owner decides when the command stops.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, lambda *_: child.kill())
    while child.poll() is None and not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(grace_seconds)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    _reap_descendants()
    for pattern in leftovers:
        for path in map(Path, glob.glob(pattern)):  # noqa: PTH207 (the patterns are absolute)
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
    return status if status >= 0 else 128 - status


def _reap_descendants() -> None:
    """Orphans become our children, even those that left the process group. Ends them all."""
    while True:
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    os.kill(int(stat.parent.name), signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:]))

"""Child processes that cannot outlive us."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from triton_rag import paths

_MAX_RESTART_SECONDS = 30
# Of the processes and threads that index, so that searches get the processor first.
NICENESS = 5


def restart_delay(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures, 10), _MAX_RESTART_SECONDS)


def own_python() -> str:
    """The interpreter of this environment. Inside Triton's stub, `sys.executable` may be unset."""
    return sys.executable or shutil.which("python3") or "python3"


class KeptProcess:
    """A command under `keeper.py`. It ends, with all its descendants, on `stop` or when we die."""

    def __init__(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        grace_seconds: float,
        leftovers: Sequence[str] = (),
        noise: Sequence[bytes] = (),
    ) -> None:
        """`leftovers` are globs to delete at the end. Output lines that hold `noise` are dropped."""
        keeper = [own_python(), "-I", "-S", str(paths.PACKAGE / "keeper.py")]
        self._keeper = subprocess.Popen(
            [*keeper, str(grace_seconds), json.dumps(leftovers), *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            # Ctrl-C must reach us alone, so that we can drain first.
            process_group=0,
        )
        self._relay = threading.Thread(target=self._relay_output, args=(noise,), daemon=True)
        self._relay.start()

    @property
    def exit_status(self) -> int | None:
        return self._keeper.poll()

    def stop(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Asks the command to end, and kills it when its grace is over or `hurry` returns True."""
        if self._keeper.stdin:
            self._keeper.stdin.close()
        while self.exit_status is None:
            self._keeper.send_signal(signal.SIGCONT)
            if hurry():
                self._keeper.send_signal(signal.SIGUSR1)
            time.sleep(0.02)
        self._relay.join(timeout=1)

    def _relay_output(self, noise: Sequence[bytes]) -> None:
        if output := self._keeper.stdout:
            with output:
                for line in output:
                    # To standard error, since standard output is for results. If that is gone, keep reading.
                    with contextlib.suppress(OSError):
                        if not any(text in line for text in noise):
                            os.write(2, line)

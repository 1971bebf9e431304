"""A child process that runs jobs, so that a parser that hangs or crashes costs only one file."""

import ctypes
import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from triton_rag.documents.memory import MemoryBudget, budget_size
from triton_rag.documents.model import UnreadableFile
from triton_rag.errors import RagError
from triton_rag.processes import NICENESS

# Libraries reserve memory, as for threads, that they never use.
_RESERVED_BYTES = 2 << 30
# There is a worker for each core.
_ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
_SET_PARENT_DEATH_SIGNAL = 1


class CrowdedOut(Exception):
    """The parser was stopped because all of them together needed too much memory. The file may be fine."""


class Worker:
    """Runs one job at a time. After a crash it is no longer `alive`. It ends with the thread that made it."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            # Ctrl-C is for the parent, which then stops its workers.
            process_group=0,
        )
        self.usage = budget.add(self._process.pid)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Callable[[], object], seconds: float, *, with_priority: bool = False) -> bytes:
        """Returns the pickled result or error. With 0 seconds, a job has no limit and reads no file."""
        assert self._process.stdin and self._process.stdout
        with self._budget.watching(self.usage, with_priority):
            with suppress(BrokenPipeError):
                _send(self._process.stdin, (job, seconds))
            message = _receive(self._process.stdout)
        if message is None:
            raise self._cause_of_death(seconds)
        return message

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._budget.remove(self.usage)
        with suppress(BrokenPipeError), self._process:
            self.kill()

    def _cause_of_death(self, seconds: float) -> Exception:
        self._budget.remove(self.usage)
        status = self._process.wait()
        if self.usage.crowded_out:
            return CrowdedOut()
        if not seconds:
            return RagError(f"a worker process ended with status {status}; check the memory, and try again")
        if self.usage.too_large:
            return UnreadableFile(
                f"too large: parsing it takes over {self._budget.for_one >> 20} MB of memory; "
                "split it, or give the machine or container more"
            )
        if status == -signal.SIGALRM:
            return UnreadableFile(
                f"took over {seconds:g} s to parse; split it or raise documents.parse_seconds"
            )
        if status < 0:
            return UnreadableFile(f"corrupt or too large: the parser crashed ({signal.strsignal(-status)})")
        return RagError("the parsing process failed with the error above; check the installation")


def _send(pipe: IO[bytes], message: object) -> None:
    body = pickle.dumps(message)
    pipe.write(len(body).to_bytes(8))
    pipe.write(body)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    size = int.from_bytes(pipe.read(8))
    body = pipe.read(size)
    return body if size and len(body) == size else None


def _outcome(job: Callable[[], object]) -> object:
    try:
        return job()
    except (RagError, OSError) as error:
        return error
    except MemoryError:
        return UnreadableFile("too large: the parser ran out of memory")


def _limit_memory() -> None:
    """One stray cell in a sheet's far corner asks for gigabytes, faster than the budget looks."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (budget_size() + _RESERVED_BYTES, hard))


def _serve() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    os.nice(NICENESS)
    _limit_memory()
    # A long sheet makes millions of lists, and no garbage among them.
    gc.set_threshold(50_000)
    # Whatever a library prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The default action ends the process even inside native code.
    for number in (signal.SIGALRM, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    while message := _receive(sys.stdin.buffer):
        job, seconds = pickle.loads(message)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        reply = _outcome(job)
        signal.setitimer(signal.ITIMER_REAL, 0)
        _send(replies, reply)


if __name__ == "__main__":
    _serve()

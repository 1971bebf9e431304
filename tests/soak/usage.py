"""Measures what the server uses, and judges whether that grows."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from statistics import mean

import psutil

# Allowed growth from the second quarter of the run to the last. The home's size rises and falls with
# compaction and with the releases kept, so it gets a megabyte more, far less than writes could leave.
GROWTH = {"memory_mb": 0.10, "threads": 0.10, "files": 0.10, "shm_mb": 0.10, "home_mb": 0.50}


def measure_usage(server):
    usage = Counter()
    for process in [psutil.Process(server.process.pid), *server.processes()]:
        with contextlib.suppress(psutil.Error):
            usage["memory_mb"] += process.memory_info().rss / 2**20
            usage["threads"] += process.num_threads()
            usage["files"] += process.num_fds()
    usage["shm_mb"] = _megabytes(_shared_memory(server.runtime_folder().name))
    home = os.walk(server.environment["TRITON_RAG_HOME"])
    usage["home_mb"] = _megabytes(Path(folder, name) for folder, _, names in home for name in names)
    return usage


def measure_held(server, runtime_names):
    """Counts what a restart of Triton could leave behind."""
    launcher = psutil.Process(server.process.pid)
    return {
        "threads of serve": launcher.num_threads(),
        "files of serve": launcher.num_fds(),
        "processes": len(server.processes()),
        "shared memory regions": sum(len(_shared_memory(name)) for name in runtime_names),
    }


def growth(samples):
    """Yields a line about each resource, and whether it grew too much."""
    quarter = max(1, len(samples) // 4)
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    for name, allowed in GROWTH.items():
        early, late = (mean(sample[name] for sample in part) for part in parts)
        yield (
            f"{name}: {early:.1f} in the second quarter, {late:.1f} in the last",
            late > early * (1 + allowed) + (name == "home_mb"),
        )


def leaks(before, after, restarts):
    """Yields a line about each resource, and whether every restart could have left one behind."""
    for name, count in before.items():
        yield (
            f"{name}: {count} before {restarts} restarts, {after[name]} after",
            after[name] - count >= restarts,
        )


def _shared_memory(runtime_name):
    return list(Path("/dev/shm").glob(f"{runtime_name}*"))


def _megabytes(files):
    # Releases share files through hard links.
    sizes = {}
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            status = file.stat()
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values()) / 2**20

import os
from contextlib import closing

import pytest

from triton_rag import machine
from triton_rag.documents import pool
from triton_rag.models.onnx_session import cpu_threads
from triton_rag.settings.documents import DocumentSettings

MB = 1 << 20
V1 = "cpu,cpuacct/cpu.cfs_"


@pytest.fixture
def container(write, monkeypatch):
    def enter(lines, files):
        monkeypatch.setattr(machine, "_GROUPS", groups := write("cgroup", lines))
        monkeypatch.setattr(machine, "_MOUNT", groups.parent)
        for name, limit in files.items():
            write(name, f"{limit}\n")

    return enter


@pytest.mark.parametrize(
    ("lines", "files"),
    [
        ("0::/", {"memory.max": 300 * MB}),
        ("0::/pods/one", {"pods/one/memory.max": "max", "pods/memory.max": 300 * MB}),
        ("4:memory:/docker/abc\n1:cpu:/", {"memory/memory.limit_in_bytes": 300 * MB}),
    ],
)
def test_a_containers_memory_limit_counts(container, lines, files):
    container(lines, files)
    assert machine.memory_limit.__wrapped__() == 300 * MB


@pytest.mark.parametrize(
    ("lines", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 24),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 24),
        ("0::/pods/one", {"pods/one/cpu.max": "max 100000", "pods/cpu.max": "250000 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc", {f"{V1}quota_us": 200_000, f"{V1}period_us": 100_000}, 2),
        ("2:cpu,cpuacct:/", {f"{V1}quota_us": -1, f"{V1}period_us": 100_000}, 24),
    ],
)
def test_workers_and_threads_keep_to_a_containers_cpu_quota(container, monkeypatch, lines, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24))
    monkeypatch.setattr(pool, "_BYTES_A_WORKER", MB)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    container(lines, files)
    with closing(pool.Pool(DocumentSettings())) as workers:
        assert workers.size == cpu_threads() == cores

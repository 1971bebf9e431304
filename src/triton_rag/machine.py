"""The cores and the memory that this process may use. A container or a service can limit both."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """A CPU quota leaves all the host's cores in sight."""
    quotas = _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    shares = (math.ceil(quota / period) for quota, period in quotas if quota > 0)
    return min([len(os.sched_getaffinity(0)), *shares])


@cache
def memory_limit() -> int:
    limits = (limit for (limit,) in _limits("memory", "memory.max", "memory.limit_in_bytes"))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _limits(controller: str, v2_file: str, *v1_files: str) -> Iterator[list[int]]:
    for line in _GROUPS.read_text().splitlines() if _GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # A container may see its own group as the top one, and any group above ours limits us too.
            group, files = Path(name.lstrip("/")), v1_files if controllers else [v2_file]
            for folder in (_MOUNT / controllers / each for each in (group, *group.parents)):
                with suppress(OSError, ValueError):
                    yield [int(word) for file in files for word in (folder / file).read_text().split(" ")]

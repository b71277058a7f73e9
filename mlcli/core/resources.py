"""How many processors and how much memory this process may use, in a container too."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _control_values(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for each control group that holds this process and has them."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text("utf-8", "replace").splitlines():
            _, controllers, own = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            # Version 1 has a tree for each controller, and version 2 one for all.
            root, group = _GROUPS / controller if controllers else _GROUPS, Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError):
                    yield (
                        b" ".join((root / folder / n).read_bytes() for n in names).decode().split()
                    )


def count_visible_processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def count_processors() -> int:
    quotas = (
        *_control_values("cpu", "cpu.max"),
        *_control_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    )
    shares = (math.ceil(int(time) / int(period)) for time, period in quotas if time.isdigit())
    return min([count_visible_processors(), *shares])


@cache
def get_memory_limit() -> float:
    """In bytes. Infinite on Windows, where an allocation that is too large fails cleanly."""
    if sys.platform == "win32":
        return math.inf
    import resource

    caps = (
        *_control_values("memory", "memory.max"),
        *_control_values("memory", "memory.limit_in_bytes"),
    )
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        *(int(cap) for (cap,) in caps if cap.isdigit()),
        *(limit for limit in limits if limit > 0),
        math.inf,
    )

"""How much more memory this process can have."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

# For each version of Linux's control groups: its folder, and its names for the limit, for what is
# in use, and for the part of that which is only a cache of files.
_VERSIONS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available() -> int:
    """The bytes that are free on this machine, within the limits of a container and `ulimit`."""
    import psutil

    free: list[int] = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        held = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - used)
        with contextlib.suppress(OSError):  # a kernel without them
            free += left_in_groups(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return max(min(free), 0)


def left_in_groups(membership: str, root: Path) -> Iterator[int]:
    """What each control group with a limit has left, from the process's own up to the root."""
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for version in _VERSIONS.keys() & controllers.split(","):
            mount, limit, used, cached = _VERSIONS[version]
            own = Path(path.lstrip("/"))
            for folder in (root / mount / each for each in (own, *own.parents)):
                # A container sees only some of the folders, and "max" stands for no limit.
                with contextlib.suppress(OSError, ValueError):
                    left = int((folder / limit).read_text()) - int((folder / used).read_text())
                    yield left + _statistic(folder, cached)


def _statistic(folder: Path, name: str) -> int:
    with contextlib.suppress(OSError):  # some sandboxes give only the totals
        words = (folder / "memory.stat").read_text().split()
        return int(dict(zip(words[::2], words[1::2], strict=True)).get(name, 0))
    return 0

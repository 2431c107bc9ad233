"""The cores and memory that this process was given, by its affinity mask, its cgroups and its Slurm job.

Ray and joblib read only the root cgroup, which is a container's own. Slurm and systemd put their limits further down.
"""

import os
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Whole ones, and at least one."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_limits("cpu", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return max(1, min(allowed, _slurm("CPUS_ON_NODE") or allowed, *(quota // period for quota, period in quotas)))


def memory() -> int:
    """In bytes. Where nothing limits it, the cores' share of the machine's."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    files = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [megabytes * 2**20, *(limit for file in files for (limit,) in _cgroup_limits("memory", file))]
    return min((limit for limit in limits if 0 < limit < machine), default=machine * cores() // (os.cpu_count() or 1))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroup_limits(controller: str, *files: str) -> list[list[int]]:
    """The numbers in these files, for this process's cgroup and each one above it that sets a limit."""
    limits = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, own = _CGROUPS / controller if controllers else _CGROUPS, Path(path.lstrip("/"))  # version 1, or 2
        for group in (own, *own.parents):
            with suppress(OSError):  # a container sees only the lower part of the path
                words = [word for file in files for word in (mount / group / file).read_text().split()]
                if all(word.isdecimal() for word in words):  # "max" and -1 are no limit
                    limits.append([*map(int, words)])
    return limits

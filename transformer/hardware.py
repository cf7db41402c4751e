"""What this process may use of the machine's processors."""

import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from .errors import InputError

MAX_THREADS = 4_096


def usable_cores() -> int:
    """Count the cores that the affinity mask and a container's CPU quota leave."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    quotas = cpu_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
    return max(1, int(min([cores, *quotas])))


def cpu_quotas(root: Path, membership: Path) -> list[float]:
    """Return the quota, in cores, of each control group that holds this process and has one.

    Args:
        root: Where the control groups are mounted.
        membership: The file that lists this process's groups.
    """
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    quotas = []
    for group in groups:
        version_1 = root / "cpu" / group
        quotas.append(_read_quota(version_1 / "cpu.cfs_quota_us", version_1 / "cpu.cfs_period_us"))
        quotas.append(_read_quota(root / group / "cpu.max"))  # version 2
    return [quota for quota in quotas if quota is not None]


def _read_quota(*files: Path) -> float | None:
    """Divide the two numbers that the files hold together: CPU time allowed, and its period."""
    try:
        words = " ".join(file.read_text() for file in files).split()
        allowed, period = map(int, words)
    except (OSError, ValueError):  # no such file, or the word "max"
        return None
    return allowed / period if allowed > 0 else None


def check_threads(threads: int | None) -> None:
    """Refuse a user's number of threads, which may be of any type, if it cannot be meant."""
    if threads and not (isinstance(threads, Integral) and 0 < threads <= MAX_THREADS):
        raise InputError(f"threads cannot be {threads!r}; give a number from 1 to {MAX_THREADS:,}")


def default_threads() -> int:
    """Return `OMP_NUM_THREADS` if it is set, or else this rank's share of the usable cores."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), usable_cores())
    local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, usable_cores() // local_ranks)

"""What this process may use of the machine's processors."""

import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """The cores left by the affinity mask and by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = cpu_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
    return max(1, int(min([cores or 1, *quotas])))


def cpu_quotas(root: Path, membership: Path) -> list[float]:
    """The quota, in cores, of each control group (version 1 or 2) that holds this process."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    quotas = []
    for group in groups:
        version_1 = [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in ([root / group / "cpu.max"], version_1):
            with suppress(OSError, ValueError):  # no such file, or the word "max"
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    quotas.append(quota / period)
    return quotas


def default_threads() -> int:
    """`OMP_NUM_THREADS` if it is set, or else this rank's share of the usable cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), usable_cores())
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))

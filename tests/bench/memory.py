"""Peak memory of a process tree. PSS counts a shared page once, so neither side pays twice for sharing."""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

from bench.harness import TIMEOUT_SECONDS, Command, finish, started


@dataclass
class Peak:
    programs_mib: float = 0
    postgres_mib: float = 0


def family(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):  # It has just ended.
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                found += map(int, children.read_text().split())
    return found


def sample(root: int) -> Peak:
    now = Peak()
    for pid in family(root):
        with contextlib.suppress(OSError):
            pss = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
            mib = int(pss[1]) / 1024 if pss else 0
            if Path(f"/proc/{pid}/comm").read_text() == "postgres\n":
                now.postgres_mib += mib
            else:
                now.programs_mib += mib
    return now


def peak(command: Command, **variables: str) -> Peak:
    """Sampling slows the command, so never time the same run."""
    most = Peak()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with started(command, **variables) as process:
        while process.poll() is None and time.monotonic() < deadline:
            now = sample(process.pid)
            most = Peak(max(most.programs_mib, now.programs_mib), max(most.postgres_mib, now.postgres_mib))
            time.sleep(0.01)
        finish(process, seconds=10)
    return most

"""Two workers, of which one has a quarter of a core."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench.harness import Bench, Failed, Unavailable, finish, started
from bench.mlp import BATCH, fashion
from bench.results import Result, Row, ratio
from processes import find_process

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
EPOCHS = max(round(12 * SCALE), 1)
PERIOD_MICROSECONDS = 100_000  # As Kubernetes sets it.
FAST, SLOW = 1.0, 0.25  # Cores.
CGROUPS = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def cpu_limit(name: str, cores: float) -> Iterator[Path]:
    """Gives the file that takes a process's id."""
    quota = round(cores * PERIOD_MICROSECONDS)
    if (CGROUPS / "cgroup.controllers").exists():
        group, settings = CGROUPS / name, {"cpu.max": f"{quota} {PERIOD_MICROSECONDS}"}
    else:
        group = CGROUPS / "cpu" / name
        settings = {"cpu.cfs_period_us": str(PERIOD_MICROSECONDS), "cpu.cfs_quota_us": str(quota)}
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            for file, value in settings.items():
                (group / file).write_text(value)
        except OSError as error:
            raise Unavailable(f"needs a writable cgroup with the cpu controller: {error}") from None
        yield group / "cgroup.procs"


def await_worker(bench: Bench, rank: int) -> int:
    deadline = time.monotonic() + 60
    while not (pid := find_process(bench.home, "lockstep-worker", rank)):
        if time.monotonic() > deadline:
            raise Failed(f"rank {rank} did not start")
        time.sleep(0.005)
    return pid


def rate(bench: Bench, spec: dict[str, Any], cores: Sequence[float]) -> float:
    """Each worker is put under its limit while it still loads the data."""
    with contextlib.ExitStack() as stack:
        names = (f"lockstep-bench-{os.getpid()}-{rank}" for rank in range(len(cores)))
        limits = [stack.enter_context(cpu_limit(name, share)) for name, share in zip(names, cores)]
        process = stack.enter_context(started(bench.run_command(spec)))
        for rank, limit in enumerate(limits):
            limit.write_text(str(await_worker(bench, rank)))
        report = json.loads(finish(process))
    bench.await_database_stop()
    return float(report["samplesPerSecond"])


def spec_of(strategy: str, workers: int, epochs: int) -> dict[str, Any]:
    """A worker alone takes as many rows at a time as one of two does."""
    spec = fashion(workers, epochs, sync={"strategy": strategy}, evaluation={"everySteps": 1_000_000})
    spec["training"]["batchSize"] = BATCH // 2 * workers
    return spec


def against_their_sum(bench: Bench) -> Result:
    few = max(EPOCHS // 3, 1)
    each_epoch: dict[str, Any] = {**spec_of("asgd", 2, EPOCHS), "evaluation": {}}
    cases = {
        "fast": (spec_of("allreduce", 1, EPOCHS), [FAST]),
        "slow": (spec_of("allreduce", 1, few), [SLOW]),
        "`asgd`": (spec_of("asgd", 2, EPOCHS), [FAST, SLOW]),
        "`downpour`": (spec_of("downpour", 2, EPOCHS), [FAST, SLOW]),
        "`asgd`, rank 0 the slow one": (spec_of("asgd", 2, EPOCHS), [SLOW, FAST]),
        "`asgd`, evaluated after each epoch": (each_epoch, [FAST, SLOW]),
        "`allreduce`": (spec_of("allreduce", 2, few), [FAST, SLOW]),
    }
    rates = bench.in_turn({what: partial(rate, bench, *case) for what, case in cases.items()})
    fast, slow = rates.pop("fast"), rates.pop("slow")
    both = [one + other for one, other in zip(fast, slow)]
    targets = {"`asgd`": 0.85, "`downpour`": 0.85}
    rows = [
        Row(what, "samples/s", ours, "the sum alone", both, ratio(ours, both), "the rate", targets.get(what))
        for what, ours in rates.items()
    ]
    alone = [Row("The fast worker alone", "samples/s", fast), Row("The slow worker alone", "samples/s", slow)]
    return Result(rows + alone)

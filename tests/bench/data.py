"""Streaming: Parquet to batches against pyarrow, and training on ten times the memory limit."""

import contextlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import memory
from bench.filling import SCALE
from bench.harness import TIMEOUT_SECONDS, Bench, Command, Failed, finish, need, output, started
from bench.mlp import BATCH, CACHE, PROGRAMS
from bench.results import SPEED, Result, Row, ratio

WIDTH = 100
GROUP_BYTES = 10_000 * 4 * (WIDTH + 1)
BUFFER_ROWS = 200_000
LIMIT_MIB = 256
TABLES = {
    "wide": (f"{WIDTH} float columns", ["to_tensor", "stack"]),
    "list": (f"a list of {WIDTH} floats", ["reshape"]),
}


def arrow(*arguments: object) -> Command:
    script = Path(__file__).with_name("arrow_batches.py")
    return [need(CACHE / "arrow/bin/python"), "-B", "-P", script, *map(str, arguments)]


@contextlib.contextmanager
def parquet(bench: Bench, kind: str, groups: int) -> Iterator[Path]:
    folder = bench.scratch / kind
    folder.mkdir()
    try:
        output(arrow("write", folder, kind, WIDTH, max(math.ceil(groups * SCALE), 4)))
        yield folder
    finally:
        shutil.rmtree(folder)


def on_one_core(command: Command) -> dict[str, float]:
    return dict(json.loads(output(["taskset", "-c", str(min(os.sched_getaffinity(0))), *command])))


def against_pyarrow(bench: Bench) -> Result:
    result = Result()
    for kind, (about, ways) in TABLES.items():
        with parquet(bench, kind, 256) as folder:
            commands = {way: arrow("read", folder, way, WIDTH, BUFFER_ROWS, BATCH) for way in ways}
            commands["ours"] = [need(PROGRAMS / "stream_batches"), folder, str(BUFFER_ROWS), str(BATCH)]
            runs = bench.in_turn({name: partial(on_one_core, line) for name, line in commands.items()})
        if len({(run["rows"], run["positives"]) for turns in runs.values() for run in turns}) != 1:
            raise Failed(f"the readers gave different rows: {runs}")
        rates = {name: [run["rows"] / run["seconds"] for run in turns] for name, turns in runs.items()}
        ours, theirs = rates.pop("ours"), max(rates.values(), key=median)
        what = f"Parquet to batches, {about}"
        result.rows.append(Row(what, "rows/s", ours, "pyarrow", theirs, ratio(ours, theirs), SPEED, 2))
    return result


@contextlib.contextmanager
def memory_group(limit_mib: int = LIMIT_MIB, name: str = "bench") -> Iterator[Path | None]:
    """A cgroup below this process's own, with the limit, or None where none can be made."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent, limit = f"/sys/fs/cgroup{groups.get('')}", "memory.max"
    if "memory" in groups:
        parent, limit = f"/sys/fs/cgroup/memory{groups['memory']}", "memory.limit_in_bytes"
    group, made = Path(parent, f"lockstep-{name}-{os.getpid()}"), None
    with contextlib.suppress(OSError):
        group.mkdir()
        (group / limit).write_text(str(limit_mib << 20))
        made = group
    try:
        yield made
    finally:
        with contextlib.suppress(OSError):
            group.rmdir()


@dataclass
class Watched:
    samples_mib: list[float] = field(default_factory=list)
    data_percent: float = 0

    def peak_mib(self, begin: float, end: float) -> float:
        count = len(self.samples_mib)
        return max(self.samples_mib[int(begin * count) : math.ceil(end * count)])


def watch(bench: Bench, spec: dict[str, Any], group: Path | None) -> Watched:
    command, watched = bench.run_command(spec), Watched()
    if group:
        command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs", *command]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with started(command) as process:
        while process.poll() is None and time.monotonic() < deadline:
            watched.samples_mib.append(memory.sample(process.pid).programs_mib)
            time.sleep(0.25)
        report = json.loads(finish(process, seconds=10))
    if report["attempts"] != 1:
        raise Failed(f"the run was restarted: {report}")
    bench.await_database_stop()
    watched.data_percent = bench.value(
        "select 100 * sum(value) filter (where name = 'time/data') / sum(value) from scalars"
        f" where run_uid = '{report['uid']}' and step > 1"
        " and name in ('time/data', 'time/compute', 'time/sync')"
    )
    return watched


def drop_from_cache(folder: Path) -> None:
    """Pages that the writer left would be read for free, and count against no limit."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def beyond_memory(bench: Bench) -> Result:
    runs = []
    with parquet(bench, "wide", math.ceil((10 * LIMIT_MIB << 20) / GROUP_BYTES)) as folder:
        spec = {
            "data": {"train": {"path": folder}},
            "model": {"type": "mlp", "hidden": [256, 128]},
            "training": {"epochs": 1, "batchSize": BATCH, "threads": 1},
        }
        with memory_group() as group:
            told = {} if group else {"resources": {"limits": {"memory": f"{LIMIT_MIB}Mi"}}}
            for _ in range(min(bench.repeats, 2)):
                drop_from_cache(folder)
                runs.append(watch(bench, spec | told, group))
    peaks, shares = [run.peak_mib(0, 1) for run in runs], [run.data_percent for run in runs]
    early, late = ([run.peak_mib(begin, begin + 0.5) for run in runs] for begin in (0, 0.5))
    limit = (
        "A cgroup enforced the limit." if group else "No cgroup could be made, so the limit was only stated."
    )
    return Result(
        [
            Row(
                f"Peak memory, {10 * SCALE:g} times the limit",
                "MiB",
                peaks,
                value=max(peaks),
                at_most=LIMIT_MIB,
            ),
            Row(
                "Peak, second half",
                "MiB",
                late,
                "first half",
                early,
                ratio(late, early),
                "the memory",
                at_most=1.1,
            ),
            Row("time/data in a step", "%", shares, value=median(shares), at_most=10),
        ],
        [limit],
    )

"""How the time and memory of `lockstep graph import` grow with the graph."""

import json
import os
import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import graphs
from bench.filling import SCALE
from bench.harness import TIMEOUT_SECONDS, Bench, Failed, finish, started
from bench.results import Result, Row, ratio

MILLIONS = (5, 15, 50)
EDGES_PER_ENTITY = 5
RELATIONS = 100
PARTITIONS = 4
LIMIT_MIB = 256


@dataclass
class Import:
    nanoseconds: float  # For each edge, as is the next.
    cpu_nanoseconds: float
    peak_mib: float


def peak_mib(pid: int) -> float:
    """The kernel's high-water mark. That of wait4 would start from this Python's."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), default=0)


def measure(bench: Bench, path: Path, edges: int) -> Import:
    folder, peak = bench.scratch / "imported", 0.0
    options = ["--partitions", str(PARTITIONS), "--memory", f"{LIMIT_MIB}Mi", "--json"]
    before, began = os.times(), time.perf_counter()
    with started(bench.lockstep("graph", "import", path, "--output", folder, *options)) as process:
        while process.poll() is None and time.perf_counter() < began + TIMEOUT_SECONDS:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.01)
        counts = json.loads(finish(process, seconds=10))["counts"]
    seconds, after = time.perf_counter() - began, os.times()
    shutil.rmtree(folder)
    if (counts["edges"]["train"]["total"], counts["entities"]["all"]["total"]) != (
        edges,
        edges // EDGES_PER_ENTITY,
    ):
        raise Failed(f"the import of {edges} edges gave {counts}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Import(1e9 * seconds / edges, 1e9 * cpu / edges, peak)


def millions(edges: int) -> str:
    return f"{edges / 1e6:g} million edges"


def against_smallest(what: str, samples: dict[int, list[float]]) -> list[Row]:
    least, *larger = samples
    base = samples[least]
    return [
        Row(
            f"{what}, {millions(edges)}",
            "ns",
            samples[edges],
            millions(least),
            base,
            ratio(samples[edges], base),
            "the time",
            at_most=1.5,
        )
        for edges in larger
    ]


def growth(bench: Bench) -> Result:
    paths = {
        max(round(size * 1e6 * SCALE), 1000 * size): bench.scratch / f"edges-{size}.tsv" for size in MILLIONS
    }
    try:
        for edges, path in paths.items():
            graphs.write_list(path, edges, edges // EDGES_PER_ENTITY, RELATIONS)
            with path.open("rb") as file:  # Else the import's own sync waits for it.
                os.fsync(file.fileno())
        runs = bench.in_turn({edges: partial(measure, bench, path, edges) for edges, path in paths.items()})
    finally:
        for path in paths.values():
            path.unlink(missing_ok=True)
    rows = against_smallest(
        "Time per edge", {edges: [run.nanoseconds for run in turns] for edges, turns in runs.items()}
    )
    rows += against_smallest(
        "CPU per edge", {edges: [run.cpu_nanoseconds for run in turns] for edges, turns in runs.items()}
    )
    for edges, turns in runs.items():
        peaks = [run.peak_mib for run in turns]
        rows.append(Row(f"Peak memory, {millions(edges)}", "MiB", peaks, value=max(peaks), at_most=LIMIT_MIB))
    return Result(rows)

"""All-reduce: against MPI in memory and over TCP, and against bare file I/O on GlusterFS."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import geometric_mean, median

from bench.harness import BUILD, LOCKSTEP, Bench, Command, Unavailable, finish, need, output, started
from bench.results import SPEED, Result, Row, Samples, ratio, size_name

KIB, MIB = 2**10, 2**20
SIZES = [4 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB]
FILE_SIZES = SIZES[:4]
PROGRAMS = BUILD / "tests/bench"
NODES = ["node1", "node2"]

Times = dict[int, float]  # Microseconds a round, by bytes.


def loop_options(sizes: Sequence[int], milliseconds: int = 300) -> list[str]:
    return ["--json", f"--milliseconds={milliseconds}", *(f"--size={size}" for size in sizes)]


def parse(text: str) -> Times:
    return {point["bytes"]: point["microseconds"] for point in json.loads(text)}


def ours(transport: str, workers: int) -> Command:
    return [LOCKSTEP, "bench", "allreduce", f"--transport={transport}", f"--workers={workers}"]


def open_mpi(*options: str) -> Command:
    launcher = [need("mpirun.openmpi"), "--allow-run-as-root", "-n", "2", "--bind-to", "core"]
    return [*launcher, "--mca", "pml", "ob1", *options, need(PROGRAMS / "allreduce_openmpi")]


def here(command: Command, options: Sequence[str]) -> Times:
    return parse(output([*command, *options]))


class Lab:
    """Two nodes, each with its own client mount of one GlusterFS volume."""

    def __init__(self, script: str) -> None:
        self.script = script

    def across(self, command: Command, ranks: int, options: Sequence[str]) -> Times:
        folder = f"/mnt/shared/{os.urandom(6).hex()}"
        output([self.script, "on", NODES[0], "mkdir", folder])
        processes = []
        with contextlib.ExitStack() as stack:
            for rank in range(ranks):
                there = [self.script, "on", NODES[rank * len(NODES) // ranks]]
                words = [*there, *command, *options, f"--folder={folder}", f"--rank={rank}"]
                processes.append(stack.enter_context(started(words)))
            outputs = [finish(process) for process in processes]
        return parse(outputs[0])


@contextlib.contextmanager
def lab() -> Iterator[Lab]:
    if not (script := os.environ.get("LOCKSTEP_TEST_LAB")):
        raise Unavailable("needs the lab cluster that LOCKSTEP_TEST_LAB names, for its GlusterFS mounts")
    if os.path.exists(folder := os.environ.setdefault("CLUSTER", "/var/tmp/lockstep-bench-lab")):
        raise Unavailable(f"a lab is already in {folder}; take it down, or name another folder in CLUSTER")
    try:
        output([script, "up", str(len(NODES))])
        yield Lab(script)
    finally:
        output([script, "down"])


def by_size(bench: Bench, subjects: Mapping[str, Callable[[], Times]]) -> dict[str, dict[int, Samples]]:
    runs = bench.in_turn(subjects)
    return {name: {size: [run[size] for run in side] for size in side[0]} for name, side in runs.items()}


def against_fastest(
    bench: Bench, label: str, commands: dict[str, Command], each: float, mean: float
) -> Result:
    """The first command is ours. At each size, the fastest of the others stands for them all."""
    times = by_size(bench, {name: partial(here, c, loop_options(SIZES)) for name, c in commands.items()})
    result = Result(raw={f"{name}, {size}": times[name][size] for name in times for size in SIZES})
    (_, own), *peers = times.items()
    for size in SIZES:
        _, peer, theirs = min((median(other[size]), name, other[size]) for name, other in peers)
        what = f"{label}, {size_name(size)}"
        result.rows.append(Row(what, "µs", own[size], peer, theirs, ratio(theirs, own[size]), SPEED, each))
    overall = geometric_mean(row.value for row in result.rows if row.value)
    result.rows.append(Row(f"{label}, geometric mean", value=overall, ratio_of=SPEED, at_least=mean))
    return result


def in_memory(bench: Bench) -> Result:
    commands = {
        "Lockstep": ours("volume", 2),
        "Open MPI": open_mpi("--mca", "btl", "self,vader"),
        "MPICH": [need("mpirun.mpich"), "-n", "2", "-bind-to", "core", need(PROGRAMS / "allreduce_mpich")],
    }
    return against_fastest(bench, "All-reduce", commands, each=1.5, mean=2)


def over_tcp(bench: Bench) -> Result:
    peer = open_mpi("--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")
    return against_fastest(bench, "tcp", {"Lockstep": ours("tcp", 2), "Open MPI, TCP": peer}, each=1, mean=1)


def on_gluster(bench: Bench) -> Result:
    commands = {"ours": ours("file", 2), "bare": [need(PROGRAMS / "bare_file")]}
    with lab() as nodes:
        subjects = {
            name: partial(nodes.across, c, 2, loop_options(FILE_SIZES)) for name, c in commands.items()
        }
        own, bare = by_size(bench, subjects).values()
    result = Result()
    for size in FILE_SIZES:
        what, slowdown = f"file on GlusterFS, {size_name(size)}", ratio(own[size], bare[size])
        peer = "a bare write and read"
        result.rows.append(Row(what, "µs", own[size], peer, bare[size], slowdown, "the time", at_most=1.5))
    return result

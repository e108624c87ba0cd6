"""Measures Lockstep and its peers in turn, on two cores, and prints medians, spread, ratios and targets."""

import argparse
import json
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from bench import (
    agent,
    cache,
    cluster,
    collectives,
    cost_check,
    data,
    graph,
    importing,
    linear,
    many_runs,
    mlp,
    page,
    saving,
    serving,
    slow_volume,
    store,
    tracking,
    uneven,
)
from bench.harness import BUILD, ROOT, Bench, Failed, Unavailable, finish, started
from bench.publish import publish
from bench.results import Result

SECTIONS: dict[str, tuple[Callable[[Bench], Result], str]] = {
    "allreduce": (collectives.in_memory, "all-reduce against Open MPI and MPICH"),
    "tcp": (collectives.over_tcp, "the tcp transport against Open MPI over TCP"),
    "file": (collectives.on_gluster, "the file transport against bare I/O; needs LOCKSTEP_TEST_LAB"),
    "mlp": (mlp.against_torch, "speed, accuracy and memory against PyTorch DDP"),
    "products": (mlp.against_products, "one rank against its matrix products alone"),
    "a9a": (linear.against_liblinear, "logistic regression against liblinear; needs LOCKSTEP_TEST_DATA"),
    "crowded": (mlp.crowded, "4 ranks on 2 cores against 2"),
    "rows": (linear.more_rows, "ten times the rows"),
    "start": (mlp.first_step, "from the command to its first step"),
    "cluster": (cluster.start_and_recovery, "start and recovery on Kubernetes; needs LOCKSTEP_TEST_LAB"),
    "volume": (slow_volume.time_to_accuracy, "the strategies over GlusterFS; needs LOCKSTEP_TEST_LAB"),
    "cache": (cache.on_and_off, "the parameter server with its cache on and off"),
    "uneven": (uneven.against_their_sum, "one of two workers four times slower; needs a writable cgroup"),
    "sparse": (linear.more_features, "a step on 10 million features against 10 thousand"),
    "parquet": (data.against_pyarrow, "Parquet to shuffled batches against pyarrow, on one core"),
    "stream": (data.beyond_memory, "training on ten times the memory limit; needs 4 GB of disk"),
    "saving": (saving.pause_against_write, "the pause for a checkpoint of 1 GB; needs 10 GB of memory"),
    "graph": (graph.against_pbg, "FB15k-237 against PyTorch-BigGraph; needs LOCKSTEP_TEST_DATA and _PBG"),
    "import": (importing.growth, "graph import of 5 to 50 million edges; needs 6 GB of disk"),
    "agent": (agent.delivery, "one agent's speed, memory and CPU; 500 agents; training in an outage"),
    "operator": (many_runs.thousand_pods, "100 runs of 10 workers; needs LOCKSTEP_TEST_LAB"),
    "store": (store.size_and_speed, "bytes a point, ingest, and thinning with 20 million points stored"),
    "serve": (
        serving.calls_and_viewers,
        "the read API with 10,000 runs and 5 million points; 100 live viewers",
    ),
    "page": (page.drawing, "the live page in Chromium, on the same database"),
    "mlflow": (tracking.against_mlflow, "the agent against MLflow's server, with MLflow's client"),
    "model": (cost_check.fit_and_check, "the cost model: fit, errors in % and predictions"),
}


def parse_options() -> argparse.Namespace:
    listing = "".join(f"\n  {name:10} {about}" for name, (_, about) in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"sections, all by default:{listing}\n\nThe status is 1 if a program failed.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="turns of each (default 3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every sample")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md and its chart")
    parser.add_argument("--from", dest="saved", type=Path, metavar="FILE", help="read --json's file instead")
    options = parser.parse_args()
    if options.saved and options.json:
        parser.error("--from measures nothing for --json to save")
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"the sections are {', '.join(SECTIONS)}, not {unknown[0]}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def build() -> None:
    targets = ["--parallel", str(os.cpu_count())]
    for command in (
        ["-S", str(ROOT), "-B", str(BUILD), "-DLOCKSTEP_TESTS=ON"],
        ["--build", str(BUILD), *targets],
    ):
        with started(["cmake", *command]) as process:
            finish(process, seconds=1800)


def keep_to_two_cores() -> None:
    """Every program inherits this, so that a larger machine measures the same thing."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < 2:
        raise Failed("the benchmarks need two cores")
    os.sched_setaffinity(0, list(cores.values())[:2])


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", cpu, re.MULTILINE)
    vectors = "AVX-512" if " avx512f" in cpu else "AVX2" if " avx2" in cpu else "no AVX2"
    kind = "a virtual machine" if " hypervisor" in cpu else "a machine"
    return f"Measured on 2 cores of {kind}: {name[1] if name else os.uname().machine}, {vectors}."


def measure(options: argparse.Namespace) -> tuple[dict[str, Result], bool]:
    """Returns the sections that gave figures, and whether any failed."""
    results, failed = {}, False
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        os.chmod(scratch, 0o711)  # Under root, the database runs as another user.
        bench = Bench(Path(scratch), options.repeats)
        for name in options.sections or SECTIONS:
            section, about = SECTIONS[name]
            print(f"\n== {name}: {about}", flush=True)
            began = time.monotonic()
            try:
                results[name] = section(bench)
                print(f"{results[name].markdown()}\n({time.monotonic() - began:.0f} s)", flush=True)
            except Unavailable as lack:
                print(f"skipped: {lack}")
            except Failed as failure:
                print(f"failed: {failure}")
                failed = True
            if options.json:
                sections = {name: asdict(result) for name, result in results.items()}
                options.json.write_text(json.dumps({"hardware": hardware(), "sections": sections}) + "\n")
    return results, failed


def load(path: Path, wanted: list[str]) -> tuple[str, dict[str, Result]]:
    try:
        saved = json.loads(path.read_text())
        sections = saved["sections"]
        return saved["hardware"], {
            name: Result.from_json(sections[name]) for name in wanted if name in sections
        }
    except (ValueError, KeyError, TypeError) as error:
        raise Failed(f"{path} is not a file that --json wrote: {error!r}") from None


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.saved:
        (machine, results), failed = load(options.saved, options.sections or list(SECTIONS)), False
        print(machine, *(f"== {name}\n{result.markdown()}" for name, result in results.items()), sep="\n\n")
    else:
        build()
        keep_to_two_cores()
        print(machine := hardware(), "Figures are medians, ± half their range.")
        results, failed = measure(options)
    if options.publish:
        publish(ROOT / "docs/performance.md", machine, results)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")

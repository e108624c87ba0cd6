"""The operator against a real API server and Postgres, with many runs at once."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.collectives import lab
from bench.harness import BUILD, ROOT, TIMEOUT_SECONDS, Bench, Failed, need, output
from bench.memory import family
from bench.results import Result, Row

RUNS, WORKERS, PORT, IDLE_SECONDS = 100, 10, 18080, 10
POSTGRES = Path("/usr/lib/postgresql/15/bin")


def wait_for(what: str, probe: Callable[[], object], pause: float = 0.2) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not probe():
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting for {what}")
        time.sleep(pause)


@contextlib.contextmanager
def postgres() -> Iterator[str]:
    """On a Unix socket, which the lab's network cannot hide. Gives its URL."""
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        user = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        if user:
            shutil.chown(folder, "postgres")
        control = [*user, need(POSTGRES / "pg_ctl"), "-D", f"{folder}/data"]
        output([*control, "init", "-o", "-U postgres -E UTF8 --no-locale --no-sync"])
        output([*control, "start", "-l", f"{folder}/log", "-o", f"-h '' -k {folder}"])
        try:
            yield f"host={folder} user=postgres"
        finally:
            output([*control, "stop", "-m", "immediate"])


class Operator:
    def __init__(self, script: str, pid: int) -> None:
        self.script, self.pid = script, pid

    def total(self, pattern: str) -> float:
        """The sum of its metrics that match."""
        fetch = ["curl", "-s", "--noproxy", "*", "-m", "10", f"http://127.0.0.1:{PORT}/metrics"]
        page = subprocess.run([self.script, "run", *fetch], capture_output=True, text=True, timeout=60).stdout
        return sum(map(float, re.findall(f"^lockstep_operator_{pattern} (.*)", page, re.MULTILINE)))

    def writes(self) -> float:
        return self.total(r'api_calls_total\{purpose="runs",method="(?!GET)\S*')

    def peak_mb(self) -> float:
        status = Path(f"/proc/{family(self.pid)[-1]}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextlib.contextmanager
def operator(script: str, url: str) -> Iterator[Operator]:
    options = ["--lease=bench", "--lease-namespace=default", "--address=127.0.0.1", f"--port={PORT}"]
    command = [script, "run", str(BUILD / "bin/lockstep-operator"), *options]
    environment = os.environ | {"LOCKSTEP_DATABASE_URL": url}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, process_group=0) as process:
        try:
            yield Operator(script, process.pid)
        finally:
            os.killpg(process.pid, 9)


def write_runs(path: Path) -> None:
    spec = {
        "workers": WORKERS,
        "data": {"train": {"path": "train.svm"}},
        "model": {"type": "logistic"},
        "podTemplate": {"spec": {"schedulerName": "none"}},
    }
    head: dict[str, Any] = {"apiVersion": "lockstep.dev/v1alpha1", "kind": "TrainingRun", "spec": spec}
    runs = [head | {"metadata": {"name": f"run-{number}"}} for number in range(RUNS)]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": runs}))


def one_turn(runs: Path) -> tuple[float, float, float]:
    """Seconds, megabytes and idle writes, on a new cluster."""
    with lab(), postgres() as url:
        script = os.environ["LOCKSTEP_TEST_LAB"]
        kubectl = [script, "run", "kubectl"]
        output([*kubectl, "create", "-f", ROOT / "manifests/crd.yaml"])
        output([*kubectl, "wait", "--for=condition=Established", "crd/trainingruns.lockstep.dev"])
        with operator(script, url) as subject:
            wait_for("the operator to lead", lambda: subject.total("leader"))
            began = time.perf_counter()
            output([*kubectl, "create", "-f", runs])
            wait_for("the pods", lambda: subject.total("pods") >= RUNS * WORKERS)
            seconds = time.perf_counter() - began
            if len(output([*kubectl, "get", "pods", "--no-headers"]).splitlines()) != RUNS * WORKERS:
                raise Failed("the API server does not have the pods that the operator counts")
            # The last news of each run is that its claim has no volume.
            reasons = [*kubectl, "get", "trainingruns", "-o=jsonpath={.items[*].status.reason}"]
            wait_for("the runs to settle", lambda: output(reasons).count("ClaimNotBound") == RUNS, pause=1)
            time.sleep(2)
            before = subject.writes()
            time.sleep(IDLE_SECONDS)
            if before < RUNS * WORKERS:
                raise Failed("the operator's metrics do not count its writes")
            return seconds, subject.peak_mb(), subject.writes() - before


def thousand_pods(bench: Bench) -> Result:
    need("curl")
    write_runs(runs := bench.scratch / "runs.json")
    turns = [one_turn(runs) for _ in range(bench.repeats)]
    seconds, megabytes, writes = ([turn[figure] for turn in turns] for figure in range(3))
    idle = f"writes in {IDLE_SECONDS} idle seconds, less the Lease's"
    return Result(
        [
            Row(f"{RUNS} runs to {RUNS * WORKERS:,} pods", "s", seconds, value=median(seconds), at_most=20),
            Row("the operator's memory", "MB", megabytes, value=median(megabytes), at_most=32),
            Row(idle, "", writes, value=max(writes), at_most=0),
        ]
    )

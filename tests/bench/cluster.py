"""How soon a run trains on a real cluster: after `kubectl apply`, and after a worker is killed."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import Bench, Failed, Unavailable
from bench.results import Result, Row, ratio
from cluster import lab
from cluster.harness import RUNS, Cluster, short_run
from support import wait_for


def first_step(cluster: Cluster, uid: str, attempt: int) -> float:
    """The time is the worker's own, so asking late and seldom costs nothing, and leaves the cores to it."""
    query = f"""select extract(epoch from min(time)) as time from lockstep.scalars
                where run_uid = '{uid}' and attempt = {attempt} and name = 'train/loss'"""
    time.sleep(6)
    return float(wait_for("a step", lambda: cluster.sql(query)[0]["time"], 90, pause=2))


def measure(cluster: Cluster, name: str) -> tuple[float, float]:
    run = short_run(
        name,
        model={"type": "mlp", "hidden": [256, 128]},
        training={"epochs": 100000, "batchSize": 250},
        checkpoint={"everySeconds": 1},
    )
    applied = time.time()
    uid = cluster.apply(run)
    started = first_step(cluster, uid, 0)
    victim = cluster.pod(name, 0, 1)
    killed = time.time()
    cluster.signal_worker(victim, "KILL")
    resumed = first_step(cluster, uid, 1)
    cluster.kubectl("delete", "trainingrun", name)
    return started - applied, resumed - killed


@contextmanager
def installed_lab(bench: Bench) -> Iterator[Cluster]:
    if not (script := os.environ.get("LOCKSTEP_TEST_LAB")):
        raise Unavailable("needs the lab cluster that LOCKSTEP_TEST_LAB names")
    os.environ.setdefault("CLUSTER", "/var/tmp/lockstep-bench-lab")
    (images := bench.scratch / "images").mkdir()
    try:
        with lab.running(Path(script).resolve(), images):
            cluster = Cluster([script, "run"], None, lab.SHARED_CLASS, RUNS)
            cluster.install()
            yield cluster
    except AssertionError as failure:
        raise Failed(str(failure)) from None


def start_and_recovery(bench: Bench) -> Result:
    with installed_lab(bench) as cluster:
        turns = [measure(cluster, f"bench-{turn}") for turn in range(bench.repeats)]
    starts, recoveries = [turn[0] for turn in turns], [turn[1] for turn in turns]
    return Result(
        [
            Row("Apply to first step, 2 workers", "s", starts, value=ratio(starts, [1]), at_most=5),
            Row("Killed worker to next step", "s", recoveries, value=ratio(recoveries, [1]), at_most=10),
        ]
    )

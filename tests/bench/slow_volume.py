"""The strategies' time to one accuracy on two nodes whose shared volume is slow."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import count
from statistics import median

import yaml  # type: ignore[import]

from bench.cluster import installed_lab
from bench.harness import ROOT, Bench, Failed
from bench.results import Result, Row, ratio
from cluster import lab
from cluster.harness import Cluster

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
ACCURACY = 0.87 if SCALE >= 1 else 0.8
THROUGH_VOLUME = ["local-sgd", "easgd"]
THROUGH_NETWORK = ["asgd", "downpour", "parameter-server"]
CLAIM = "slow"


def make_claim(cluster: Cluster) -> None:
    """One for all runs, since the lab has few shared volumes."""
    spec = {
        "accessModes": ["ReadWriteMany"],
        "storageClassName": lab.SHARED_CLASS,
        "resources": {"requests": {"storage": "1Gi"}},
    }
    cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": CLAIM}, "spec": spec}
    )


def seconds_to_goal(cluster: Cluster, strategy: str, seeds: Iterator[int]) -> float:
    """Of the first example, with a worker on each node."""
    seed = next(seeds)
    name = f"{strategy}-{seed}"
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"lockstep.dev/run": name}},
    }
    run = yaml.safe_load((ROOT / "manifests/examples/fashion-mlp.yaml").read_text())
    run["metadata"]["name"] = name
    run["spec"]["goal"]["atLeast"] = ACCURACY
    run["spec"]["training"]["threads"] = 1
    run["spec"].update(
        seed=seed,
        sync={"strategy": strategy},
        volume={"claimName": CLAIM},
        podTemplate={
            "spec": {
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
            }
        },
    )
    uid = cluster.apply(run)
    # This watches, where polling would take the cores from the workers.
    cluster.kubectl("wait", "--for=condition=Recorded", f"trainingrun/{name}", "--timeout=600s", timeout=620)
    status = cluster.resource(name)["status"]
    if (status["reason"], status["attempt"]) != ("GoalReached", 0):
        raise Failed(f"{name} ended in attempt {status['attempt']} with {status['message']}")
    (row,) = cluster.sql(f"select seconds_to_goal from lockstep.runs where uid = '{uid}'")
    cluster.kubectl("delete", "trainingrun", name)
    return float(row["seconds_to_goal"])


def report(seconds: dict[str, list[float]]) -> Result:
    """The target is on the best of those that use the volume, as allreduce does."""
    best = min(THROUGH_VOLUME, key=lambda strategy: median(seconds[strategy]))
    return Result(
        [
            Row(
                f"{strategy} to {ACCURACY:.0%}{', by TCP' if strategy in THROUGH_NETWORK else ''}",
                "s",
                seconds[strategy],
                "allreduce",
                seconds["allreduce"],
                ratio(seconds[strategy], seconds["allreduce"]),
                "the time",
                at_most=0.333 if strategy == best else None,
            )
            for strategy in THROUGH_VOLUME + THROUGH_NETWORK
        ]
    )


def time_to_accuracy(bench: Bench) -> Result:
    with installed_lab(bench) as cluster:
        make_claim(cluster)
        strategies = ["allreduce", *THROUGH_VOLUME, *THROUGH_NETWORK]
        return report(
            bench.in_turn({name: partial(seconds_to_goal, cluster, name, count()) for name in strategies})
        )

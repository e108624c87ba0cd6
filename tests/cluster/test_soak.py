"""Half an hour of mixed runs under random faults, with people watching."""

import collections
import itertools
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import graphs
from cluster import lab
from cluster.harness import SYSTEM, condition
from cluster.pod_processes import need_processes
from cluster.soak import faults
from cluster.soak.usage import Usage
from cluster.soak.workloads import FAR, NEAR, WORKLOADS
from support import ROOT, unavailable, wait_for

SECONDS = 60 * float(os.environ.get("LOCKSTEP_TEST_SOAK_MINUTES", 30))
USERS, PATIENCE = 3, 900
RESULTS = re.compile(
    r"lists/\w+\.tsv|runs/[^/]+/[^/]+/"
    r"(checkpoints/count.*|graph/.+|attempt-\d+/graph-plan.json|"
    r"attempt-\d+/step-\d+(\.h5|\.json|/.+|-rank-\d\.own))"
)


class Soak:
    def __init__(self, cluster, seed):
        self.cluster, self.rng = cluster, random.Random(seed)
        self.numbers, self.checksums = itertools.count(), {}
        self.finished, self.hits, self.wrong = collections.Counter(), collections.Counter(), []

    def see_through(self, workload, name):
        cluster = self.cluster
        uid = cluster.apply(workload.document(cluster, name))
        if workload.meddle:
            cluster.wait(name, PATIENCE, True, step=bool)
            workload.meddle(cluster, name)
        if workload.outcome != ("Failed", "Deleted"):
            status = self.recorded_status(name)
            assert (status["phase"], status["reason"]) == workload.outcome, status
            assert condition(status, "Recorded")["reason"] == "InDatabase", status
            assert "ResourcesUnreadable" not in cluster.described_events(name)
            if workload.check:
                workload.check(cluster, uid, status)
            if workload.repeats:
                query = f"select checksum from lockstep.checkpoints where path = '{status['checkpoint']}'"
                (row,) = cluster.sql(query)
                assert row == self.checksums.setdefault(workload.name, row), status
        cluster.kubectl("delete", "trainingrun", name, "--ignore-not-found")
        wait_for("its outcome in Postgres", lambda: cluster.outcome(uid) == workload.outcome, 120, pause=2)

    def recorded_status(self, name):
        def probe():
            status = self.cluster.resource(name).get("status", {})
            recorded = {"type": "Recorded", "status": "True"}.items()
            return any(recorded <= item.items() for item in status.get("conditions", [])) and status

        return wait_for(f"{name} to be recorded", probe, PATIENCE, pause=2)

    def run(self, workload):
        name = f"{workload.name}-{next(self.numbers)}"
        try:
            self.see_through(workload, name)
            self.finished[workload.name] += 1
        except AssertionError as error:
            self.wrong.append(f"{name}: {error}")
            print(self.wrong[-1], self.cluster.report(), flush=True)
            self.cluster.kubectl("delete", "trainingrun", name, "--ignore-not-found")

    def use(self, seed, end):
        rng = random.Random(seed)
        while True:
            for workload in rng.sample(WORKLOADS, len(WORKLOADS)):
                if time.monotonic() > end:
                    return
                self.run(workload)

    def strike(self, weights, end, each_time=lambda: None):
        while time.monotonic() < end:
            (fault,) = self.rng.choices(list(weights), list(weights.values()))
            self.hits[fault.__name__] += bool(fault(self.cluster, self.rng))
            for _ in range(self.rng.randint(2, 12)):
                each_time()
                time.sleep(1)


def start_viewer(cluster, server):
    address = f"{server['status']['podIP']}:{server['spec']['containers'][0]['ports'][0]['containerPort']}"
    command = [*cluster.prefix, sys.executable, ROOT / "tests/cluster/soak/viewer.py", address]
    viewer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print(cluster.secret("lockstep-dashboard", namespace=SYSTEM)["token"], file=viewer.stdin, flush=True)
    return viewer


def make_claims(cluster, scratch):
    shared = cluster.shared_volume()
    cluster.make_claim(NEAR)
    cluster.make_claim(FAR, shared["accessMode"], storageClassName=shared["storageClassName"])
    graphs.write_splits(scratch / "lists")
    cluster.lockstep("cp", "-n", cluster.namespace, scratch / "lists", f"{FAR}:lists")


def files_on(cluster, claim):
    volume = cluster.get("pv", cluster.get("pvc", claim)["spec"]["volumeName"])["spec"]
    folder = volume.get("local", volume.get("hostPath"))["path"]
    find = ["find", folder, "!", "-type", "d", "-printf", r"%P\n"]
    node = lab.NODES[0]
    if "local" in volume:  # The other node has another volume at that path.
        (node,) = volume["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"]
    return cluster.on_node(node, *find).splitlines()


def leftovers(cluster):
    objects = cluster.kubectl("get", "pods,secrets,services", "-l", "lockstep.dev/uid", "-o", "name")
    logins = cluster.sql("select rolname from pg_roles where rolname like 'lockstep\\_run\\_%'")
    files = {path for claim in (NEAR, FAR) for path in files_on(cluster, claim)}
    assert any(path.endswith(".h5") for path in files)
    return objects.stdout.split() + logins + sorted(path for path in files if not RESULTS.fullmatch(path))


@pytest.mark.full
@pytest.mark.timeout(SECONDS + 3 * PATIENCE)
def test_soak(cluster, tmp_path):
    if cluster.image:
        unavailable("needs LOCKSTEP_TEST_LAB, to reach into the nodes")
    need_processes(cluster)
    make_claims(cluster, tmp_path)
    seed = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))
    soak = Soak(cluster, seed)
    with ThreadPoolExecutor(USERS) as pool:
        list(pool.map(soak.run, [workload for workload in WORKLOADS if workload.repeats]))  # Undisturbed.
        start = time.monotonic()
        users = [pool.submit(soak.use, USERS * seed + user, start + SECONDS) for user in range(USERS)]
        # The operator dies only at first: a leak shows in a process that has lived long.
        soak.strike({**faults.USUAL, faults.kill_the_operators: 5}, start + SECONDS / 10)
        usage = Usage(cluster)
        with start_viewer(cluster, usage.server) as viewer:
            soak.strike(faults.USUAL, start + SECONDS, usage.sample)
            statuses = json.loads(viewer.communicate(timeout=120)[0])
        for user in users:
            user.result()

    print(f"runs: {dict(soak.finished)}\nfaults: {dict(soak.hits)}\nanswers: {statuses}")
    for name in usage.pids:
        print("{}, by quarter: {} KiB, {} descriptors".format(name, *usage.quarters(name)))
    deadline = time.monotonic() + 150  # The operator looks for forgotten logins once a minute.
    while (left := leftovers(cluster)) and time.monotonic() < deadline:
        time.sleep(5)
    print("left:", *left, sep="\n  ")
    assert not soak.wrong and not left
    assert len(soak.finished) == len(WORKLOADS) and all(soak.hits[fault.__name__] for fault in faults.USUAL)
    assert statuses["200"] and statuses["101"] and "500" not in statuses
    usage.assert_flat()

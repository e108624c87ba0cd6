"""These tests install Lockstep into a cluster that is theirs alone: see docs/cluster.md."""

import contextlib
import os
from pathlib import Path

import pytest

from cluster import lab
from cluster.harness import SYSTEM, Cluster
from support import unavailable

RUNS = "lockstep-tests"


@pytest.fixture(scope="session")
def bare_cluster(tmp_path_factory):
    script, image = os.environ.get("LOCKSTEP_TEST_LAB"), os.environ.get("LOCKSTEP_TEST_IMAGE")
    if script:
        script = Path(script).resolve()
        with lab.running(script, tmp_path_factory.mktemp("images")):
            yield Cluster([script, "run"], None, lab.SHARED_CLASS, RUNS)
    elif image:
        cluster = Cluster([], image, os.environ.get("LOCKSTEP_TEST_SHARED_CLASS"), RUNS)
        with removing_lockstep(cluster):
            yield cluster
    else:
        unavailable("needs LOCKSTEP_TEST_IMAGE and a KUBECONFIG, or LOCKSTEP_TEST_LAB")


@contextlib.contextmanager
def removing_lockstep(cluster):
    definition = "crd/trainingruns.lockstep.dev"
    taken = cluster.kubectl("get", definition, f"ns/{SYSTEM}", f"ns/{RUNS}", "--ignore-not-found").stdout
    assert not taken, f"these tests would remove what this cluster already has:\n{taken}"
    try:
        yield
    finally:
        cluster.kubectl("delete", f"ns/{RUNS}", "--ignore-not-found", check=False)
        cluster.kubectl("delete", "-f", lab.ROOT / "manifests/install.yaml", namespace=SYSTEM, check=False)


@pytest.fixture(scope="session")
def installed(bare_cluster):
    """After a default `helm install`. Both namespaces enforce the strictest Pod Security level."""
    cluster = bare_cluster
    for namespace in [SYSTEM, RUNS]:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
        )
    values = []
    if cluster.image:
        repository, tag = cluster.image.rsplit(":", 1)
        values = ["--set-string", f"image.repository={repository},image.tag={tag}"]
    cluster.call("helm", "install", "lockstep", lab.CHART, "-n", SYSTEM, *values)
    try:
        cluster.wait_installed()
    except AssertionError:
        print(cluster.report())
        raise
    return cluster


@pytest.fixture
def cluster(installed, request):
    failures = request.session.testsfailed
    yield installed
    if request.session.testsfailed > failures:
        print(installed.report())
    installed.kubectl("delete", "trainingruns", "--all", "--wait=false")

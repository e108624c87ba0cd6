"""`kubectl lockstep doctor`. Each verdict has its real cause, in a namespace of the test's own."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from cluster import lab
from cluster.engineer import Engineer
from cluster.harness import SYSTEM, Cluster
from cluster.together import together
from support import BIN, unavailable, wait_for


@contextlib.contextmanager
def own_namespace(cluster, name):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    own = Cluster(cluster.prefix, cluster.image, cluster.shared_class, name)
    try:
        own.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=90s")
        yield own
    finally:
        cluster.kubectl("delete", "namespace", name, "--wait=false")


def by_name(result):
    report = json.loads(result.stdout)
    failed = any(check["verdict"] == "failed" for check in report["checks"])
    assert (report["ok"], result.returncode) == (not failed, int(failed))
    assert all(("fix" in check) == (check["verdict"] in ("warning", "failed")) for check in report["checks"])
    return {check["check"]: check for check in report["checks"]}


def doctor(cluster, *arguments):
    command = ["doctor", "--cluster", "-n", cluster.namespace, "--json", *arguments]
    return by_name(cluster.lockstep(*command, check=False, timeout=400))


def says(check, verdict, words):
    assert check["verdict"] == verdict and words in check["message"] + check.get("fix", ""), check


def assert_cleans_up(cluster):
    assert cluster.get("pods")["items"] == []
    wait_for("its claim to go", lambda: "doctor" not in cluster.kubectl("get", "pvc").stdout, 90, pause=1)


def host_claim(cluster, name, folder, mode):
    """Each node gets a folder of its own, which claims to be shared."""
    if not cluster.prefix:
        unavailable("needs the lab's nodes")
    for node in lab.NODES:
        cluster.on_node(node, "mkdir", "-m", mode, folder)
    spec = {"accessModes": ["ReadWriteMany"], "storageClassName": name, "hostPath": {"path": folder}}
    cluster.apply(lab.volume(name, **spec))
    cluster.make_claim(name, "ReadWriteMany", storageClassName=name)


@together
def test_a_shared_class_is_tried_on_two_nodes(cluster):
    shared = ["--storage-class", cluster.shared_volume()["storageClassName"], "--access-mode=ReadWriteMany"]
    with own_namespace(cluster, "doctor-shared") as own:
        found = doctor(own, *shared)
        assert_cleans_up(own)
    for name in "cluster definition operator database schema login tls rights pod-security quota".split():
        assert found[name]["verdict"] == "ok", found[name]
    volume = found["volume"]
    assert "sums are right" in volume["message"] and "direct file I/O" in volume["message"], volume
    slow = volume["latencyMicroseconds"] > 2000 or volume["megabytesPerSecond"] < 100
    assert len(volume["nodes"]) == 2 and ("local-sgd" in volume.get("fix", "")) == slow


@pytest.mark.full
@together
def test_missing_rights_a_spent_quota_and_an_unbound_claim(cluster, tmp_path):
    with own_namespace(cluster, "doctor-poor") as own:
        carol = Engineer(own, "carol", tmp_path)
        found = by_name(carol.lockstep("doctor", "--json", status=1))
        says(found["definition"], "ok", "has the fields")
        says(found["operator"], "skipped", "an admin can")
        says(found["database"], "failed", "--role lockstep-results")
        says(found["rights"], "failed", "create trainingruns")

        own.make_claim("unbound", storageClassName="absent")
        own.kubectl("create", "quota", "small", "--hard=requests.storage=1Gi,pods=5")
        own.kubectl("wait", "--for=jsonpath={.status.used.pods}=0", "quota/small", "--timeout=90s")
        found = doctor(own, "--claim", "unbound", "--timeout", "1")
        says(found["quota"], "failed", "used up: requests.storage 1Gi of 1Gi")
        says(found["volume"], "failed", "is not bound")
        assert_cleans_up(own)


@pytest.mark.full
@together
def test_volumes_that_cannot_be_written_or_are_not_shared(cluster):
    with own_namespace(cluster, "doctor-volumes") as own:
        host_claim(own, "locked", "/mnt/local/locked", "755")
        says(doctor(own, "--claim", "locked")["volume"], "failed", "user 65532 cannot make a folder")
        host_claim(own, "apart", "/mnt/local/apart", "777")
        says(doctor(own, "--claim=apart", "--timeout=30")["volume"], "failed", "do not see each other's")
        assert [own.on_node(node, "ls", "-A", "/mnt/local/apart") for node in lab.NODES] == ["", ""]
        own.make_claim("near")
        near = doctor(own, "--claim", "near")["volume"]  # On a busy node it is slow, which is a warning.
        assert near["verdict"] in ("ok", "warning") and "on 1 node" in near["message"], near
        says(doctor(own, "--claim", "absent")["volume"], "failed", "there is no claim")
        assert_cleans_up(own)


@pytest.mark.full
@together
def test_ctrl_c_removes_the_pods_and_the_claim(cluster):
    with own_namespace(cluster, "doctor-interrupted") as own:
        command = [BIN / "lockstep", "doctor", "--cluster", "-n", own.namespace, "--storage-class", "absent"]
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen([*own.prefix, *command], **options) as process:
            wait_for("its pod", lambda: own.get("pods")["items"], 180, pause=1)
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does; the lab has a wrapper in between.
            assert "interrupted" in process.communicate(timeout=120)[1] and process.returncode == 1
        assert_cleans_up(own)


@pytest.mark.full
@together
def test_a_policy_that_refuses_pods_and_a_quota_on_limits(cluster):
    with own_namespace(cluster, "doctor-strict") as own:
        own.kubectl("create", "quota", "limits", "--hard=limits.memory=1Gi")
        least = {"limits": [{"type": "Pod", "min": {"cpu": "1"}}]}
        own.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "least"}, "spec": least})
        wait_for("the quota's count", lambda: own.get("quota", "limits")["status"], 90, pause=1)
        found = doctor(own)
        says(found["pod-security"], "failed", "minimum cpu usage")
        says(found["quota"], "warning", "must state limits.memory")
    assert "no namespace" in cluster.lockstep("doctor", "--cluster", "-n", "absent", check=False).stdout


@pytest.mark.full
@pytest.mark.timeout(600)
def test_a_broken_installation(cluster):
    def scale(workload, replicas):
        cluster.kubectl("scale", workload, f"--replicas={replicas}", namespace=SYSTEM)

    def change_definition(**change):
        path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/stallSeconds"
        patch = json.dumps([{"path": path, **change}])
        cluster.kubectl("patch", "crd", "trainingruns.lockstep.dev", "--type=json", "-p", patch)

    (version,) = cluster.get("crd", "trainingruns.lockstep.dev")["spec"]["versions"]
    field = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["stallSeconds"]
    try:
        change_definition(op="remove")
        scale("deployment/lockstep-operator", 0)
        scale("statefulset/lockstep-postgres", 0)
        cluster.kubectl("wait", "--for=delete", "pod/lockstep-postgres-0", "--timeout=90s", namespace=SYSTEM)
        found = doctor(cluster)
        says(found["definition"], "failed", "it lacks spec.stallSeconds")
        says(found["operator"], "failed", "kubectl scale")
        says(found["database"], "failed", "Check that Postgres")
        assert "kubectl lockstep doctor" in cluster.lockstep("--cluster", "runs", check=False).stderr
    finally:
        change_definition(op="add", value=field)
        scale("deployment/lockstep-operator", 2)
        scale("statefulset/lockstep-postgres", 1)
        cluster.wait_installed()

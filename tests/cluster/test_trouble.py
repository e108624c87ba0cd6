"""Runs that meet bad input, faults and deletion."""

import json
import time

from cluster.harness import SYSTEM, endless_run, short_run
from support import wait_for


def test_bad_data_fails_once(cluster):
    rows = "1 1:0.5\n-1 2:1\n1 1:oops\n-1 2:2\n"
    cluster.kubectl("create", "configmap", "bad-data", f"--from-literal=train.svm={rows}")
    template = {
        "volumes": [{"name": "data", "configMap": {"name": "bad-data"}}],
        "containers": [{"name": "worker", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
    }
    data = {"train": {"path": "/data/train.svm"}}
    uid = cluster.apply(short_run("bad-data", data=data, podTemplate={"spec": template}))
    status = cluster.wait("bad-data", phase="Failed")
    assert (status["reason"], status["attempt"]) == ("InvalidData", 0)
    cluster.wait_settled("bad-data")
    events = cluster.described_events("bad-data")
    assert "/data/train.svm" in events and "oops" in events
    assert "line 3" in events or "train.svm:3" in events
    assert cluster.outcome(uid) == ("Failed", "InvalidData")
    assert {pod["metadata"]["labels"]["lockstep.dev/attempt"] for pod in cluster.pods("bad-data")} == {"0"}


def test_status_says_what_keeps_a_run_from_starting(cluster):
    cluster.make_claim("waiting")
    templates = {
        "refused": {"hostNetwork": True},
        "homeless": {"nodeSelector": {"no-such": "label"}},
        "imageless": {"containers": [{"name": "worker", "image": "absent:1", "imagePullPolicy": "Never"}]},
    }
    for name, spec in templates.items():
        cluster.apply(short_run(name, workers=1, volume={"claimName": "waiting"}, podTemplate={"spec": spec}))
    cluster.apply(short_run("late", volume={"claimName": "never"}, startDeadlineSeconds=3))
    assert "PodSecurity" in cluster.wait("refused", reason="PodRefused")["message"]
    cluster.wait("homeless", reason="Unschedulable", message=lambda text: "selector" in (text or ""))
    assert "absent:1" in cluster.wait("imageless", reason="ErrImageNeverPull")["message"]
    assert "never does not exist" in cluster.wait("late", reason="StartDeadlineExceeded")["message"]


def test_run_outlives_its_operator_and_a_worker_until_it_is_deleted(cluster):
    uid = cluster.apply(endless_run("survivor"))
    cluster.wait("survivor", phase="Running", step=bool)
    first_pods = cluster.names("pods", uid)

    cluster.kubectl("delete", "pod", "-l", "app.kubernetes.io/component=operator", namespace=SYSTEM)
    step = cluster.wait("survivor", phase="Running")["step"]
    status = cluster.wait("survivor", step=lambda now: now > step)
    assert (status["attempt"], cluster.names("pods", uid)) == (0, first_pods)

    cluster.kubectl("delete", "pod", first_pods[1], "--wait=false")
    assert cluster.wait("survivor", phase="Running", attempt=1)["restarts"] == 0
    wait_for(
        "the old pods to go", lambda: not set(first_pods) & set(cluster.names("pods", uid)), 60, pause=0.5
    )
    query = f"select distinct rank from lockstep.resources where run_uid = '{uid}' and attempt = 1"
    wait_for("the new agents to log in", lambda: len(cluster.sql(query)) == 2, pause=0.5)
    assert cluster.has_login(uid)

    cluster.kubectl("delete", "trainingrun", "survivor", "--timeout=90s")
    wait_for("the pods to go", lambda: not cluster.names("pods", uid), pause=0.5)
    assert cluster.outcome(uid) == ("Failed", "Deleted") and not cluster.has_login(uid)
    assert cluster.ranks_in("scalars", uid) == [0, 1]
    assert len(cluster.names("pvc", uid)) == 1
    events = cluster.sql(f"select reason from lockstep.events where run_uid = '{uid}' order by time")
    assert [row["reason"] for row in events].count("Started") == 2 and events[-1]["reason"] == "Deleted"


def test_run_torn_from_its_finalizer_loses_its_login(cluster):
    """A pod that does not end, as on a lost node, holds the run until its user loses patience."""
    uid = cluster.apply(short_run("torn", workers=1, podTemplate={"spec": {"schedulerName": "none"}}))
    (pod,) = wait_for("its pod", lambda: cluster.names("pods", uid), pause=0.5)
    wait_for("its login", lambda: cluster.has_login(uid), pause=0.5)

    def set_finalizers(target, finalizers):
        patch = json.dumps({"metadata": {"finalizers": finalizers}})
        cluster.kubectl("patch", target, "--type=merge", "-p", patch)

    set_finalizers(f"pod/{pod}", ["example.com/hold"])
    try:
        cluster.kubectl("delete", "trainingrun", "torn", "--wait=false")
        cluster.wait_recorded("torn")
        assert cluster.has_login(uid)
        set_finalizers("trainingrun/torn", None)
        wait_for("its login to go", lambda: not cluster.has_login(uid), pause=0.5)
    finally:
        set_finalizers(f"pod/{pod}", None)
    assert cluster.outcome(uid) == ("Failed", "Deleted")


def test_training_does_not_wait_for_postgres(cluster):
    def scale(replicas):
        cluster.kubectl("scale", "statefulset/lockstep-postgres", f"--replicas={replicas}", namespace=SYSTEM)

    scale(0)
    try:
        cluster.kubectl("wait", "--for=delete", "pod/lockstep-postgres-0", "--timeout=60s", namespace=SYSTEM)
        uid = cluster.apply(short_run("offline", workers=1, volume={"retain": False}))
        status = cluster.wait("offline", phase="Succeeded")
        assert not [c for c in status["conditions"] if (c["type"], c["status"]) == ("Recorded", "True")]
    finally:
        scale(1)
    cluster.wait_recorded("offline")
    assert cluster.outcome(uid) == ("Succeeded", "Completed")

    cluster.kubectl("delete", "trainingrun", "offline", "--timeout=90s")
    wait_for("its claim and Secret to go", lambda: not cluster.names("pvc,secrets", uid), 60, pause=0.5)


def test_next_operator_keeps_the_timers_and_tells_what_the_last_did_not(cluster):
    """https://github.com/kubeflow/trainer/issues/3358, https://github.com/kubeflow/trainer/issues/1533"""
    operator = "deployment/lockstep-operator"
    replicas = cluster.get(operator, namespace=SYSTEM)["spec"]["replicas"]
    stuck = {"volume": {"claimName": "never"}}
    began = time.monotonic()
    expiring = cluster.apply(short_run("expiring", startDeadlineSeconds=1, **stuck))
    overdue = cluster.apply(short_run("overdue", **stuck))
    cluster.wait_settled("expiring")
    cluster.wait("overdue", reason="ClaimNotFound")

    cluster.kubectl("scale", operator, "--replicas=0", namespace=SYSTEM)
    try:
        pods = ["pods", "-l", "app.kubernetes.io/component=operator"]
        wait_for("it to end", lambda: not cluster.get(*pods, namespace=SYSTEM)["items"], 60, pause=0.5)
        # Both fall due a few seconds after the next operator has started.
        age = int(time.monotonic() - began)
        cluster.patch("expiring", ttlSecondsAfterFinished=age + 5)
        cluster.patch("overdue", activeDeadlineSeconds=age + 5)
        # What an operator leaves that is killed just after it has stored a status.
        failure = {"reason": "Crashed", "message": "rank 1 was killed"}
        status = {"phase": "Restarting", "attempt": 1, "lastFailure": {"attempt": 0, **failure}, **failure}
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        cluster.kubectl("patch", "trainingrun/overdue", *patch)
    finally:
        cluster.kubectl("scale", operator, f"--replicas={replicas}", namespace=SYSTEM)
    assert cluster.wait("overdue", phase="Failed")["reason"] == "DeadlineExceeded"
    cluster.wait_settled("overdue")
    cluster.kubectl("wait", "--for=delete", "trainingrun/expiring", "--timeout=60s")
    assert cluster.story(overdue).count("Crashed") == 1
    assert cluster.outcome(expiring) == ("Failed", "StartDeadlineExceeded")

"""Faults, suspension, resizing and users' own trainers. The scenarios run side by side."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import lab
from cluster.harness import SYSTEM, TEN_THOUSAND_IMAGES, one_pod_a_node, short_run
from support import unavailable, wait_for

STEPS, ROWS = 400, 40000
# Small requests, so that all the runs fit on one node.
FAST = {"requests": {"cpu": "10m"}}
SLOW = {**FAST, "limits": {"cpu": "50m"}}
UNLIMITED = {"limits": None}
SAFE_NODE, DOOMED_NODE = lab.NODES
PATIENCE = 420
QUEUE = "kueue.x-k8s.io/"
# Events that depend on how busy the machine is.
INCIDENTAL = {"Unschedulable", "ClaimNotBound"}

pytestmark = pytest.mark.timeout(720)


def scenario(body):
    """Makes a test of a function that takes a Stage. All that are selected start with the first."""

    def test(outcomes):
        outcomes[body].result()

    test.__name__, test.__doc__, test.body = body.__name__, body.__doc__, body
    return test


@pytest.fixture(scope="module")
def outcomes(installed, request):
    tests = [item.function for item in request.session.items if item.module is request.module]
    failures = request.session.testsfailed
    with ThreadPoolExecutor(len(tests) + 1) as pool:
        stage = Stage(installed, pool)
        yield {test.body: pool.submit(test.body, stage) for test in tests}
    if request.session.testsfailed > failures:
        print(installed.report())
    installed.kubectl("delete", "trainingruns", "--all", "--wait=false")


class Stage:
    def __init__(self, cluster, pool):
        self.cluster, self.in_lab = cluster, not cluster.image
        self.placement = {"nodeSelector": {"kubernetes.io/hostname": SAFE_NODE}} if self.in_lab else {}
        cluster.make_claim(lab.SAFE_CLAIM)
        self.undisturbed = pool.submit(lambda: self.finish("calm", self.start("calm", resources=FAST)))
        self.wait = functools.partial(cluster.wait, seconds=PATIENCE)

    def need_lab(self):
        if not self.in_lab:
            unavailable("needs LOCKSTEP_TEST_LAB, to reach into a node")

    def start(self, name, **spec):
        """The run crawls until its CPU limit is lifted, so that a fault finds it under way."""
        defaults = {
            # Else a tight memory limit would choose streaming, and so another order.
            "data": {"train": TEN_THOUSAND_IMAGES, "shuffle": "global"},
            "model": {"type": "mlp", "hidden": [768]},
            "optimizer": {"type": "adam"},
            "training": {"epochs": 4, "batchSize": ROWS // STEPS, "threads": 1},
            "checkpoint": {"everySteps": 100},
            "volume": {"claimName": lab.SAFE_CLAIM},
            "resources": SLOW,
        }
        return self.cluster.apply(short_run(name, **{**defaults, **spec}))

    def under_way(self, name, **spec):
        """Returns once it has made steps. Later attempts run at full speed."""
        uid = self.start(name, **spec)
        self.wait(name, phase="Running", step=bool)
        self.cluster.patch(name, resources=UNLIMITED)
        return uid

    def finish(self, name, uid):
        """Returns the model's checksum."""
        status = self.wait(name, phase="Succeeded")
        assert (status["step"], status["samples"]) == (STEPS, ROWS)
        self.cluster.wait_settled(name)
        query = f"select checksum from lockstep.checkpoints where run_uid = '{uid}' and step = {STEPS}"
        (row,) = self.cluster.sql(query)
        if self.in_lab and status["claimName"] == lab.SAFE_CLAIM:
            folder = f"{lab.SAFE_FOLDER}/runs/{name}/{uid}"
            files = self.cluster.on_node(SAFE_NODE, "find", folder, "-type", "f")
            assert ".h5" in files and "/exchange/" not in files
        return row["checksum"]

    def story(self, uid):
        return [reason for reason in self.cluster.story(uid) if reason not in INCIDENTAL]

    def assert_unharmed(self, name, uid, story, restarts):
        assert self.finish(name, uid) == self.undisturbed.result()
        assert self.story(uid) == story
        status = self.wait(name, phase="Succeeded")
        assert status["restarts"] == restarts
        wait_for("the old pods to go", lambda: len(self.cluster.pods(name)) == 2, 60, pause=1)
        return status

    def own_run(self, name, script=None, pod=(), **spec):
        defaults = {"workers": 2, "volume": {"enabled": False}}
        defaults |= {"podTemplate": {"spec": self.placement | dict(pod)}}
        return self.cluster.shell_run(name, script, **{**defaults, **spec})

    def logs(self, uid):
        query = f"select attempt, rank, text from lockstep.logs where run_uid = '{uid}'"
        return {(int(row["attempt"]), int(row["rank"])): row["text"] for row in self.cluster.sql(query)}


@pytest.mark.full  # Kubernetes takes a minute to give a node up.
@scenario
def test_lost_node(stage):
    """https://github.com/kubeflow/trainer/issues/2072"""
    stage.need_lab()
    cluster = stage.cluster
    spread = {"volume": cluster.shared_volume(), "podTemplate": one_pod_a_node("lost")}
    uid = stage.start("lost", sync={"transport": "tcp"}, **spread)
    stage.wait("lost", phase="Running", step=bool)
    cluster.patch("lost", podTemplate=None, resources={"limits": {"cpu": "200m"}})
    (stranded,) = [pod for pod in cluster.pods("lost") if pod["spec"]["nodeName"] == DOOMED_NODE]
    container = stranded["status"]["containerStatuses"][0]["containerID"].split("//")[1]

    def stranded_lives():
        return container in cluster.on_node(DOOMED_NODE, "ctr", "-n", "k8s.io", "tasks", "list", "-q")

    cluster.call("ip", "link", "set", DOOMED_NODE, "down")
    try:
        stage.wait("lost", phase="Running", attempt=1)
        # Held still, so that the old pod comes back in the middle of this attempt.
        successor = cluster.pod("lost", 1, 0)
        cluster.signal_worker(successor, "STOP")
        name = stranded["metadata"]["name"]
        wait_for("the pod to be forced out", lambda: name not in cluster.names("pods", uid), 90, pause=1)
        assert stranded_lives()
    finally:
        cluster.call("ip", "link", "set", DOOMED_NODE, "up")
    cluster.signal_worker(successor, "CONT")
    wait_for("the old worker to end", lambda: not stranded_lives(), 120, pause=1)
    status = stage.assert_unharmed("lost", uid, ["Started", "Disrupted", "Started", "Completed"], restarts=0)
    assert DOOMED_NODE in status["lastFailure"]["message"]
    cluster.kubectl("wait", "--for=condition=Ready", f"node/{DOOMED_NODE}", "--timeout=90s")


@scenario
def test_eviction_does_not_count(stage):
    """https://github.com/kubeflow/trainer/issues/1570, https://github.com/kubeflow/trainer/issues/2000"""
    cluster = stage.cluster
    uid = stage.under_way("evicted", maxRestarts=0)
    name = cluster.pod("evicted", 0, 1)["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", input=eviction)
    status = stage.assert_unharmed("evicted", uid, ["Started", "Disrupted", "Started", "Completed"], 0)
    assert "rank 1 was disrupted: EvictionByEvictionAPI" in status["lastFailure"]["message"]
    assert set(stage.logs(uid)) == {(0, 0), (0, 1), (1, 0), (1, 1)}


@scenario
def test_oom_kill_counts(stage):
    """It dies as it starts: https://github.com/ray-project/kuberay/issues/4945"""
    uid = stage.start("hungry", resources={**FAST, "limits": {"memory": "12Mi"}}, maxRestarts=10)
    failure = stage.wait("hungry", lastFailure=bool)["lastFailure"]
    assert failure["reason"] == "OutOfMemory" and "limits.memory" in failure["message"]
    stage.cluster.patch("hungry", resources=UNLIMITED)
    assert stage.finish("hungry", uid) == stage.undisturbed.result()
    status = stage.wait("hungry", phase="Succeeded")
    story = [reason for reason in stage.story(uid) if reason != "Started"]
    assert story == ["OutOfMemory"] * status["restarts"] + ["Completed"]


@scenario
def test_frozen_rank_is_named(stage):
    stage.need_lab()
    uid = stage.under_way("frozen")
    stage.cluster.signal_worker(stage.cluster.pod("frozen", 0, 1), "STOP")
    stage.cluster.patch("frozen", stallSeconds=5)
    stage.wait("frozen", attempt=1)
    stage.cluster.patch("frozen", stallSeconds=300)
    status = stage.assert_unharmed("frozen", uid, ["Started", "Stalled", "Started", "Completed"], 1)
    assert status["lastFailure"]["message"].startswith("rank 1 ")


@scenario
def test_new_run_under_an_old_name(stage):
    """https://github.com/kubeflow/trainer/issues/1306"""
    first = stage.under_way("again")
    stage.cluster.kubectl("delete", "trainingrun", "again", "--timeout=120s")
    second = stage.start("again", resources=FAST)
    stage.assert_unharmed("again", second, ["Started", "Completed"], 0)
    assert stage.story(first) == ["Started", "Deleted"]
    assert stage.cluster.outcome(first) == ("Failed", "Deleted")
    assert set(stage.logs(first)) == {(0, 0), (0, 1)}


@scenario
def test_suspend_is_not_an_end(stage):
    """https://github.com/kubeflow/trainer/issues/2239"""
    cluster = stage.cluster
    uid = stage.under_way("paused")
    cluster.patch("paused", suspend=True, ttlSecondsAfterFinished=0)
    stage.wait("paused", phase="Suspended")
    wait_for("the pods to go", lambda: not cluster.pods("paused"), 60, pause=1)
    status = stage.wait("paused", phase="Suspended")
    assert 0 < status["step"] < STEPS and status["checkpoint"].endswith(f"{status['step']:06}.h5")
    wait_for("Postgres to have that", lambda: cluster.outcome(uid) == ("Suspended", "Suspended"), 90, pause=1)
    cluster.patch("paused", suspend=False, ttlSecondsAfterFinished=None)
    stage.assert_unharmed("paused", uid, ["Started", "Suspended", "Resumed", "Started", "Completed"], 0)


@scenario
def test_resize_from_two_to_three_to_one(stage):
    cluster = stage.cluster
    uid = stage.start("elastic")
    stage.wait("elastic", phase="Running", step=bool)
    cluster.kubectl("scale", "trainingrun/elastic", "--replicas=3")
    step = stage.wait("elastic", phase="Running", attempt=1, workers=3)["step"]
    stage.wait("elastic", step=lambda now: now > step)
    cluster.patch("elastic", workers=1, resources=UNLIMITED)
    stage.finish("elastic", uid)
    assert stage.story(uid) == ["Started", "Resized", "Started", "Resized", "Started", "Completed"]
    assert set(stage.logs(uid)) == {(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 0)}
    stage.undisturbed.result()
    ours, calm = (stage.wait(name, phase="Succeeded") for name in ["elastic", "calm"])
    assert (ours["workers"], ours["restarts"]) == (1, 0)
    assert ours["metrics"]["train/loss"] == pytest.approx(calm["metrics"]["train/loss"], rel=0.1)


TRAINER = """#!/bin/sh
set -e
touch "$HOME/a" /tmp/a "$LOCKSTEP_CHECKPOINT_DIR/a"
dd if=/dev/zero of=/dev/shm/batch bs=1M count=70 2>/dev/null
echo "$USER $(id -u) $OMP_NUM_THREADS $PLACE $1"
echo
if [ "$RANK" = 0 ]; then
  echo welcome | nc -l -p "$MASTER_PORT"
else
  until nc "$MASTER_ADDR" "$MASTER_PORT" 2>/dev/null </dev/null | grep welcome; do sleep 1; done
fi
printf "no line end"
"""


@scenario
def test_own_trainer(stage):
    """Its name: https://github.com/kubeflow/trainer/issues/1745
    its master: https://github.com/kubeflow/pytorch-operator/issues/333
    its sidecar: https://github.com/kubeflow/katib/issues/1042
    its /dev/shm: https://github.com/GoogleCloudPlatform/cloudml-samples/issues/451"""
    cluster, name = stage.cluster, "9.own-" + "x" * 57
    run = stage.own_run(name, command=["./train.sh", "$(WORLD_SIZE)"], files="code")
    run["spec"]["env"] = [{"name": "PLACE", "value": "rank-$(RANK)"}]
    sidecar = {
        "name": "idler",
        "image": run["spec"]["image"],
        "command": ["sleep", "3600"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    run["spec"]["podTemplate"]["spec"]["containers"] = [sidecar]
    uid = cluster.apply(run)
    assert "ConfigMap code" in stage.wait(name, reason="FilesNotFound")["message"]
    cluster.kubectl("create", "configmap", "code", f"--from-literal=train.sh={TRAINER}")
    status = stage.wait(name, phase="Succeeded")
    assert status["attempt"] == 0 and "claimName" not in status and not cluster.names("pvc", uid)
    cluster.wait_settled(name)
    assert stage.logs(uid) == {
        (0, 0): "lockstep 65532 1 rank-0 2\n\nno line end\n",
        (0, 1): "lockstep 65532 1 rank-1 2\n\nwelcome\nno line end\n",
    }
    assert stage.story(uid)[-1] == "Completed"


@scenario
def test_failure_is_final_and_leaves_evidence(stage):
    """https://github.com/kubeflow/trainer/issues/2045, https://github.com/kubeflow/trainer/issues/1579,
    https://github.com/kubeflow/trainer/issues/2981"""
    cluster = stage.cluster
    script = """if [ $RANK = 0 ]; then echo up | nc -l -p 1234; echo waiting; sleep 3600; fi
                until nc $MASTER_ADDR 1234 </dev/null 2>&1 | grep -qx up; do sleep 1; done
                seq 1000; echo "Oops in attempt $LOCKSTEP_ATTEMPT"; exit 3"""
    uid = cluster.apply(stage.own_run("broken", script, maxRestarts=1))
    status = stage.wait("broken", phase="Failed")
    assert (status["reason"], status["attempt"], status["restarts"]) == ("Crashed", 1, 1)
    assert "rank 1 exited with status 3" in status["message"] and "Oops in attempt 1" in status["message"]
    cluster.wait_settled("broken")
    culprit = cluster.pod("broken", 1, 1)["metadata"]["name"]
    wait_for("only the failed pod to stay", lambda: cluster.names("pods", uid) == [culprit], 60, pause=1)
    cluster.kubectl("delete", "pod", culprit)
    logs = stage.logs(uid)
    assert logs[0, 0] == "waiting\n" and logs[0, 1].endswith("1000\nOops in attempt 0\n")
    assert logs[0, 1].count("\n") == 200
    command = ["exec", "deploy/lockstep-operator", "--", "lockstep", "logs", uid]
    assert "Oops in attempt 1" in cluster.kubectl(*command, namespace=SYSTEM).stdout
    assert [reason for reason in stage.story(uid) if reason != "Started"] == ["Crashed", "Crashed"]
    assert stage.wait("broken", phase="Failed")["attempt"] == 1 and not cluster.pods("broken")


@scenario
def test_queue_admits_a_gang_that_saves_within_its_grace(stage):
    """The test stands in for Kueue. https://github.com/kubeflow/trainer/issues/3285"""
    cluster = stage.cluster
    script = "trap 'sleep 4; echo saved; exit 0' TERM; echo training; sleep 3600 & wait"
    pod = {"schedulingGates": [{"name": f"{QUEUE}admission"}], "terminationGracePeriodSeconds": 45}
    run = stage.own_run("queued", script, pod)
    run["metadata"]["labels"] = {f"{QUEUE}queue-name": "team"}
    uid = cluster.apply(run)
    stage.wait("queued", reason="Queued", launched=True)
    cluster.patch("queued", startDeadlineSeconds=1, activeDeadlineSeconds=3600)
    pods = [pod["metadata"] for pod in cluster.pods("queued")]
    assert [pod["annotations"][f"{QUEUE}pod-group-total-count"] for pod in pods] == ["2", "2"]
    assert len({pod["labels"][f"{QUEUE}pod-group-name"] for pod in pods}) == 1
    with pytest.raises(AssertionError, match="gave up"):
        cluster.wait("queued", 3, reason=lambda reason: reason != "Queued")
    cluster.patch("queued", startDeadlineSeconds=900)
    for pod in pods:
        cluster.kubectl(
            "patch", "pod", pod["name"], "--type=merge", "-p", '{"spec":{"schedulingGates":null}}'
        )
    stage.wait("queued", phase="Running")
    assert {pod["spec"]["terminationGracePeriodSeconds"] for pod in cluster.pods("queued")} == {45}
    cluster.patch("queued", suspend=True)
    stage.wait("queued", phase="Suspended")
    saved = {(0, rank): "training\nsaved\n" for rank in range(2)}
    wait_for("what they printed as they saved", lambda: stage.logs(uid) == saved, 30, pause=1)


@pytest.mark.full  # The kubelet measures volumes only every minute or two.
@scenario
def test_eviction_for_its_own_disk_use_counts(stage):
    pod = {"volumes": [{"name": "lockstep-tmp", "emptyDir": {"sizeLimit": "1Mi"}}]}
    script = "dd if=/dev/zero of=/tmp/big bs=1M count=4; sleep 3600"
    uid = stage.cluster.apply(stage.own_run("hoarder", script, pod, workers=1, maxRestarts=0))
    status = stage.wait("hoarder", phase="Failed")
    assert status["reason"] == "Evicted" and "lockstep-tmp" in status["message"]
    stage.cluster.wait_settled("hoarder")
    assert stage.story(uid)[-1] == "Evicted"


@scenario
def test_bad_image_is_explained_and_gives_up(stage):
    """https://github.com/kubeflow/trainer/issues/2001"""
    cluster = stage.cluster
    never = {"containers": [{"name": "worker", "imagePullPolicy": "Never"}]}
    uid = cluster.apply(stage.own_run("typo", "true", never, workers=1, image="absent:1"))
    stage.wait("typo", reason="ErrImageNeverPull")
    cluster.patch("typo", startDeadlineSeconds=1)
    assert "absent:1" in stage.wait("typo", phase="Failed")["message"]
    cluster.wait_settled("typo")
    assert stage.story(uid) == ["ErrImageNeverPull", "StartDeadlineExceeded"] and not cluster.pods("typo")

"""Graphs whose workers are on two nodes."""

import pytest

import graphs
from cluster import lab
from cluster.harness import SMALL, one_pod_a_node
from cluster.together import together
from support import manifest, unavailable, wait_for


def graph_run(name, **spec):
    defaults = {
        "workers": 2,
        "volume": {"claimName": name},
        "podTemplate": one_pod_a_node(name),
        "data": {split: {"path": f"lists/{split}.tsv"} for split in ("train", "test")},
        "model": {"type": "graph"},
        "resources": SMALL,
    }
    return manifest(name, **{**defaults, **spec})


def upload(cluster, claim, lists):
    shared = cluster.shared_volume()
    cluster.make_claim(claim, shared["accessMode"], "5Gi", storageClassName=shared["storageClassName"])
    cluster.lockstep("cp", "-n", cluster.namespace, lists, f"{claim}:lists")


def final_mrr(cluster, uid):
    query = f"select value from lockstep.curves where run_uid = '{uid}' and name = 'test/mrr' order by step"
    return float(cluster.sql(query)[-1]["value"])


@together
def test_two_nodes_learn_a_graph(cluster, tmp_path):
    graphs.write_splits(tmp_path / "lists")
    upload(cluster, "graph", tmp_path / "lists")
    model = {"type": "graph", "dimension": 32, "partitions": 4, "uniformNegatives": 50}
    uid = cluster.apply(graph_run("graph", model=model, training={"epochs": 5, "batchSize": 200}))
    assert cluster.wait("graph", phase="Succeeded")["restarts"] == 0
    assert len(cluster.nodes_of("graph")) == 2
    cluster.wait_settled("graph")
    assert final_mrr(cluster, uid) > 10 * graphs.chance_mrr(400)


@pytest.mark.full  # It moves over 10 GB of partitions through the volume.
@pytest.mark.timeout(1800)
def test_vectors_of_four_times_the_memory_limit_survive_a_deleted_pod(cluster, tmp_path):
    limit, entities, dimension = 256 << 20, 1 << 17, 2048
    assert entities * dimension * 4 >= 4 * limit
    lists = graphs.write_splits(
        tmp_path / "lists", 6 * entities, entities, relations=1, group=16, held_out=100
    )
    edges = len(lists["train"].read_bytes().splitlines())
    upload(cluster, "beyond", tmp_path / "lists")
    model = {"type": "graph", "dimension": dimension, "batchNegatives": 20, "uniformNegatives": 20}
    document = graph_run(
        "beyond",
        model=model,
        training={"epochs": 1, "batchSize": 200, "threads": 1},
        checkpoint={"everySteps": 1000, "keep": 1},
        resources={**SMALL, "limits": {"memory": str(limit)}},
    )
    uid = cluster.apply(document)

    query = f"select step from lockstep.checkpoints where run_uid = '{uid}' order by step"
    cluster.wait("beyond", seconds=600, step=lambda step: (step or 0) > 1000)
    saved = int(wait_for("a checkpoint", lambda: cluster.sql(query), 120, pause=1)[0]["step"])
    assert len(cluster.nodes_of("beyond")) == 2
    cluster.kubectl("delete", "pod", cluster.pod("beyond", 0, 1)["metadata"]["name"], "--wait=false")

    status = cluster.wait("beyond", seconds=1200, phase="Succeeded")
    cluster.wait_settled("beyond")
    story = [reason for reason in cluster.story(uid) if reason not in ("Unschedulable", "ClaimNotBound")]
    assert story == ["Started", "Disrupted", "Started", "Completed"]
    assert status["samples"] == edges
    scalars = f"from lockstep.scalars where run_uid = '{uid}'"
    assert (
        int(cluster.sql(f"select min(step) {scalars} and attempt = 1 and name = 'train/loss'")[0]["min"])
        > saved
    )
    mrr = final_mrr(cluster, uid)
    (peak,) = cluster.sql(f"select max(memory_bytes) from lockstep.resources where run_uid = '{uid}'")
    print(f"test/mrr {mrr}, and a worker's peak was {int(peak['max']) >> 20} MiB")
    assert mrr > 100 * graphs.chance_mrr(entities)
    assert limit / 3 < int(peak["max"]) <= limit


@pytest.mark.full
def test_a_volume_that_the_nodes_do_not_share_is_found_before_the_first_step(cluster):
    """https://github.com/facebookresearch/PyTorch-BigGraph/issues/117"""
    if cluster.image:
        unavailable("needs LOCKSTEP_TEST_LAB, to make a folder on each node")
    folder = "/mnt/local/unshared"
    for node in lab.NODES:
        cluster.on_node(node, "mkdir", "-m", "777", folder)
    kind = {"storageClassName": "unshared"}
    cluster.apply(lab.volume("unshared", accessModes=["ReadWriteMany"], hostPath={"path": folder}, **kind))
    cluster.make_claim("unshared", "ReadWriteMany", **kind)
    cluster.apply(graph_run("unshared"))
    status = cluster.wait("unshared", phase="Failed")
    assert not status.get("step") and not status["restarts"]
    assert "all workers must share it" in status["message"]

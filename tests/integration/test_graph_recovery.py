"""A graph's run goes on after its workers are killed, stopped, frozen or changed in number."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import graphs
from integration.graph_runs import arrays_of, count_trained, graph_run, leftovers_of, write_pairs
from integration.local_runs import (
    checkpoints_of,
    forget_the_end,
    outcome_of,
    reasons_of,
    signal_rank,
    started,
)
from processes import find_process
from support import BUILD, Lockstep, wait_for

# Slow batches, so that one epoch lasts long enough to be disturbed.
PAIRS = {"dimension": 64, "batchNegatives": 999, "uniformNegatives": 0, "initScale": 0.1}
ONE_EPOCH = {"epochs": 1, "batchSize": 1000}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), 6, 5000)


def check_each_edge_was_trained_once(lockstep, result, used):
    assert count_trained(result["checkpoint"]) == used and result["samples"] == sum(used) // 2
    assert not leftovers_of(lockstep, result["name"])


def test_a_lone_thread_resumes_to_the_same_vectors_past_a_damaged_checkpoint(lockstep, tmp_path):
    lists = graphs.write_splits(tmp_path)
    saving = {"everySteps": 45, "keep": 9}
    document = graph_run("exact", lists, 1, {"partitions": 4}, {"epochs": 3}, checkpoint=saving)
    first = lockstep.run(document)
    expected = np.concatenate(arrays_of(first["checkpoint"]))
    forget_the_end(lockstep, first, keep_step=135)
    (spoilt,) = checkpoints_of(lockstep, "exact", "step-000135/model.*")
    spoilt.write_bytes(spoilt.read_bytes()[:-100])
    resumed = lockstep.run(document, "--resume")
    assert "CheckpointDamaged" in reasons_of(lockstep, first["uid"])
    assert np.array_equal(np.concatenate(arrays_of(resumed["checkpoint"])), expected)
    assert resumed["metrics"]["train/loss"] == pytest.approx(first["metrics"]["train/loss"])


@pytest.mark.full
def test_a_volume_needs_no_hard_links(lockstep, tmp_path):
    lockstep = Lockstep(lockstep.home, LD_PRELOAD=str(BUILD / "tests/no_locks/libno_locks.so"))
    paths, used = write_pairs(tmp_path, 4, 100)
    model = {"uniformNegatives": 0, "initScale": 0.1}
    document = graph_run("unlinked", paths, 2, model, {"epochs": 1}, checkpoint={"everySteps": 15})
    forget_the_end(lockstep, lockstep.run(document), keep_step=15)
    result = lockstep.run(document, "--resume")
    check_each_edge_was_trained_once(lockstep, result, used)
    # The last step changed two partitions. The other two would be links to the checkpoint before.
    assert {path.stat().st_nlink for path in Path(result["checkpoint"]).glob("*.h5")} == {1}


def test_changed_edges_are_not_resumed_on(lockstep, tmp_path):
    paths, _ = write_pairs(tmp_path, 2, 100)
    document = graph_run("changed-edges", paths, training={"epochs": 1}, checkpoint={"everySteps": 2})
    forget_the_end(lockstep, lockstep.run(document), keep_step=2)
    with h5py.File(paths["train"] / "edges_1_0.h5", "r+") as file:
        file["lhs"][0] += 1
    assert "has changed since the run began" in lockstep.run(document, "--resume", status=2)["message"]


def kill_after_a_checkpoint(lockstep, rank, attempt):
    worker = wait_for(
        "the worker", lambda: find_process(lockstep.home, "lockstep-worker", rank, attempt), pause=0.005
    )
    saved = f"runs/killed/*/attempt-{attempt}/step-??????"
    wait_for("a checkpoint", lambda: list(lockstep.home.glob(saved)), pause=0.005)
    os.kill(worker, signal.SIGKILL)


def test_killed_workers_cost_no_edge(lockstep, tmp_path, pairs):
    paths, used = pairs
    document = graph_run("killed", paths, 2, PAIRS, ONE_EPOCH, checkpoint={"everySteps": 23})
    with started(lockstep, tmp_path, document) as process:
        kill_after_a_checkpoint(lockstep, rank=1, attempt=0)
        kill_after_a_checkpoint(lockstep, rank=0, attempt=1)
        result = outcome_of(process)
    events = lockstep.sql(
        f"select message from events where run_uid = '{result['uid']}' and reason = 'Crashed' order by time"
    )
    assert [event["message"][:6] for event in events] == ["rank 1", "rank 0"]
    check_each_edge_was_trained_once(lockstep, result, used)


def test_a_killed_rank_0_leaves_no_partitions(lockstep, tmp_path, pairs):
    document = graph_run("orphaned", pairs[0], 2, PAIRS, {**ONE_EPOCH, "epochs": 10000}, maxRestarts=0)
    with started(lockstep, tmp_path, document) as process:
        wait_for("a swap", lambda: checkpoints_of(lockstep, "orphaned", "partitions/*.h5"), pause=0.005)
        signal_rank(lockstep, 0, signal.SIGKILL)
        outcome_of(process, 1)
    assert not checkpoints_of(lockstep, "orphaned", "partitions*")


def test_a_stopped_run_saves_within_a_bucket_and_goes_on_with_more_workers(lockstep, tmp_path, pairs):
    paths, used = pairs
    document = graph_run("resized", paths, 2, PAIRS, ONE_EPOCH)
    with started(lockstep, tmp_path, document) as process:
        wait_for("a swap", lambda: checkpoints_of(lockstep, "resized", "partitions/*.h5"), pause=0.005)
        os.killpg(process.pid, signal.SIGINT)
        stopped = outcome_of(process, 1)
    assert 0 < 2 * stopped["samples"] == sum(count_trained(stopped["checkpoint"])) < sum(used)
    assert not leftovers_of(lockstep, "resized")
    result = lockstep.run(document, "--resume", "--set=spec.workers=3")
    check_each_edge_was_trained_once(lockstep, result, used)


def test_a_stall_is_blamed_on_the_frozen_rank(lockstep, tmp_path, pairs):
    document = graph_run(
        "frozen", pairs[0], 3, PAIRS, {**ONE_EPOCH, "epochs": 10000}, stallSeconds=2, maxRestarts=0
    )
    with started(lockstep, tmp_path, document) as process:
        wait_for("a swap", lambda: checkpoints_of(lockstep, "frozen", "partitions/*.v2.h5"), pause=0.005)
        signal_rank(lockstep, 1, signal.SIGSTOP)
        result = outcome_of(process, 1)
    assert result["reason"] == "Stalled" and "rank 1 has got nothing done" in result["message"]
    assert not leftovers_of(lockstep, "frozen")

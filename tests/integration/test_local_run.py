"""How `lockstep run` ends when something is wrong."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import h5py
import pytest
import xxhash

from integration.local_runs import await_step, outcome_of, started
from processes import find_process, processes_of
from support import manifest, wait_for
from tables import make_rows, write_csv


@pytest.fixture
def data(tmp_path):
    return {"train": write_csv(tmp_path / "rows.csv", *make_rows())}


@contextmanager
def endless_run(lockstep, tmp_path, data, **spec):
    """A run of two workers that has taken a step."""
    training = {"epochs": 1000000, "batchSize": 2}
    document = manifest("endless", workers=2, data=data, model={"type": "mlp"}, training=training, **spec)
    with started(lockstep, tmp_path, document) as process:
        await_step(process)
        yield process


@pytest.mark.parametrize(
    "content, expected",
    [
        (None, ["bad.svm", "No such file"]),
        ("1 1:1\n0 2:1\n1 3:x\n", ["bad.svm", "line 3", "not a number"]),
        ("1 1:1\n1 2:1\n", ["bad.svm", "every row has the label 1"]),
        ("1 1:1\n0.5 2:1\n", ["bad.svm", "line 2", "model.type linear"]),
    ],
)
def test_bad_data_fails_once_and_says_where(lockstep, tmp_path, content, expected):
    if content:
        (tmp_path / "bad.svm").write_text(content)
    document = manifest("bad", workers=3, data={"train": {"path": "bad.svm"}}, model={"type": "svm"})
    (tmp_path / "run.json").write_text(json.dumps(document))
    process = lockstep("run", tmp_path / "run.json", "--json", status=2)
    result = json.loads(process.stdout)
    assert (result["phase"], result["reason"], result["attempts"]) == ("Failed", "InvalidData", 1)
    (event,) = lockstep.sql(
        f"select message from events where run_uid = '{result['uid']}' and reason = 'InvalidData'"
    )
    assert all(part in process.stderr and part in event["message"] for part in expected), process.stderr


@pytest.mark.parametrize(
    "rows, expected", [({"classes": 5}, "which no training row has"), ({"features": 3}, "has 4 columns")]
)
def test_held_out_rows_must_fit_the_model(lockstep, tmp_path, data, rows, expected):
    data["test"] = write_csv(tmp_path / "test.csv", *make_rows(**rows))
    message = lockstep.run(manifest("misfit", data=data, model={"type": "logistic"}), status=2)["message"]
    assert "spec.data.test" in message and "test.csv" in message and expected in message


def test_a_loss_that_stops_being_finite_fails_once(lockstep, data):
    optimizer = {"type": "sgd", "learningRate": 1e9}
    result = lockstep.run(
        manifest("wild", workers=2, data=data, model={"type": "linear"}, optimizer=optimizer), status=1
    )
    assert (result["phase"], result["reason"], result["attempts"]) == ("Failed", "Diverged", 1)
    assert "learningRate" in result["message"] and result["checkpoint"] is None
    points = lockstep.sql(
        f"select value from scalars where run_uid = '{result['uid']}' and name = 'train/loss'"
    )
    assert {"NaN", "Infinity"} & {row["value"] for row in points}


def test_ctrl_c_leaves_nothing_behind(fresh_lockstep, tmp_path, data):
    with endless_run(fresh_lockstep, tmp_path, data) as process:
        assert {"lockstep-worker", "lockstep-agent", "postgres"} <= {
            name for name, _ in processes_of(fresh_lockstep.home).values()
        }
        os.killpg(process.pid, signal.SIGINT)
        result = outcome_of(process, 1)
    assert processes_of(fresh_lockstep.home) == {}
    assert not list(Path("/dev/shm").glob(f"lockstep-{result['uid']}*"))
    assert fresh_lockstep.sql("select phase, reason from runs") == [
        {"phase": "Failed", "reason": "Interrupted"}
    ]


def test_killing_the_command_ends_its_processes(fresh_lockstep, tmp_path, data):
    with endless_run(fresh_lockstep, tmp_path, data) as process:
        process.kill()
    wait_for("the processes to end", lambda: not processes_of(fresh_lockstep.home), seconds=60)


def test_a_killed_worker_restarts_the_gang_until_no_restarts_are_left(lockstep, tmp_path, data):
    with endless_run(lockstep, tmp_path, data, maxRestarts=1) as process:
        for attempt in (0, 1):
            pid = wait_for("the worker", lambda: find_process(lockstep.home, "lockstep-worker", 1, attempt))
            os.kill(pid, signal.SIGKILL)
        result = outcome_of(process, 1)
    assert (result["reason"], result["attempts"]) == ("Crashed", 2)
    assert "rank 1 was killed by SIGKILL" in result["message"]


def test_a_frozen_worker_is_named_and_hangs_nobody(lockstep, tmp_path, data):
    with endless_run(lockstep, tmp_path, data, maxRestarts=0, sync={"timeoutSeconds": 3}) as process:
        os.kill(find_process(lockstep.home, "lockstep-worker", 1), signal.SIGSTOP)
        result = outcome_of(process, 1)
    assert result["phase"] == "Failed" and "rank 1" in result["message"]


def test_slow_sync_is_pointed_out_once(lockstep, tmp_path, data):
    query = "select run_uid uid, message from events where reason = 'SlowSync'"
    remedies = "set spec.sync.strategy to local-sgd, set spec.sync.transport to tcp"
    with endless_run(lockstep, tmp_path, data, sync={"transport": "file"}) as process:
        wait_for(
            "the advice",
            lambda: [row for row in lockstep.sql(query) if remedies in row["message"]],
            seconds=60,
            pause=0.5,
        )
        process.terminate()
        uid = outcome_of(process, 1)["uid"]
    assert [row["uid"] for row in lockstep.sql(query)].count(uid) == 1


def test_a_damaged_or_newer_checkpoint_is_refused(lockstep, data):
    path = lockstep.run(manifest("spoilt", data=data, model={"type": "svm"}))["checkpoint"]

    def refusal(checkpoint=path):
        return lockstep("evaluate", checkpoint, "--data", data["train"]["path"], status=2).stderr

    content = Path(path).read_bytes()
    for spoilt in (content[:2072] + b"\xff" + content[2073:], content[:-100], b""):
        Path(path).write_bytes(spoilt)
        assert "damaged" in refusal()
    Path(path).write_bytes(content[:-32])
    with h5py.File(path, "r+") as file:
        file.attrs["lockstep_format"] = 99
    newer = Path(path).read_bytes()
    Path(path).write_bytes(newer + f"\nlockstep-xxh3 {xxhash.xxh3_64_hexdigest(newer)}\n".encode())
    assert "upgrade" in refusal()
    assert "rows.csv" in refusal(data["train"]["path"])
    assert "no-such-run" in refusal("no-such-run")

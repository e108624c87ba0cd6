"""Params, tags, artifacts and provenance: by hand, from the agent and from the built-in trainer."""

import gzip
import os
import random
import signal

from integration.agents import Agent
from integration.local_runs import checkpoints_of, outcome_of, signal_rank, started
from support import manifest, wait_for


def test_facts_and_artifacts_by_hand(database, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_NODE", "node-7")
    monkeypatch.setenv("LOCKSTEP_IMAGE", "trainer:1")
    uid = database.put_run()
    with Agent(database.grant(uid), uid) as agent:
        agent.post(
            b'{"seed": 18446744073709551615, "a-1": "2 \\" 3", "lr": 1e-3, "hidden": [8, 4.0]}', "params"
        )
        agent.post({"kept": True, "gone": "x"}, "tags")
        agent.post({"gone": None}, "tags")
        agent.post({"data/train": "sha256:00"}, "provenance")
        agent.post({"path": "/lockstep/a/plot.png", "bytes": 5}, "artifacts")
        for route, body, cause in [
            ("params", [], "object"),
            ("params", {"bad": 1, "": 2}, "name"),
            ("tags", {"bad": 1, "long": "x" * 32769}, "32768 bytes"),
            ("tags", dict.fromkeys(map(str, range(1001)), 1), "1000 names"),
            ("artifacts", {"path": "plot.png"}, "absolute"),
            ("artifacts", {"name": "plot"}, "path is missing"),
        ]:
            assert cause in agent.post(body, route, status=400)
        agent.stop()

    def facts(view):
        return dict(database.rows(f"SELECT name, value FROM {view}"))

    assert facts("params") == {"seed": str(2**64 - 1), "a-1": '2 " 3', "lr": "1e-3", "hidden": "[8,4.0]"}
    assert facts("tags") == {"kept": "true"}
    assert database.rows("SELECT name, path, bytes FROM artifacts") == [
        ("plot.png", "/lockstep/a/plot.png", "5")
    ]
    provenance = facts("provenance")
    assert provenance.pop("version") and provenance.pop("cpu_model")
    assert provenance == {
        "node": "node-7",
        "image": "trainer:1",
        "kernel": os.uname().release,
        "architecture": os.uname().machine,
        "data/train": "sha256:00",
    }


def rows_of_data():
    """Several blocks of the hash, so that ranks share the work."""
    draw = random.Random(0)
    return [",".join(draw.choices("01", k=101)) + "\n" for _ in range(8000)]


def job(name, path, **spec):
    return manifest(name, data={"train": {"path": path}, "label": 0}, model={"type": "logistic"}, **spec)


def test_a_fingerprint_follows_the_content_alone(lockstep, tmp_path):
    def fingerprint(file, rows, workers):
        data = "".join(rows).encode()
        (tmp_path / file).write_bytes(gzip.compress(data, 1) if file.endswith(".gz") else data)
        uid = lockstep.run(job("fingerprint", tmp_path / file, workers=workers, training={"epochs": 1}))[
            "uid"
        ]
        found = lockstep.sql(f"select value from provenance where run_uid = '{uid}' and name = 'data/train'")
        assert len(found) == workers and found == found[:1] * workers
        return found[0]["value"]

    rows = rows_of_data()
    first = fingerprint("a.csv", rows, 1)
    assert fingerprint("b.csv.gz", rows, 3) == first
    assert fingerprint("a.csv", [*rows[:-1], rows[-1][:-2] + "2\n"], 1) != first


def test_a_resume_on_changed_data_says_so(lockstep, tmp_path):
    rows, path = rows_of_data()[:200], tmp_path / "rows.csv"
    path.write_text("".join(rows))
    endless = {"optimizer": {"type": "sgd"}, "training": {"epochs": 100000, "batchSize": 1}}
    document = job("changed-data", path, checkpoint={"everySteps": 1000}, **endless)
    with started(lockstep, tmp_path, document) as process:
        wait_for("a checkpoint", lambda: checkpoints_of(lockstep, "changed-data"))
        path.write_text("".join(reversed(rows)))
        signal_rank(lockstep, 0, signal.SIGKILL)
        uid = outcome_of(process, status=2)["uid"]
    (run,) = lockstep.sql(f"select message from runs where uid = '{uid}'")
    assert "spec.data.train has changed since the run began" in run["message"]

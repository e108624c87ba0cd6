"""Migrations, and the records of runs other than their points."""

import json
import subprocess
from datetime import datetime, timedelta

import pytest

from integration.agents import Agent
from integration.postgres import STORE_TOOL, Database, psql, record, send
from support import ROOT


def test_many_programs_migrate_at_once(postgres):
    database = Database(postgres)
    psql(database.url, f"ALTER DATABASE {database.name} SET default_transaction_isolation = serializable")
    programs = [subprocess.Popen([STORE_TOOL, database.url, "migrate"]) for _ in range(12)]
    assert [program.wait(60) for program in programs] == [0] * 12
    files = sorted(path.name for path in (ROOT / "lib/store/migrations").iterdir())
    applied = database.rows("SELECT version, name FROM lockstep_private.migrations ORDER BY version")
    assert applied == [(str(int(name.split("_")[0])), name) for name in files]


def test_a_failed_migration_changes_nothing(postgres):
    database = Database(postgres)
    psql(database.url, "CREATE SCHEMA lockstep; CREATE TABLE lockstep.events ()")
    assert "002_views.sql" in database.tool("migrate", status=1)
    assert database.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'lockstep_private'") == []
    psql(database.url, "DROP TABLE lockstep.events")
    database.tool("migrate")


def test_a_newer_schema_is_refused(database):
    psql(database.url, "INSERT INTO lockstep_private.migrations VALUES (999, 'future')")
    assert "schema version 999, newer" in database.lockstep("runs", status=2).stderr


def test_a_run_is_updated_until_it_is_final(database):
    uid = database.put_run(createdAt="2026-01-01T00:00:00Z")
    assert database.rows("SELECT phase, attempts, step, started_at FROM runs") == [("Pending", "1", "", "")]
    status = {
        "phase": "Failed",
        "reason": "Diverged",
        "message": "it's NaN",
        "attempt": 2,
        "step": 10**15,
        "secondsToGoal": 1.5,
        "finishedAt": "2026-01-01T00:01:00.5Z",
        "metrics": {"train/loss": "NaN"},
        "checkpoint": "/v/c.h5",
    }
    for later in [status, {"phase": "Running"}, {"phase": "Succeeded"}]:
        database.put_run(uid=uid, status=later)
    columns = "phase, reason, message, attempts, step, seconds_to_goal, finished_at - created_at"
    assert database.rows(f"SELECT {columns}, metrics, checkpoint FROM runs") == [
        (
            "Failed",
            "Diverged",
            "it's NaN",
            "3",
            str(10**15),
            "1.5",
            "00:01:00.5",
            '{"train/loss": "NaN"}',
            "/v/c.h5",
        )
    ]


def test_an_event_is_stored_once_for_its_key(database):
    uid = database.put_run()
    for key, message in [("a", "first"), ("a", "again"), ("b", "second")]:
        database.tool("event", uid, key, "Restarted", message)
    assert database.rows("SELECT message FROM events ORDER BY 1") == [("first",), ("second",)]
    assert "no run" in database.tool("event", "missing", "a", "R", "m", status=2)


def test_only_a_later_attempt_reopens_a_run_and_an_earlier_one_changes_nothing(database):
    ended = {"phase": "Failed", "attempt": 1, "finishedAt": "2026-01-01T00:01:00Z"}
    uid = database.put_run(status=ended)
    for status, expected in [
        ({"phase": "Running", "attempt": 1}, ("Failed", "2", "f")),
        ({"phase": "Failed", "attempt": 0}, ("Failed", "2", "f")),
        ({**ended, "phase": "Running", "attempt": 2}, ("Running", "3", "t")),
        (ended, ("Running", "3", "t")),
        ({**ended, "phase": "Succeeded", "attempt": 2}, ("Succeeded", "3", "f")),
    ]:
        database.put_run(uid=uid, status=status)
        assert database.rows("SELECT phase, attempts, finished_at IS NULL FROM runs") == [expected], status


def test_a_record_comes_back_as_it_was_put(database):
    fields = {
        "labels": {"a.b/c": "é"},
        "spec": {"optimizer": {"learningRate": 0.1 + 0.2}, "model": {"l2": 5e-324, "hidden": [3, 2]}},
        "createdAt": "2026-01-02T03:04:05.678Z",
        "status": {"phase": "Running", "step": 2**53, "metrics": {"loss": "NaN"}},
    }
    uid = database.put_run(**fields)
    expected = {"uid": uid, "namespace": "local", "name": "run", "workers": 1, **fields}
    assert json.loads(database.tool("get", uid)) == expected
    assert "no run" in database.tool("get", "missing", status=2)


def test_checkpoints_are_those_that_exist(database):
    uid = database.put_run(status={"phase": "Running", "checkpoint": "c"})
    url = database.grant(uid)

    def after(attempt, *reports):
        with Agent(url, uid, attempt=attempt) as agent:
            for step, path, checksum in reports:
                fields = {"checksum": checksum} if checksum else {"removed": True}
                agent.post({"step": step, "path": path, **fields}, "checkpoints")
            agent.stop()
        rows = database.rows("SELECT path || step || '@' || attempt FROM checkpoints ORDER BY path")
        return " ".join(row[0] for row in rows), database.rows("SELECT checkpoint, 1 FROM runs")[0][0]

    assert after(0, (1, "a", "x"), (1, "a", None), (2, "b", None), (2, "b", "y"), (3, "c", "z")) == (
        "b2@0 c3@0",
        "c",
    )
    assert after(2, (2, "b", "y"), (3, "c", None), (1, "d", None)) == ("b2@0", "b")
    assert after(1, (1, "d", "late"), (2, "b", None)) == ("b2@0", "b")
    assert after(2, (4, "b", "written over")) == ("b4@2", "b")
    assert after(2, (4, "b", None)) == ("", "")


def test_a_database_that_cannot_hold_unicode_is_refused(postgres):
    database = Database(postgres)
    psql(postgres.superuser_url(), f"DROP DATABASE {database.name}")
    psql(
        postgres.superuser_url(),
        f"CREATE DATABASE {database.name} OWNER team ENCODING LATIN1 TEMPLATE template0",
    )
    assert "encoding is LATIN1" in database.tool("migrate", status=2)


@pytest.mark.parametrize("order", [1, -1])
def test_params_tags_and_artifacts_do_not_depend_on_who_delivers_first(database, order):
    url = database.grant(database.put_run())

    def said(second, value, name="a"):
        time = f"2026-01-01T00:00:0{second}Z"
        facts = [record(kind, time, name=name, value=value) for kind in ["param", "tag", "provenance"]]
        return facts + [record("artifact", time, name=value, path="p")] * (name == "a")

    reports = [
        (0, 0, [said(9, "old attempt") + said(1, "kept", "b" * 5000) + said(1, "x", "gone")]),
        (1, 0, [said(3, "replaced") + said(2, "rank 0"), said(2, None, "gone") + [record("later kind")]]),
        (1, 1, [said(4, "latest")]),
    ]
    for attempt, rank, batches in reports[::order]:
        send(url, *batches, attempt=attempt, rank=rank)
    assert database.rows("SELECT value FROM params ORDER BY name") == [("rank 0",), ("kept",)]
    assert database.rows("SELECT value FROM tags ORDER BY name") == [("latest",), ("kept",)]
    assert database.rows("SELECT name, path FROM artifacts") == [("latest", "p")]
    assert database.rows("SELECT rank, value FROM provenance WHERE attempt = 1 ORDER BY 1") == [
        ("0", "rank 0"),
        ("1", "latest"),
    ]


def test_the_loss_in_a_status_hides_no_scalars_of_an_own_trainer(database):
    status = {"metrics": {"train/loss": 9}}
    own, built_in = {"command": ["train"]}, {"model": {"type": "svm"}}
    runs = [("own", own, "Failed"), ("built-in", built_in, "Failed"), ("running", built_in, "Running")]
    for name, spec, phase in runs:
        uid = database.put_run(name, spec=spec, status={**status, "phase": phase})
        send(database.grant(uid), [(1, 0, 2, "loss"), (1, 0, 1, "accuracy")])
    database.put_run("progress-only", spec={"command": ["train"]}, status=status)
    assert {name: json.loads(text) for name, text in database.rows("SELECT name, metrics FROM runs")} == {
        "own": {"loss": 2, "accuracy": 1},
        "built-in": {"train/loss": 9},
        "running": {"loss": 2, "accuracy": 1},
        "progress-only": {"train/loss": 9},
    }


def test_a_run_has_the_totals_and_last_values_of_its_workers(database):
    url = database.grant(database.put_run())
    for attempt, rank, seconds, memory in [(1, 1, 4, 10), (1, 0, 2, 30), (0, 0, 1, 20)]:
        samples = [record("sample", cpu_seconds=seconds * share, memory_bytes=memory) for share in (0.5, 1)]
        points = [(9 - attempt, 0, seconds, "loss"), (1, 0, "nan", f"only{attempt}")]
        send(url, samples + points, [record("sample", memory_bytes=1)], attempt=attempt, rank=rank)
    [(seconds, memory, metrics)] = database.rows("SELECT cpu_seconds, peak_memory_bytes, metrics FROM runs")
    assert (seconds, memory, json.loads(metrics)) == ("7", "30", {"loss": 2, "only0": "NaN", "only1": "NaN"})


def test_resources_are_thinned_with_their_peaks(database):
    uid = database.put_run()
    start = datetime(2026, 1, 1, 0, 0, 20)

    def sample(second):
        fields = {"cpu_cores": second % 2, "cpu_seconds": second, "memory_bytes": 999 if second == 777 else 1}
        return record("sample", f"{start + timedelta(seconds=second)}Z", **fields)

    send(database.grant(uid), *([sample(at + i) for i in range(100)] for at in range(0, 2000, 100)))
    figures = (
        "count(*), max(memory_bytes), max(cpu_seconds), round(avg(cpu_cores)::numeric, 1), max(max_cpu_cores)"
    )
    for arguments, expected in [
        ("10", ("10", "999", "1999", "0.5", "1")),
        ("100", ("100", "999", "1999", "0.5", "1")),
        ("5000", ("2000", "999", "1999", "0.5", "1")),
        ("3, '2026-01-01 00:13:18', '2026-01-01 00:30:30'", ("3", "1", "1810", "0.5", "1")),
        ("3, '2026-01-01 00:13:17'", ("3", "999", "1999", "0.5", "1")),
        ("only_rank => 1", ("0", "", "", "", "")),
    ]:
        assert database.rows(f"SELECT {figures} FROM thin_resources('{uid}', {arguments})") == [expected]

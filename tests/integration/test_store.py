"""Migrations, the records of runs, the views, and what a run's own login may do."""

import json
import subprocess

from integration.agents import Agent, point
from integration.postgres import STORE_TOOL, Database, psql
from support import ROOT

VIEWS = ["runs", "scalars", "curves", "resources", "checkpoints", "events", "logs"]


def ingest(stream="s", sequence=1, step=1):
    arrays = f"'{{loss}}', '{{1}}', '{{{step}}}', ARRAY[now()], '{{0.5}}'"
    return f"SELECT lockstep.ingest('{stream}', {sequence - 1}, {sequence}, 0, 0, {arrays}, '[]')"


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


def test_curves_leave_out_what_a_restart_did_again(database):
    uid = database.put_run()
    url = database.grant(uid)
    for attempt, steps in [(0, range(1, 7)), (1, [5, 6, 7]), (2, [8]), (2, [4, 5])]:
        with Agent(url, uid, attempt=attempt) as agent:
            agent.post([point(step) for step in steps] + [point(9, f"only{attempt}")] * (attempt == 0))
            agent.stop()
    assert database.rows("SELECT count(*) FROM scalars") == [("13",)]
    kept = database.rows("SELECT step || '@' || attempt FROM curves ORDER BY step")
    assert [row[0] for row in kept] == ["1@0", "2@0", "3@0", "4@2", "5@2", "8@2", "9@0"]


def test_a_login_adds_to_its_own_run_and_does_nothing_else(database):
    mine, other = database.put_run("mine"), database.put_run("other")
    url = database.grant(mine)
    psql(database.grant(other), ingest(sequence=5))
    for sequence, stored in [(1, "1"), (1, "1"), (2, "2"), (1, "2")]:
        assert psql(url, ingest(sequence=sequence)).stdout.split() == ["ingest", stored]
    query = "SELECT r.name, count(*) FROM scalars JOIN runs r ON uid = run_uid GROUP BY 1 ORDER BY 1"
    assert database.rows(query) == [("mine", "2"), ("other", "1")]
    for statement in [
        *(f"TABLE lockstep.{view}" for view in VIEWS),
        "TABLE lockstep_private.runs",
        "DELETE FROM lockstep.runs",
        "CREATE TABLE lockstep.mine ()",
        f"SELECT lockstep_private.revoke_run('{other}', 'lockstep_run_{other}')",
        f'SET ROLE "lockstep_run_{other}"',
        f'SET SESSION AUTHORIZATION "lockstep_run_{other}"',
        f"ALTER ROLE \"lockstep_run_{other}\" PASSWORD 'x'",
        "CREATE ROLE another",
    ]:
        refusal = psql(url, statement, check=False).stderr
        assert "permission denied" in refusal or "must have" in refusal, statement
    assert "not the login of a run" in psql(database.url, ingest(), check=False).stderr


def test_a_login_is_granted_and_revoked_any_number_of_times(database, postgres):
    psql(database.url, f"REVOKE CONNECT ON DATABASE {database.name} FROM PUBLIC")
    psql(postgres.superuser_url(), f"ALTER DATABASE {database.name} SET log_statement = 'all'")
    uid = database.put_run()
    old, new = database.grant(uid, "old-password"), database.grant(uid, "new-password")
    assert "team" not in new and "new-password" not in (postgres.folder / "log").read_text()
    assert "authentication failed" in psql(old, "SELECT", check=False).stderr
    psql(new, ingest())
    database.tool("revoke", uid)
    database.tool("revoke", uid)
    assert database.rows(f"SELECT 1 FROM pg_roles WHERE rolname = 'lockstep_run_{uid}'") == []
    assert database.rows("SELECT count(*) FROM scalars") == [("1",)]
    assert "no run" in database.tool("grant", "missing", "password", status=2)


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


def test_curves_drop_the_redone_steps_of_a_rank_that_is_gone(database):
    uid = database.put_run()
    url = database.grant(uid)
    for attempt, rank, steps in [(0, 0, [1, 2, 3]), (0, 1, [1, 2, 3]), (1, 0, [3, 4])]:
        with Agent(url, uid, attempt=attempt, rank=rank) as agent:
            agent.post([point(step) for step in steps])
            agent.stop()
    query = "SELECT rank, string_agg(step || '@' || attempt, ' ' ORDER BY step) FROM curves GROUP BY 1"
    assert sorted(database.rows(query)) == [("0", "1@0 2@0 3@1 4@1"), ("1", "1@0 2@0")]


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

"""Migrations, the records of runs, the views, and what a run's own login may do."""

import subprocess

from integration.agents import Agent, point
from integration.postgres import STORE_TOOL, Database, psql
from support import ROOT

VIEWS = ["runs", "scalars", "curves", "resources", "checkpoints", "events"]


def ingest(stream="s", sequence=1, step=1):
    arrays = f"'{{loss}}', '{{1}}', '{{{step}}}', ARRAY[now()], '{{0.5}}'"
    return f"SELECT lockstep.ingest('{stream}', {sequence}, 0, 0, {arrays}, '{{}}')"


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
    for sequence, stored in [(1, "t"), (1, "f"), (2, "t"), (1, "f")]:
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

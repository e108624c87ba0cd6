"""Local runs while their database is away, and what brings their results in afterwards."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from integration.local_runs import (
    REPORT,
    checkpoints_of,
    outcome_of,
    reasons_of,
    signal_rank,
    started,
)
from integration.postgres import Database, psql
from processes import processes_of
from support import Lockstep, manifest, wait_for
from tables import make_rows, write_csv

CURVES = """select name, rank, step, value from curves where run_uid = '{uid}'
            and rank = 0 and name not like 'time/%' and name <> 'samples_per_second' order by 1, 2, 3"""


@pytest.fixture
def document(tmp_path):
    data = {"train": write_csv(tmp_path / "rows.csv", *make_rows())}
    training = {"epochs": 20, "batchSize": 4, "threads": 1}
    return manifest("offline", workers=2, data=data, model={"type": "mlp"}, training=training)


def logins_of(database, uid):
    return database.rows(f"select rolname from pg_roles where rolname like '%{uid}'")


def waiting(lockstep):
    return list(lockstep.home.glob("running/*"))


@contextmanager
def paused(lockstep, name="paused"):
    """A tracked command that has reported a point, and ends when its input does."""
    script = f"{REPORT}; echo $LOCKSTEP_RUN_UID; cat"
    with lockstep.start("track", name, "--", "sh", "-c", script, stdin=-1) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.parametrize("outage", ["stopped", pytest.param("frozen", marks=pytest.mark.full)])
def test_a_run_within_an_outage_is_complete_afterwards(team, database, document, outage):
    usual = team.run(document)
    with getattr(database.server, outage)():
        process = team("run", "-", "--json", input=json.dumps(document, default=str))
    result = json.loads(process.stdout)
    assert process.stderr.count("warning") == 1 and "the database is away" in process.stderr
    assert (result["phase"], result["recorded"], usual["recorded"]) == ("Succeeded", False, True)
    assert not any(b"team-secret" in path.read_bytes() for path in team.home.rglob("*") if path.is_file())

    query = f"select phase from runs where uid = '{result['uid']}'"
    readers = [team.start("sql", query) for _ in range(3)]
    assert [reader.communicate(timeout=60)[0] for reader in readers] == ["phase\nSucceeded\n"] * 3
    assert database.rows(CURVES.format(**result)) == database.rows(CURVES.format(**usual)) != []
    assert reasons_of(team, result["uid"])[-1] == "Completed" and "Started" in reasons_of(team, result["uid"])
    for query in ("distinct rank from resources", "rank from logs", "step from checkpoints"):
        mine, theirs = (
            database.rows(f"select {query} where run_uid = '{run['uid']}' order by 1")
            for run in (result, usual)
        )
        assert mine == theirs != []
    assert not logins_of(database, result["uid"]) and not waiting(team)


def test_a_killed_command_keeps_its_records_for_its_own_database(team, database, tmp_path):
    script = f"{REPORT}; echo last words; sleep 60"
    with database.server.stopped():
        with started(team, tmp_path, manifest("killed", command=["sh", "-c", script])) as process:
            assert "last words\n" in iter(process.stderr.readline, "")
    other = Database(database.server)
    assert Lockstep(team.home, LOCKSTEP_DATABASE_URL=other.url).sql("select name from runs") == []
    (run,) = team.sql("select uid, phase, reason from runs")
    assert (run["phase"], run["reason"]) == ("Failed", "Abandoned")
    assert reasons_of(team, run["uid"]) == ["Started", "Abandoned"]
    assert database.rows("select name, value from scalars") == [("loss", "0.5")]
    assert "last words" in team("logs", "killed").stdout
    assert not logins_of(database, run["uid"]) and not processes_of(team.home)


def test_another_database_at_the_same_address_does_not_get_a_run(team, database):
    with paused(team):
        pass
    server = database.server.superuser_url()
    wait_for("the agent to end", lambda: not processes_of(team.home))
    psql(server, f"ALTER DATABASE {database.name} RENAME TO {database.name}_x")
    psql(server, f"CREATE DATABASE {database.name} OWNER team")
    assert team.sql("select name from runs") == []
    moved = Lockstep(team.home, LOCKSTEP_DATABASE_URL=database.url + "_x")
    assert moved.sql("select reason from runs") == [{"reason": "Abandoned"}]


def test_everything_catches_up_when_the_database_returns(team, database):
    database.server.stop()
    with paused(team) as (process, uid):
        database.server.start()
        wait_for("the point", lambda: database.rows("select 1 from scalars, runs where phase = 'Running'"))
        assert any("is back" in line for line in iter(process.stderr.readline, ""))
        process.communicate(timeout=60)
    assert database.rows("select phase from runs") == [("Succeeded",)] and not logins_of(database, uid)


def test_what_a_killed_agent_left_is_stored_at_the_end(team, database):
    with paused(team) as (process, _):
        signal_rank(team, 0, signal.SIGKILL, program="lockstep-agent")
        process.communicate(timeout=60)
    assert database.rows("select value from scalars") == [("0.5",)] and not waiting(team)


def test_one_deputy_stores_runs_without_another_command(team, database):
    team.environment["LOCKSTEP_SYNC_SECONDS"] = "60"
    with database.server.stopped():
        for name in ("first", "second"):
            assert "background process" in team("track", name, "--", "sh", "-c", REPORT).stderr
        wait_for("one deputy", lambda: len(processes_of(team.home)) == 1)
    wait_for("the deputy to end", lambda: not processes_of(team.home), seconds=70)
    assert database.rows("select phase from runs join scalars on uid = run_uid") == [("Succeeded",)] * 2

    with paused(team, "killed"):
        pass
    wait_for("the deputy to end", lambda: not processes_of(team.home), seconds=70)
    assert database.rows("select reason from runs where name = 'killed'") == [("Abandoned",)]
    team("track", "usual", "--", "true")
    assert not processes_of(team.home) and not waiting(team)


@pytest.mark.full
def test_a_deputy_gives_up_and_sync_takes_over(team, database):
    team.environment["LOCKSTEP_SYNC_SECONDS"] = "1"
    with database.server.stopped():
        team("track", "late", "--", "true")
        wait_for("the deputy to end", lambda: not processes_of(team.home))
        team("sync", status=1)
        sync = team.start("sync", "--wait", 60)
    assert sync.communicate(timeout=90)[0] == "Stored 1 run.\n"


@pytest.mark.parametrize(
    "right, wrong, expected",
    [
        ("team-secret", "wrong-secret", "password authentication failed"),
        ("/test_", "/missing_", "does not exist"),
        ("/test_", "/x?sslmode=require&application_name=", "SSL"),
        ("postgresql://", "postgres:/", "malformed"),
    ],
)
def test_a_wrong_url_is_no_outage(database, tmp_path, right, wrong, expected):
    lockstep = Lockstep(tmp_path / "home", LOCKSTEP_DATABASE_URL=database.url.replace(right, wrong))
    process = lockstep("track", "refused", "--", "echo", "ran", status=None)
    assert process.returncode in (1, 2) and process.stdout == "" and "secret" not in process.stderr
    assert "LOCKSTEP_DATABASE_URL" in process.stderr and expected in process.stderr
    assert not waiting(lockstep) and not list(lockstep.home.glob("runs/*/*"))


def test_a_member_is_told_which_rights_are_needed(database, tmp_path):
    name, server = f"member_{database.name}", database.server.superuser_url()
    psql(server, f"CREATE ROLE {name} LOGIN PASSWORD 'team-secret'")
    member = Lockstep(tmp_path / "home", LOCKSTEP_DATABASE_URL=database.url.replace("team:", f"{name}:"))
    for remedy in (f"GRANT team TO {name}", f"ALTER ROLE {name} CREATEROLE"):
        assert "needs CREATEROLE" in member("track", "mine", "--", "true", status=1).stderr
        psql(server, remedy)
    member("track", "mine", "--", "sh", "-c", REPORT)
    assert database.rows("select phase from runs order by created_at") == [("Failed",), ("Succeeded",)]


def test_no_password_shows_in_a_process_list_or_a_file(team, database):
    team.environment["LOCKSTEP_SYNC_SECONDS"] = "60"
    with paused(team) as (process, _):
        processes = processes_of(team.home)
        (agent,) = [variables for name, variables in processes.values() if name == "lockstep-agent"]
        password = agent["LOCKSTEP_DATABASE_URL"].split("password='")[1].split("'")[0]
        seen = [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in processes]
        seen += [str(variables).encode() for name, variables in processes.values() if name in ("dash", "cat")]
        assert "team-secret" not in str(agent)
        seen += [path.read_bytes() for path in team.home.rglob("*") if path.is_file()]
        seen += [text.encode() for text in process.communicate(timeout=60)]
    seen.append((database.server.folder / "log").read_bytes())
    assert not [text for text in seen if b"team-secret" in text or password.encode() in text]


@pytest.mark.parametrize("victim", ["server", pytest.param("keeper", marks=pytest.mark.full)])
def test_the_private_server_comes_back_during_a_run(lockstep, victim):
    pid_file = lockstep.home / "postgres/server/data/postmaster.pid"
    with paused(lockstep, f"without-{victim}") as (process, uid):
        server = int(pid_file.read_text().split()[0])
        keeper = int(Path(f"/proc/{server}/stat").read_text().rsplit(")")[-1].split()[1])
        os.kill(server if victim == "server" else keeper, signal.SIGKILL)
        wait_for("the server to go", lambda: not Path(f"/proc/{server}/exe").exists())
        process.communicate(timeout=90)
    assert process.returncode == 0 and not (lockstep.home / "running" / uid).exists()
    query = f"select phase, value from runs join scalars on uid = run_uid where uid = '{uid}'"
    assert lockstep.sql(query) == [{"phase": "Succeeded", "value": "0.5"}]


def test_a_restart_keeps_both_attempts_and_one_true_curve(team, database, document, tmp_path):
    # Few and slow steps: each is a point. A mean over several would start anew at the restart.
    document["spec"]["model"]["hidden"] = [300, 300]
    document["spec"]["checkpoint"] = {"everySteps": 100}
    with started(team, tmp_path, document) as process:
        wait_for("a checkpoint", lambda: checkpoints_of(team, "offline"), pause=0.005)
        signal_rank(team, 1, signal.SIGKILL)
        result = outcome_of(process)
    attempts = f"select distinct attempt from scalars where run_uid = '{result['uid']}' order by 1"
    assert database.rows(attempts) == [("0",), ("1",)] and result["recorded"]
    assert database.rows(
        "select 1 from scalars where name = 'train/loss' group by rank, step having count(*) > 1"
    )
    assert database.rows(CURVES.format(**result)) == database.rows(CURVES.format(**team.run(document)))


@pytest.mark.full
def test_a_restart_changes_only_two_points_of_a_curve_of_means(team, database, document, tmp_path):
    document["spec"]["model"]["hidden"] = [100, 100]
    document["spec"]["training"].update(batchSize=2, epochs=40)
    document["spec"]["checkpoint"] = {"everySteps": 1009}
    with started(team, tmp_path, document) as process:
        wait_for("a checkpoint", lambda: checkpoints_of(team, "offline"), pause=0.005)
        signal_rank(team, 1, signal.SIGKILL)
        result = outcome_of(process)
    disturbed, calm = (set(database.rows(CURVES.format(**run))) for run in (result, team.run(document)))
    assert {point[:3] for point in calm} <= {point[:3] for point in disturbed}
    assert [point[0] for point in disturbed - calm] in (["train/loss"], ["train/loss"] * 2)


def test_old_runs_are_removed_only_from_the_private_database(lockstep, team):
    def age_the_first_and_run_again(lockstep):
        lockstep("track", "old", "--", "true")
        (saved,) = lockstep.home.glob("runs/old/*/run.json")
        resource = json.loads(saved.read_text())
        resource["status"]["finishedAt"] = "2020-01-01T00:00:00Z"
        saved.write_text(json.dumps(resource))
        (lockstep.home / "running" / saved.parent.name).write_text("old")
        lockstep("track", "kept", "--", "true")
        assert lockstep.sql("select 1 from runs where name = 'old'")
        lockstep.environment["LOCKSTEP_KEEP_DAYS"] = "30"
        lockstep("track", "new", "--", "true")
        return {row["name"] for row in lockstep.sql("select name from runs")} & {"old", "kept", "new"}

    assert age_the_first_and_run_again(Lockstep(lockstep.home)) == {"kept", "new"}
    assert age_the_first_and_run_again(team) == {"old", "kept", "new"}

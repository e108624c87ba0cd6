"""`lockstep delete`, retention, and the sweep of forgotten logins."""

import subprocess
from datetime import datetime, timedelta, timezone

from integration.postgres import STORE_TOOL, fill, psql, record, send
from support import Lockstep, wait_for


def ended(days_ago=0, phase="Succeeded"):
    return {"phase": phase, "finishedAt": (datetime.now(timezone.utc) - timedelta(days_ago)).isoformat()}


def names(database):
    return [name for name, in database.rows("SELECT name FROM runs ORDER BY 1")]


def records_left(database):
    tables = database.rows("SELECT lockstep_private.tables_of_records()")
    assert len(tables) > 10
    return int(
        database.rows("SELECT " + " + ".join(f"(SELECT count(*) FROM {table})" for table, in tables))[0][0]
    )


def has_login(database, uid):
    return bool(database.rows(f"SELECT 1 FROM pg_roles WHERE rolname = 'lockstep_run_{uid}'"))


def test_a_deleted_run_is_gone_and_stays_gone(database):
    send(database.grant(database.put_run("kept")), [(1, 0, 1, "loss")] * 200)
    of_kept = records_left(database)
    uid = database.put_run("old", namespace="team", status=ended())
    url = database.grant(uid)
    more_than_a_slice = [record("event", reason="R", message="m", warning=True)] * 21000
    send(url, [(1, 0, 1, "loss")] * 200 + [record("sample"), record("tag", name="a")] + more_than_a_slice)
    said = database.lockstep("delete", "old", uid).stdout
    assert said == f"Deleted team/old ({uid}). Its files remain on its volume, in runs/old/{uid}\n"
    database.put_run("old", uid=uid, status={"phase": "Running", "attempt": 5})
    for late in [
        ("event", uid, "key", "R", "m"),
        ("log", uid, "0", "0", "text"),
        ("grant", uid, "p"),
        ("get", uid),
    ]:
        assert "no run" in database.tool(*late, status=2)
    assert "authentication failed" in send(url, [(2, 0, 1, "loss")], status=1)
    assert (names(database), records_left(database), has_login(database, uid)) == (["kept"], of_kept, False)


def test_a_mistake_deletes_nothing(database):
    database.put_run("done", status=ended())
    database.put_run("busy", status={"phase": "Running"})
    for arguments, cause in [
        (["done", "busy"], "local/busy is still Running"),
        (["done", "busy", "--force", "--files"], "needs its files"),
        (["done", "typo"], "no run"),
        ([], "give the runs"),
    ]:
        assert cause in database.lockstep("delete", *arguments, status=2).stderr
    assert names(database) == ["busy", "done"]


def test_a_run_that_is_being_written_leaves_nothing_behind(database):
    uid = database.put_run(status={"phase": "Running"})
    url = database.grant(uid)
    senders = [fill(url, prefix, 10, 20, 10**5) for prefix in "ab"]
    try:
        wait_for("points", lambda: database.rows("SELECT count(*) FROM series") == [("20",)])
        database.lockstep("delete", uid, "--force")
        assert [sender.wait(30) for sender in senders] == [1, 1]
    finally:
        for sender in senders:
            sender.kill()
    assert (names(database), records_left(database)) == ([], 0)


def test_files_are_removed_only_on_request(database, tmp_path):
    lockstep, folders = Lockstep(tmp_path, LOCKSTEP_DATABASE_URL=database.url), {}
    for name in "ab":
        folders[name] = tmp_path / "runs" / name / database.put_run(name, status=ended())
        (folders[name] / "attempt-0").mkdir(parents=True)
    assert f"remain in {folders['a']}" in lockstep("delete", "a").stdout
    assert f"Removed {folders['b']}" in lockstep("delete", "b", "--files").stdout
    assert folders["a"].exists() and not folders["b"].exists()


def test_retention_takes_only_runs_that_finished_long_enough_ago(database):
    for name, status in [
        ("recent", ended(1)),
        ("reopened", ended(9, "Running")),
        ("paused", ended(9, "Suspended")),
    ]:
        database.put_run(name, status=status, createdAt="2020-01-01T00:00:00Z")
    for phase in ["Succeeded", "Failed"] * 2:
        send(database.grant(database.put_run("old", status=ended(9, phase))), [(1, 0, 1, "loss")] * 100)
    for keep in [0, 2**63 - 1]:
        database.tool("maintain", str(keep))
    assert len(names(database)) == 7
    callers = [subprocess.Popen([STORE_TOOL, database.url, "maintain", str(2 * 86400)]) for _ in range(3)]
    assert [caller.wait(60) for caller in callers] == [0, 0, 0]
    assert (names(database), records_left(database)) == (["paused", "recent", "reopened"], 0)


def test_upkeep_completes_a_deletion_that_was_cut_short(database):
    uid = database.put_run(status=ended())
    url = database.grant(uid)
    send(url, [(1, 0, 1, "loss")])
    psql(database.url, f"SELECT lockstep_private.mark_deleted('{uid}', false)")
    assert database.rows("SELECT count(*) FROM scalars") == [("0",)]
    assert "not the login of a run" in send(url, [(2, 0, 1, "loss")], status=1)
    database.tool("maintain", "0")
    assert (records_left(database), has_login(database, uid)) == (0, False)


def test_only_a_login_that_was_long_unused_is_swept(database):
    statuses = {
        "forgotten": ended(40),
        "heard": ended(40),
        "recent": ended(20),
        "running": {"phase": "Running"},
    }
    uids = {name: database.put_run(name, status=status) for name, status in statuses.items()}
    urls = {name: database.grant(uid) for name, uid in uids.items()}
    psql(database.url, "UPDATE lockstep_private.runs SET granted_at = now() - interval '50 days'")
    send(urls["heard"], [(1, 0, 1, "loss")])
    database.tool("maintain", "0")
    assert [name for name, uid in uids.items() if not has_login(database, uid)] == ["forgotten"]
    url = database.grant(uids["forgotten"])
    database.tool("maintain", "0")
    assert send(url, [(1, 0, 1, "late")]) == 1


def test_a_reader_is_told_that_it_cannot_delete(database):
    database.put_run("done", status=ended())
    reader = Lockstep(database.lockstep.home, LOCKSTEP_DATABASE_URL=database.reader("team"))
    assert "can only read" in reader("delete", "done", status=1).stderr
    assert names(database) == ["done"]

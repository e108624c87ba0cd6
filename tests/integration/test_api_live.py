"""`lockstep serve` over time: live viewers, slow clients, slow queries and outages."""

import contextlib
import http.client
import json

import pytest

from integration.agents import Agent, point
from integration.openapi import check
from integration.postgres import Database, fill, psql, record, send, session
from integration.servers import Server, Viewer, connect
from support import Lockstep, wait_for

EXPORT = "/api/v1/runs/r/scalars?points=0&format=csv"
LONG_NAME = "n" * 240


@pytest.fixture
def login(database):
    """Of the run `r`."""
    return database.grant(database.put_run(uid="r"))


@pytest.fixture
def server(database, login, tmp_path):
    with Server(Lockstep(tmp_path, LOCKSTEP_DATABASE_URL=database.reader("live", "local"))) as running:
        yield running


@contextlib.contextmanager
def viewing(server, *uids, **options):
    with Viewer(server, *uids, **options) as viewer:
        viewer.next("ready")
        yield viewer
    for message in viewer.seen:
        check(
            "/api/v1/live",
            101,
            {**message, "scalars": message["scalars"][:9]} if "scalars" in message else message,
        )


def points(steps, name="loss"):
    return [(step, step, step / 2, name) for step in steps]


def next_steps(viewer):
    return [row["step"] for row in viewer.next("scalars")["scalars"]]


def sessions(database, condition, counting="*"):
    """How many of the server's there are."""
    readers = f"datname = '{database.name}' AND usename LIKE 'lockstep_reader%'"
    query = f"SELECT count({counting}) FROM pg_stat_activity WHERE {readers} AND {condition}"
    return int(database.rows(query, database.server.superuser_url())[0][0])


def begin_request(server, path):
    """A client that has asked, and does not read."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = connect(server, 4096)
    connection.request("GET", path)
    return connection


def test_viewers_share_one_poller_and_see_what_an_agent_was_sent(server, database, login):
    send(login, points([0]))
    with Agent(login, "r") as agent, contextlib.ExitStack() as stack:
        viewers = [stack.enter_context(viewing(server, "r")) for _ in range(25)]
        assert viewers[0].seen == [{"type": "database", "available": True}, {"type": "ready"}]
        agent.post([point(1, 'a"\\<b>', "NaN", time="2026-01-01T00:00:00Z")])
        row = {
            "name": 'a"\\<b>',
            "rank": 0,
            "attempt": 0,
            "step": 1,
            "time": "2026-01-01T00:00:00Z",
            "value": "NaN",
        }
        for viewer in viewers:
            assert viewer.next("scalars") == {"type": "scalars", "run_uid": "r", "scalars": [row]}
        assert sessions(database, "true") == 2  # The other checks that the database is there.


def test_a_restart_resets_the_curve_and_its_late_points_stay_out(server, login):
    send(login, points(range(10)))
    with viewing(server, "r") as viewer:
        send(login, points(range(10, 80)))
        assert next_steps(viewer) == list(range(10, 80))
        send(login, points([50]), attempt=1)
        assert viewer.next("reset") == {"type": "reset", "run_uid": "r"}
        send(login, points([7, 80]))
        assert next_steps(viewer) == [7]
        send(login, points([51]), attempt=1)
        assert next_steps(viewer) == [51]
        send(login, points(range(100, 5200)), attempt=1)
        viewer.next("reset")
        assert [message["type"] for message in viewer.seen].count("scalars") == 3


def test_changes_reach_only_those_who_follow_them(server, database, login):
    with viewing(server, "r", "later", "hidden") as viewer, viewing(server) as lister:
        send(database.grant(database.put_run(uid="hidden", namespace="secret")), points([1]))
        send(database.grant(database.put_run(uid="other")), points([1]))
        lister.next("runs")
        database.put_run(uid="later", status={"phase": "Running"})
        assert viewer.next("run")["run"]["uid"] == "later"
        lister.next("runs")
        send(login, [record("sample", cpu_seconds=2)])
        assert viewer.next("resources")["run_uid"] == "r"
        database.lockstep("delete", "later", "--force")
        assert viewer.next("reset")["run_uid"] == "later"
        assert {message["type"] for message in viewer.seen} == {
            "database",
            "ready",
            "run",
            "resources",
            "reset",
        }
        assert {message["type"] for message in lister.seen} == {"database", "ready", "runs"}


def test_a_frozen_viewer_holds_nobody_up_and_starts_afresh(server, login):
    with viewing(server, "r", receive_bytes=4096) as frozen, viewing(server, "r") as viewer:
        for start in range(0, 30_000, 5000):  # 10 MB, which is more than the kernel takes.
            send(login, points(range(start, start + 5000), LONG_NAME))
            assert next_steps(viewer) == list(range(start, start + 5000))
        frozen.next("reset")
        assert [message["type"] for message in frozen.seen].count("scalars") < 6
        send(login, points([30_000]))
        assert next_steps(frozen) == [30_000]


def test_frozen_downloads_hold_nobody_up(server, database, login):
    assert fill(login, LONG_NAME[:60], 1, 10_000, 25).wait() == 0
    exports = [begin_request(server, EXPORT) for _ in range(3)]
    # The queries wait for their clients, so their rows do not pile up in the server.
    wait_for("back-pressure", lambda: sessions(database, "wait_event = 'ClientWrite'") == 3)
    others = [begin_request(server, "/api/v1/runs/r/scalars?points=20000") for _ in range(5)]
    replies = [connection.getresponse() for connection in others]
    assert server.get("/runs")["total"] == 1
    assert "3 exports" in json.loads(server.ask(EXPORT).body)["error"]
    assert sessions(database, "state = 'active'") == 3
    assert len(json.load(replies[0])["scalars"]) > 10_000
    assert exports[0].getresponse().read().count(b"\n") == 250_001
    exports[1].close()
    wait_for("its query to end", lambda: sessions(database, "state = 'active'") == 1)
    assert sessions(database, "state = 'active'", counting="pg_terminate_backend(pid)") == 1
    with pytest.raises(http.client.IncompleteRead):
        exports[2].getresponse().read()


def test_a_slow_query_holds_nobody_up_and_ends_with_its_client(server, database, login):
    def waiting():
        return sessions(database, "wait_event_type = 'Lock'")

    with session(database.url, "BEGIN; LOCK lockstep_private.events"), viewing(server, "r") as viewer:
        leaving, staying = (begin_request(server, "/api/v1/runs/r/events") for _ in range(2))
        wait_for("both queries", lambda: waiting() == 2)
        assert server.get("/runs/r")["uid"] == "r"
        send(login, points([1]))
        assert next_steps(viewer) == [1]
        leaving.sock.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")  # Unread input must not hide the closing.
        leaving.close()
        wait_for("one to be cancelled", lambda: waiting() == 1, seconds=10)
        server.stop()
        wait_for("the other to be cancelled", lambda: waiting() == 0, seconds=10)
        staying.close()


@pytest.mark.full
def test_a_query_and_a_frozen_export_time_out(server, database, login):
    assert fill(login, LONG_NAME[:60], 1, 10_000, 25).wait() == 0
    with session(database.url, "BEGIN; LOCK lockstep_private.events"), contextlib.closing(
        begin_request(server, EXPORT)
    ):
        assert "time" in server.get("/runs/r/events", 503)["error"]
        assert sessions(database, "wait_event = 'ClientWrite'") == 1
        wait_for(
            "the export to end", lambda: sessions(database, "wait_event = 'ClientWrite'") == 0, seconds=40
        )


@pytest.mark.full
def test_a_reply_past_the_limit_is_refused(server, login):
    assert fill(login, LONG_NAME[:60], 2, 5000, 20).wait() == 0
    assert "narrow it" in server.get("/runs/r/scalars", 400, points=100_000)["error"]


def test_a_restart_of_the_database_loses_no_viewer_and_no_point(server, database, login):
    with viewing(server, "r") as viewer:
        assert server.get("/runs")["total"] == 1
        with database.server.stopped():
            assert viewer.next("database")["available"] is False
            wait_for("the server to notice", lambda: not server.get("/status")["database"])
            assert check("/api/v1/runs", 503, server.get("/runs", 503))
            assert server.ask("/healthz").status == server.ask("/").status == 200
            late = Viewer(server, "r")
            assert late.next("database")["available"] is False
        send(login, points([1]))
        assert next_steps(viewer) == [1]
        assert server.get("/runs")["total"] == 1
        with late:
            late.next("ready")
            assert late.seen[1] == {"type": "database", "available": True}
    assert "waiting for the database" in server.log()


def test_it_starts_before_the_database_and_its_schema(postgres, tmp_path):
    database = Database(postgres)
    role = f"early_{database.name}"
    psql(postgres.superuser_url(), f"CREATE ROLE {role} LOGIN PASSWORD 'x' IN ROLE pg_read_all_data")
    with contextlib.ExitStack() as stack:
        stack.callback(database.drop)
        with postgres.stopped():
            url = database.url.replace("team:team-secret", f"{role}:x")
            server = stack.enter_context(Server(Lockstep(tmp_path, LOCKSTEP_DATABASE_URL=url)))
        wait_for("a try to migrate", lambda: "permission denied" in server.log())
        server.get("/runs", 503)
        database.tool("migrate")
        wait_for("the schema", lambda: server.get("/status")["database"])
        assert server.get("/runs") == {"runs": [], "total": 0}

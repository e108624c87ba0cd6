"""The read API of `lockstep serve`: what it gives, and to whom."""

import csv
import gzip
import http.client
import io
import json
import os
import re
from pathlib import Path

import pytest
import websocket

from integration.openapi import DESCRIPTION, check, parameters_of
from integration.postgres import Database, psql, record, send
from integration.servers import Server, Viewer, connect
from support import ROOT, Lockstep

HOSTILE = "=1+1\"'\\,{a};--<b>\té%&/?"
TOKEN = "a-long-secret"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
SECOND = 1_000_000


def put(
    database,
    uid,
    day,
    minutes=None,
    namespace="vision",
    labels=None,
    name=None,
    workers=1,
    spec=None,
    **status,
):
    created = f"2026-01-0{day}T00:00:00Z"
    status = {"phase": "Succeeded", "startedAt": created, **status}
    if minutes:
        status["finishedAt"] = f"2026-01-0{day}T00:{minutes:02}:00Z"
    fields = {"namespace": namespace, "labels": labels, "workers": workers, "spec": spec, "status": status}
    database.put_run(name or f"run-{uid}", uid, createdAt=created, **fields)
    return database.grant(uid)


def add_runs(database):
    """`a` was restarted, `b` is the built-in trainer's, `c` has hostile names, and `hidden` is secret."""
    a = put(database, "a", 1, 30, labels={"sweep": "x", "size": "big"}, workers=4, step=5, spec={"seed": 1})
    send(a, [(step, step * SECOND, step, "loss") for step in range(100)])
    send(a, [(step, (step + 100) * SECOND, -step, "loss") for step in range(50, 3000)], attempt=1)
    samples = [
        record("sample", f"2026-01-01T00:00:{n:02}Z", cpu_seconds=n, memory_bytes=n) for n in range(10)
    ]
    facts = [record(kind, name="k", value=kind) for kind in ("param", "tag", "provenance")]
    files = [record("checkpoint", step=5, path="/c"), record("artifact", path="/f")]
    events = [record("event", f"2026-01-01T00:00:0{n}Z", warning=n == 1, reason=f"R{n}") for n in (2, 0, 1)]
    send(a, [(1, 0, "NaN", "odd"), (2, 0, "-Infinity", "odd"), *samples, *facts, *files, *events], rank=1)
    spec = {"seed": 2, "model": {"type": "mlp"}}
    status = {"phase": "Failed", "step": 9, "secondsToGoal": 3, "metrics": {"loss": 0.5}}
    b = put(database, "b", 2, 10, "speech", {"sweep": "x"}, workers=2, spec=spec, **status)
    send(b, [(1, 0, -1e9, "loss"), record("sample", cpu_seconds=99, memory_bytes=1)])
    c = put(database, "c", 3, None, labels={HOSTILE[1:]: HOSTILE}, name=HOSTILE, phase="Running")
    send(
        c,
        [
            (0, 0, 1, "renamed"),
            (0, 0, "NaN", "loss"),
            record("event", warning=False, reason="R", message=HOSTILE + "\r\n"),
        ],
    )
    put(database, "hidden", 4, 1, "secret", {"secret": "yes"}, metrics={"loss": 7})
    for rank in "01":
        database.tool("log", "a", "0", rank, "out " + rank)
    rename = f"UPDATE lockstep_private.series SET name = $${HOSTILE}$$ WHERE name = 'renamed'"
    psql(database.url, rename)


@pytest.fixture(scope="module")
def stored(postgres):
    database = Database(postgres)
    database.tool("migrate")
    add_runs(database)
    database.reader_url = database.reader("api", "vision", "speech")
    yield database
    database.drop()


def reader(database, **variables):
    """Its home cannot be made, as in a container."""
    return Lockstep("/dev/null/home", LOCKSTEP_DATABASE_URL=database.reader_url, **variables)


@pytest.fixture(scope="module")
def server(stored):
    with Server(reader(stored)) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(stored):
    with Server(reader(stored, LOCKSTEP_SERVE_TOKEN=TOKEN + "\n"), "--allow-host", "runs.example") as running:
        yield running


def get(server, path, status=200, **options):
    """Also holds the reply against its schema."""
    return check("/api/v1" + path, status, server.get(path, status, **options))


def uids(server, **parameters):
    return "".join(run["uid"] for run in get(server, "/runs", **parameters)["runs"])


def table(server, path, **parameters):
    reply = server.ask("/api/v1" + path, format="csv", **parameters)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/csv; charset=utf-8")
    return list(csv.DictReader(io.StringIO(reply.body.decode(), newline="")))


def test_runs_are_filtered_and_paged(server):
    assert uids(server) == uids(server, namespace="") == "cba"
    assert uids(server, namespace="vision") == "ca"
    assert uids(server, name="run-b") == uids(server, search="ECH/run") == "b"
    assert uids(server, phase=["Failed", "Running"]) == "cb"
    assert uids(server, label="sweep=x") == uids(server, uid=["a", "b", "hidden", "none"]) == "ba"
    assert uids(server, label=["sweep=x", "size=big"]) == "a"
    assert uids(server, label=["sweep=y", "sweep=x"]) == uids(server, search="_") == ""
    page = get(server, "/runs", limit=1, offset=1)
    assert ([run["uid"] for run in page["runs"]], page["total"]) == (["b"], 3)
    assert page["runs"][0]["created_at"] == "2026-01-02T00:00:00Z"
    assert get(server, "/runs", namespace="vision", offset=9) == {"runs": [], "total": 2}


def test_runs_without_a_value_are_sorted_last(server):
    orders = {
        "name": "cab bac",
        "namespace": "bca cab",
        "phase": "bca acb",
        "workers": "cba abc",
        "created_at": "abc cba",
        "step": "abc bac",
        "seconds_to_goal": "bca bca",
        "cpu_seconds": "abc bac",
        "peak_memory_bytes": "bac abc",
        "metric:loss": "abc bac",
    }
    assert {key: f"{uids(server, sort=key)} {uids(server, sort='-' + key)}" for key in orders} == orders
    assert [uids(server, sort=key, uid=["a", "b"]) for key in ("duration", "-duration")] == ["ba", "ab"]


def test_last_values_agree_with_the_view(database):
    for spec in ({}, {"model": {}}):
        for metrics in ({}, {"train/loss": 1}, {"train/loss": "NaN", "loss": 2}):
            database.put_run(spec=spec, status={"metrics": metrics})
            send(
                database.grant(database.put_run(spec=spec, status={"metrics": metrics})), [(0, 0, 3, "loss")]
            )
    for name in ("loss", "train/loss"):
        view = database.rows(
            f"SELECT uid, metrics ->> '{name}' FROM runs WHERE metrics ? '{name}' ORDER BY 1"
        )
        assert database.rows(f"SELECT * FROM last_values('{name}') ORDER BY 1") == view != []


def test_a_reader_sees_only_its_namespaces(server, stored):
    assert get(server, "/facets") == {
        "namespaces": ["speech", "vision"],
        "phases": {"Running": 1, "Succeeded": 1, "Failed": 1},
        "labels": {"sweep": ["x"], "size": ["big"], HOSTILE[1:]: [HOSTILE]},
        "metrics": ["loss", HOSTILE, "odd"],
    }
    assert sorted(stored.rows("SELECT run_uid FROM last_values('loss')", stored.reader_url)) == [
        ("a",),
        ("b",),
        ("c",),
    ]
    for part in ("", "/scalars", "/resources", "/events", "/logs"):
        assert get(server, "/runs/hidden" + part, 404) == {"error": "no run has the UID hidden"}
    assert get(server, "/compare", 404, run=["a", "hidden"]) == {"error": "no run has the UID hidden"}


def test_a_run_comes_with_its_records(server):
    run = get(server, "/runs/a")
    assert (run["name"], run["params"], run["tags"]) == ("run-a", {"k": "param"}, {"k": "tag"})
    assert [(row["name"], row["redone_step"]) for row in run["series"]] == [
        ("loss", 50),
        ("loss", None),
        ("odd", None),
    ]
    assert [run["checkpoints"][0]["path"], run["artifacts"][0]["path"]] == ["/c", "/f"]
    assert run["provenance"][0]["value"] == "provenance"
    events = get(server, "/runs/a/events", offset=1, limit=1)
    assert ([(row["reason"], row["type"]) for row in events["events"]], events["total"]) == (
        [("R1", "Warning")],
        3,
    )
    assert [row["text"] for row in get(server, "/runs/a/logs")["logs"]] == ["out 0", "out 1"]
    assert [row["text"] for row in get(server, "/runs/a/logs", rank=1)["logs"]] == ["out 1"]
    assert get(server, "/runs/a/logs", attempt=1) == {"logs": []}
    span = {"from": "2026-01-01T01:00:02+01:00", "to": "2026-01-01T00:00:05Z", "points": 2}
    assert [row["memory_bytes"] for row in get(server, "/runs/a/resources", **span)["resources"]] == [3, 5]


def test_scalars_are_thinned_curves(server):
    def points(**parameters):
        return [
            (row["step"], row["value"]) for row in get(server, "/runs/a/scalars", **parameters)["scalars"]
        ]

    thinned = points(name="loss", points=20)
    assert (thinned[0], thinned[-1]) == ((0, 0), (2999, -2999)) and 10 < len(thinned) <= 20
    assert points(name="loss", **{"from": 49, "to": 50}) == [(49, 49), (50, -50)]
    assert points(
        name="loss", axis="time", **{"from": "1970-01-01T00:00:49Z", "to": "1970-01-01T00:02:30Z"}
    ) == [(49, 49), (50, -50)]
    assert points(rank=1) == points(name=["odd", "none"]) == [(1, "NaN"), (2, "-Infinity")]


def test_names_past_the_limit_are_counted(team, database):
    send(database.grant(database.put_run(uid="wide")), [(0, 0, 1, f"n{n:02}") for n in range(70)])
    with Server(team) as server:
        reply = get(server, "/runs/wide/scalars")
        assert (len(reply["scalars"]), reply["omitted_names"]) == (64, 6)
        assert get(server, "/runs/wide/scalars", name="n69")["omitted_names"] == 0
        assert len(table(server, "/runs/wide/scalars", points=0)) == 70


def test_comparison_keeps_the_order_given(server):
    reply = get(server, "/compare", run=["b", "a", "b"])
    assert [(run["uid"], run["names"]) for run in reply["runs"]] == [("b", ["loss"]), ("a", ["loss", "odd"])]
    assert reply["differences"] == [
        {"kind": "spec", "name": "spec.model.type", "values": ["mlp", None]},
        {"kind": "spec", "name": "spec.seed", "values": ["2", "1"]},
        {"kind": "param", "name": "k", "values": [None, "param"]},
    ]


def test_an_export_has_every_point_of_the_curve(server):
    rows = table(server, "/runs/a/scalars", name="loss", points=0)
    assert [(int(row["step"]), int(row["value"])) for row in rows] == [
        (n, n if n < 50 else -n) for n in range(3000)
    ]
    assert len(table(server, "/runs/a/scalars", points=0, rank=0, **{"from": 10, "to": 19})) == 10
    assert [row["uid"] for row in table(server, "/runs", limit=0)] == ["c", "b", "a"]
    lists = {"/runs/a/resources": 10, "/runs/a/events": 3, "/runs/a/logs": 2, "/runs/b/logs": 0}
    assert {path: len(table(server, path)) for path in lists} == lists


def test_one_connection_serves_every_kind_of_reply(server):
    export = "/api/v1/runs/a/scalars?points=0&format=csv"
    whole, connection = server.ask(export).body, http.client.HTTPConnection(
        "127.0.0.1", server.port, timeout=30
    )
    for method, path in [
        ("GET", export),
        ("HEAD", export),
        ("HEAD", "/api/v1/runs"),
        ("HEAD", "/"),
        ("GET", export),
    ]:
        connection.request(method, path)
        reply = connection.getresponse()
        assert (reply.status, reply.read(), reply.will_close) == (
            200,
            whole if method == "GET" else b"",
            False,
        )
    with connect(server) as old:  # As nginx asks by default.
        old.sendall(f"GET {export} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        assert old.makefile("rb").read().split(b"\r\n\r\n")[1] == whole


def test_hostile_names_stay_text(server):
    for condition in ({"name": HOSTILE}, {"search": HOSTILE[2:]}, {"label": f"{HOSTILE[1:]}={HOSTILE}"}):
        assert [run["name"] for run in get(server, "/runs", **condition)["runs"]] == [HOSTILE]
    assert uids(server, sort="metric:" + HOSTILE)[0] == "c" != uids(server, sort="metric:odd")[0]
    assert [row["name"] for row in get(server, "/runs/c/scalars", name=HOSTILE)["scalars"]] == [HOSTILE]
    assert get(server, "/compare", 404, run=HOSTILE)["error"].endswith(HOSTILE)
    assert table(server, "/runs", uid="c")[0]["name"] == "'" + HOSTILE
    assert table(server, "/runs/c/events")[0]["message"] == f"'{HOSTILE}\r\n"
    assert table(server, "/runs/c/scalars", name=HOSTILE, points=0)[0]["name"] == "'" + HOSTILE


MANY = [f"k={n}" for n in range(65)]
BAD_VALUES = {
    "limit": ["0", "-1", "10001", "ten", "1.5", ["1", "2"]],
    "offset": ["-1", "9" * 30],
    "points": ["0", "100001", "1e3"],
    "rank": ["-1", "2147483648"],
    "attempt": ["x"],
    "from": ["yesterday", "2026-02-30T00:00:00Z", "1.5"],
    "to": ["2026-01-01", "2026-02-31T00:00:00Z"],
    "sort": ["uid; DROP TABLE runs", "metric:", "--name", "-"],
    "phase": ["running", "Running Failed"],
    "label": ["key", "=value", MANY],
    "axis": ["epoch"],
    "format": ["xml"],
    "run": [MANY[:51]],
    "uid": [MANY],
    "name": [MANY],
    "namespace": [["a", "b"]],
    "search": [["a", "b"]],
}


@pytest.mark.parametrize("path", [path for path in DESCRIPTION["paths"] if parameters_of(path)])
def test_every_bad_parameter_is_named(server, path):
    cases = [(name, value) for name in parameters_of(path) for value in [b"\xff", *BAD_VALUES[name]]]
    for name, value in [*cases, ("unknown", "1")]:
        parameters = {**({"run": "a"} if "compare" in path else {}), name: value}
        if path.endswith("live"):
            reply = server.ask(path, {"Upgrade": "websocket"}, **parameters)
        else:
            reply = server.ask(path.format(uid="a"), **parameters)
        assert reply.status == 400 and json.loads(reply.body)["error"].startswith(name + ": "), (name, value)


def test_other_mistakes_are_explained(server):
    assert get(server, "/compare", 400)["error"].startswith("run: ")
    assert "from 5 to" in get(server, "/runs/a/scalars", 400, points=4)["error"]
    assert "WebSocket" in get(server, "/live", 400)["error"]
    assert server.get("/runs/%ff", 400)["error"].startswith("uid: ")
    assert server.get("/runs/a/weights", 404) == {"error": "there is nothing at /api/v1/runs/a/weights"}
    assert server.ask("/api/v1/runs/a", method="DELETE").status == 405


def test_every_route_and_parameter_is_documented(server):
    source = "".join(path.read_text() for path in (ROOT / "dashboard/api").glob("*.c"))
    assert set(re.findall(r'"(/api/v1/[^"*]+|/healthz)"', source)) == set(DESCRIPTION["paths"])
    for path, names in re.findall(r'\.path = "(.*)",\s+\.parameters = "(.*)"', source):
        assert names.replace("+", "").split() == parameters_of(path)
    manual = (ROOT / "docs/api.md").read_text()
    assert [
        path
        for path in DESCRIPTION["paths"]
        if path.removeprefix("/api/v1").format(uid="UID") + "`" not in manual
    ] == []
    version = get(server, "/status")["version"]
    assert server.get("/openapi.json") == {**DESCRIPTION, "info": {**DESCRIPTION["info"], "version": version}}


def test_the_page_is_served_at_each_of_its_urls(server):
    page = server.ask("/")
    assert (
        page.body.startswith(b"<!doctype html>")
        and "default-src 'self'" in page.headers["Content-Security-Policy"]
    )
    assert server.ask("/runs/a").body == server.ask("/compare", run="a").body == page.body
    assert server.ask("/", {"If-None-Match": page.headers["ETag"]})[::2] == (304, b"")
    assert server.ask("/assets/page.js").headers["Content-Type"].startswith("text/javascript")
    assert server.ask("/assets/none.js").status == server.ask("/none").status == 404
    for path in ("/api/v1/openapi.json", "/api/v1/runs/a/scalars"):
        assert (
            gzip.decompress(server.ask(path, {"Accept-Encoding": "br, gzip"}).body) == server.ask(path).body
        )
        assert not server.ask(path, {"Accept-Encoding": "gzip;q=0"}).headers["Content-Encoding"]


def refusal_of_socket(server, **options):
    with pytest.raises(websocket.WebSocketBadStatusException) as refusal:
        Viewer(server, **options)
    return refusal.value.status_code


def test_the_token_or_its_cookie_is_needed(guarded, stored):
    for path in set(DESCRIPTION["paths"]) - {"/healthz", "/api/v1/status", "/api/v1/openapi.json"}:
        for wrong in ("", "Bearer " + TOKEN[:-1], f"Bearer {TOKEN}x", TOKEN):
            method = "POST" if "session" in path else "GET"
            assert guarded.ask(path.format(uid="a"), {"Authorization": wrong}, method=method).status == 401
    assert guarded.ask("/").status == 200 and not get(guarded, "/status")["authenticated"]
    assert uids(guarded, headers=BEARER) == "cba"
    cookie, *attributes = (
        guarded.ask("/api/v1/session", BEARER, method="POST").headers["Set-Cookie"].split("; ")
    )
    assert {"HttpOnly", "SameSite=Strict"} <= set(attributes) and TOKEN not in cookie
    assert get(guarded, "/status", headers={"Cookie": f"a=b; {cookie}"})["authenticated"]
    assert refusal_of_socket(guarded) == refusal_of_socket(guarded, cookie=cookie[:-1]) == 401
    with Server(reader(stored, LOCKSTEP_SERVE_TOKEN=TOKEN)) as replica, Viewer(
        replica, cookie=cookie
    ) as viewer:
        viewer.next("ready")
    assert TOKEN not in guarded.log()


def test_host_and_origin_are_checked(guarded, server):
    def status(path="/api/v1/runs", **headers):
        return guarded.ask(path, {**BEARER, **headers}).status

    assert {status(Host=host) for host in ("localhost:9", "[::1]:80", "127.0.0.1", "RUNS.example:443")} == {
        200
    }
    for host in (
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "localhost:1, other.example",
        "",
    ):
        assert (status(Host=host), status("/", Host=host), status("/healthz", Host=host)) == (403, 403, 200)
    assert status("/api/v1/runs?name=%0AHost:localhost:1", Host="other.example") == 400
    assert status(Origin=guarded.url) == status(Host="runs.example", Origin="https://runs.example") == 200
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", guarded.url + ".other.example"):
        assert status(Origin=origin) == refusal_of_socket(server, origin=origin) == 403
    assert refusal_of_socket(server, host="other.example", origin="http://other.example") == 403


def test_a_token_file_may_be_as_an_editor_saves_it(stored, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    with Server(reader(stored), "--token-file", tmp_path / "token", listen="localhost:0") as server:
        assert (server.ask("/api/v1/runs").status, uids(server, headers=BEARER)) == (401, "cba")


def test_bad_options_stop_the_start(stored, server):
    for options, words in [
        (["--listen", "0.0.0.0:0"], "a token is needed"),
        (["--listen", "[::]:0"], "a token is needed"),
        (["--listen", "8080"], "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["--allow-host", "https://runs.example"], "without a port"),
        (["--token-file", os.devnull], "the token must be"),
        (["--token-file", Path(os.devnull) / "none"], "null/none"),
    ]:
        assert (
            words in reader(stored)("serve", "--listen", "127.0.0.1:0", *options, status=2, timeout=30).stderr
        )
    assert "in use" in reader(stored)("serve", "--listen", f"127.0.0.1:{server.port}", status=1).stderr


def test_it_serves_the_private_database(lockstep):
    with Server(lockstep) as server:
        lockstep("track", "served", "--", "true")
        assert get(server, "/runs", name="served")["runs"][0]["phase"] == "Succeeded"
        assert check("/healthz", 200, json.loads(server.ask("/healthz").body)) == {"database": True}


@pytest.mark.parametrize("first", ["GET /healthz", "GET /api/v1/facets", "POST /api/v1/session"])
def test_a_body_that_is_sent_ahead_is_refused_and_stops_nothing(server, first):
    host, body = " HTTP/1.1\r\nHost: localhost\r\n", "Content-Length: 2\r\n\r\n{}"
    requests = first + host + (body if "POST" in first else "\r\n") + f"POST /api/v1/session{host}{body}" * 2
    with connect(server) as connection:
        connection.sendall(requests.encode())
        assert re.findall(rb"HTTP/1.1 (\d+)", connection.makefile("rb").read()) == [b"200", b"503"]
    assert server.ask("/healthz").status == 200

"""What the login of a run and a reader can do, and a server that demands TLS."""

import json
import shutil
import subprocess

import pytest

from integration.agents import Agent, point
from integration.postgres import Database, Postgres, program, psql, record, send, session
from support import Lockstep, wait_for

INGEST = "SELECT lockstep.ingest('s', 0, 1, 0, 0, '{loss}', '{1}', '{1}', ARRAY[now()], '{0.5}', '[]')"
FUNCTIONS = [
    "thin_by_step('{0}', '{1}')",
    "thin_by_time('{0}', '{1}')",
    "points_after('{0}', '{1}', 0, 0, 0)",
    "thin_resources('{0}')",
]


def full_run(database, word, number):
    """A run with a row in every view. All its text is `word`, and its values are `number`."""
    uid = database.put_run(word, namespace=word)
    url = database.grant(uid)
    fields = dict.fromkeys(["name", "value", "path", "reason", "message", "source"], word)
    kinds = ["sample", "checkpoint", "artifact", "event", "param", "tag", "provenance"]
    records = [record(kind, step=number, warning=True, cpu_cores=number, **fields) for kind in kinds]
    send(url, records + [(number, 0, number, word)] * 200)
    database.tool("log", uid, "0", "0", word)
    return uid, url


def views(database):
    query = "SELECT viewname FROM pg_views WHERE schemaname = 'lockstep' AND viewname <> 'schema_version'"
    return [name for name, in database.rows(query)]


def assert_refused(url, statements):
    for statement in statements:
        refusal = psql(url, statement, check=False).stderr
        assert "permission denied" in refusal or "must " in refusal, statement


def test_a_login_adds_to_its_own_run_and_does_nothing_else(database):
    (mine, url), (other, _) = full_run(database, "mine", 1), full_run(database, "other", 2)
    assert [psql(url, INGEST).stdout.split()[1] for _ in range(2)] == ["1", "1"]
    query = "SELECT r.name, count(*) FROM scalars JOIN runs r ON uid = run_uid GROUP BY 1 ORDER BY 1"
    assert database.rows(query) == [("mine", "201"), ("other", "200")]
    assert_refused(
        url,
        [
            *(f"TABLE lockstep.{view}" for view in views(database)),
            "TABLE lockstep_private.runs",
            "DELETE FROM lockstep.runs",
            "DELETE FROM lockstep_private.chunks",
            "CREATE TABLE lockstep.mine ()",
            "CREATE TABLE public.mine ()",
            "CREATE TEMPORARY TABLE mine ()",
            "CREATE SCHEMA mine",
            f"SELECT lockstep_private.mark_deleted('{other}', true)",
            f'SET ROLE "lockstep_run_{other}"',
            f'SET SESSION AUTHORIZATION "lockstep_run_{other}"',
            f"ALTER ROLE \"lockstep_run_{other}\" PASSWORD 'x'",
            "ALTER ROLE CURRENT_USER CONNECTION LIMIT -1",
            "CREATE ROLE another",
        ],
    )
    for function in FUNCTIONS:
        for run in [(mine, "mine"), (other, "other")]:
            assert database.rows(f"SELECT * FROM {function.format(*run)}", url) == []
    assert database.rows("SELECT 1 FROM pg_stats WHERE schemaname LIKE 'lockstep%'", url) == []
    assert "not the login of a run" in psql(database.url, INGEST, check=False).stderr


def test_a_superuser_closes_more_and_a_shared_database_is_left_as_it_was(postgres):
    own, shared = Database(postgres), Database(postgres)
    own.url = own.url.replace("team:team-secret", "admin:admin-secret")
    psql(postgres.superuser_url(), "CREATE ROLE admin LOGIN SUPERUSER PASSWORD 'admin-secret'")
    psql(shared.url, "CREATE TABLE public.of_another_program ()")
    own.tool("migrate")
    shared.tool("migrate")
    psql(shared.grant(shared.put_run()), "CREATE TEMPORARY TABLE allowed ()")
    uid, url = full_run(own, "mine", 1)
    assert_refused(url, ["SELECT lo_creat(-1)", "SELECT pg_advisory_lock(1)", "CREATE TEMPORARY TABLE t ()"])
    own.lockstep = Lockstep(own.lockstep.home, LOCKSTEP_DATABASE_URL=own.url)
    assert own.lockstep.sql(f"SELECT count(*) FROM curves, thin_resources('{uid}')") == [{"count": "200"}]
    assert own.rows("SELECT count(*) FROM curves", own.reader("none", "elsewhere")) == [("0",)]
    assert "lockstep_reader_none" in own.lockstep("reader", "list").stdout


def test_a_login_is_granted_and_revoked_any_number_of_times(database, postgres):
    psql(database.url, f"REVOKE CONNECT ON DATABASE {database.name} FROM PUBLIC")
    psql(postgres.superuser_url(), f"ALTER DATABASE {database.name} SET log_statement = 'all'")
    uid = database.put_run()
    old, new = database.grant(uid, "old-password"), database.grant(uid, "new-password")
    database.lockstep("reader", "create", "logged", "--password-stdin", input="new-password\n")
    assert "team" not in new and "new-password" not in (postgres.folder / "log").read_text()
    assert "authentication failed" in psql(old, "SELECT", check=False).stderr
    psql(new, INGEST + "; SELECT lo_creat(-1)")
    database.tool("revoke", uid)
    database.tool("revoke", uid)
    assert database.rows(f"SELECT 1 FROM pg_roles WHERE rolname = 'lockstep_run_{uid}'") == []
    assert database.rows("SELECT count(*) FROM scalars") == [("1",)]
    assert "no run" in database.tool("grant", "missing", "password", status=2)


def test_revoking_ends_a_session_that_holds_locks(database):
    uid = database.put_run()
    with session(database.grant(uid), f"BEGIN; {INGEST}; ALTER ROLE CURRENT_USER PASSWORD 'x'") as pod:
        database.tool("revoke", uid)
        assert "connection" in pod.communicate("COMMIT;", timeout=30)[1]
    assert database.rows("SELECT count(*) FROM scalars") == [("0",)]


def test_a_role_that_cannot_be_dropped_is_left_without_a_login(database, postgres):
    uid, elsewhere = database.put_run(), Database(postgres)
    url = database.grant(uid)
    psql(f"{url} dbname={elsewhere.name}", "SELECT lo_creat(-1)")
    database.tool("revoke", uid)
    assert "authentication failed" in psql(url, INGEST, check=False).stderr


def test_a_reader_sees_only_its_namespaces(database):
    (ours, _), (theirs, _) = full_run(database, "ours", 1), full_run(database, "theirs", 2)
    reader, everything = database.reader("team", "ours", "unused"), database.reader("all")
    psql(database.url, "ANALYZE")
    counts = " UNION ALL ".join(
        f"SELECT count(DISTINCT {'uid' if view == 'runs' else 'run_uid'}) FROM {view}"
        for view in views(database)
    )
    assert set(database.rows(counts, reader)) == {("1",)} and set(database.rows(counts, everything)) == {
        ("2",)
    }
    for function in FUNCTIONS:
        assert database.rows(f"SELECT * FROM {function.format(ours, 'ours')}", reader)
        assert not database.rows(f"SELECT * FROM {function.format(theirs, 'theirs')}", reader)
    assert database.rows("SELECT 1 FROM pg_stats WHERE schemaname LIKE 'lockstep%'", reader) == []
    as_reader = Lockstep(database.lockstep.home, LOCKSTEP_DATABASE_URL=reader)
    assert [run["name"] for run in json.loads(as_reader("runs", "--json").stdout)] == ["ours"]
    assert "ours" in as_reader("metrics", "ours").stdout and "Params" in as_reader("show", "ours").stdout
    assert "no run" in as_reader("show", theirs, status=2).stderr


def test_a_readers_conditions_never_meet_a_hidden_row(database):
    full_run(database, "theirs", 222222)
    full_run(database, "ours", 111111)
    reader = database.reader("team", "ours")
    # Anything that shows its argument will do, such as a cast that fails.
    body = "BEGIN RAISE NOTICE '%', $1; RETURN true; END"
    psql(
        database.url,
        f"CREATE FUNCTION public.shown(text) RETURNS boolean LANGUAGE plpgsql COST 1e-9 AS $${body}$$",
    )
    columns = database.rows(
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'lockstep'"
    )
    queries = "".join(
        f'SELECT count(*) FROM {view} WHERE public.shown("{column}"::text);' for view, column in columns
    )
    for plans in ["", "SET enable_nestloop = off; SET enable_indexscan = off;"]:
        seen = psql(reader, plans + queries).stderr
        assert "ours" in seen and "111111" in seen and "theirs" not in seen and "222222" not in seen


def test_a_reader_cannot_write(database):
    uid, _ = full_run(database, "ours", 1)
    reader = database.reader("team")
    assert database.rows("SHOW statement_timeout", reader) == [("30s",)]
    statements = [
        "DELETE FROM runs",
        "UPDATE runs SET name = 'x'",
        "TABLE lockstep_private.chunks",
        "CREATE TEMPORARY TABLE t ()",
        "SET ROLE team",
        f"SELECT lockstep_private.mark_deleted('{uid}', true)",
    ]
    assert_refused(reader, [f"BEGIN READ WRITE; {statement}" for statement in statements])
    assert "not the login of a run" in psql(reader, f"BEGIN READ WRITE; {INGEST}", check=False).stderr


def test_readers_are_created_replaced_listed_and_deleted(database, postgres):
    lockstep, other = database.lockstep, Database(postgres)
    database.put_run(namespace="b")
    url = lockstep("reader", "create", "grafana", "-n", "a").stdout.strip()
    assert database.rows("SELECT count(*) FROM runs", url) == [("0",)]
    for arguments, cause in [
        (["create", "grafana"], "exists already"),
        (["create", "x; DROP"], "lowercase"),
        (["create", "x", "-n", "a,b"], "not a namespace"),
        (["create", "x", "--password-stdin"], "empty"),
        (["delete", "x"], "no reader"),
        ([], "create, list or delete"),
    ]:
        assert cause in lockstep("reader", *arguments, input="", status=2).stderr
    assert (
        "no reader of this database"
        in other.lockstep("reader", "create", "grafana", "--replace", status=2).stderr
    )
    other.lockstep("reader", "delete", "grafana", status=2)
    replace = ["create", "grafana", "--replace", "--password-stdin", "-n", "b", "-n", "a"]
    assert lockstep("reader", *replace, input="given\n").stdout == ""
    assert "authentication failed" in psql(url, "SELECT", check=False).stderr
    url += " password=given"
    assert database.rows("SELECT count(*) FROM runs", url) == [("1",)]
    [listed] = json.loads(lockstep("reader", "list", "--json").stdout)
    assert (listed["role"], listed["namespaces"]) == ("lockstep_reader_grafana", ["a", "b"])
    with session(url) as dashboard:
        lockstep("reader", "delete", "grafana")
        assert "connection" in dashboard.communicate("TABLE runs;", timeout=30)[1]
    assert database.rows("SELECT 1 FROM pg_roles WHERE rolname = 'lockstep_reader_grafana'") == []


def test_a_restored_dump_keeps_the_points_and_the_limits(database, postgres):
    (ours, _), _ = full_run(database, "ours", 1), full_run(database, "theirs", 2)
    reader, copy = database.reader("team", "ours"), Database(postgres)
    dump = subprocess.run(
        [program("pg_dump"), database.url], capture_output=True, check=True, timeout=60
    ).stdout
    restore = [program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", copy.url]
    subprocess.run(restore, input=dump, check=True, timeout=60)
    send(copy.grant(ours), [(2, 0, 2, "ours"), (2, 0, 2, "new")])
    assert copy.rows("SELECT count(*) FROM scalars", f"{reader} dbname={copy.name}") == [("202",)]


def certificate(folder, name):
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        folder / f"{name}.key",
    ]
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command = ["openssl", "req", "-x509", *key, *subject, "-out", folder / f"{name}.crt"]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    return folder / f"{name}.crt"


@pytest.fixture
def tls_server():
    server = Postgres()
    try:
        data = server.folder / "data"
        with server.stopped():
            certificate(data, "server")
            for name in ["server.crt", "server.key"] * bool(server.user):
                shutil.chown(data / name, "postgres")
            (data / "pg_hba.conf").write_text("local all all trust\nhostssl all all all scram-sha-256\n")
            (data / "postgresql.auto.conf").write_text("ssl = on\n")
        yield server
    finally:
        server.remove()


def test_an_external_server_over_tls(tls_server, tmp_path):
    database = Database(tls_server)
    plain, named = database.url, database.url.replace("127.0.0.1", "localhost")
    verify = f"?sslmode=verify-full&sslrootcert={tls_server.folder}/data/server.crt"
    for url, cause in [
        (plain + "?sslmode=disable", "no encryption"),
        (plain + verify, "does not match host name"),
        (
            f"{named}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={certificate(tmp_path, 'x')}",
            "verify failed",
        ),
    ]:
        assert cause in Lockstep(tmp_path, LOCKSTEP_DATABASE_URL=url)("runs", status=1).stderr
    database.url = f"{named}{verify}&hostaddr=127.0.0.1&channel_binding=require"
    database.lockstep = Lockstep(tmp_path, LOCKSTEP_DATABASE_URL=database.url)
    reader = database.reader("team", "local")
    uid = database.put_run(status={"phase": "Succeeded"})
    url = database.grant(uid)
    assert "sslmode='verify-full'" in url and "sslmode='verify-full'" in reader
    with Agent(url, uid) as agent:
        agent.post([point(1), point(2)])
        wait_for("the points", lambda: database.rows("SELECT count(*) FROM curves", reader) == [("2",)])
        agent.stop()
    database.lockstep("delete", uid)
    assert "authentication failed" in psql(url, INGEST, check=False).stderr

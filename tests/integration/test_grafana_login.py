"""The step that gives the dashboard and Grafana their logins, with a stand-in for the Secret."""

import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from integration.postgres import psql
from support import BIN


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, values):
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        self.send_response(status)
        self.end_headers()
        secret = {"metadata": {"resourceVersion": str(self.server.version)}, "data": data}
        self.wfile.write(json.dumps(secret).encode())

    def do_GET(self):
        self.answer(200, self.server.values)
        if self.server.rival:
            self.server.write(self.server.rival.pop())

    def do_PATCH(self):
        patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if patch.get("metadata", {}).get("resourceVersion") not in (None, str(self.server.version)):
            return self.answer(409, {})
        self.server.write(patch["stringData"])
        self.answer(200, self.server.values)


class Secret(HTTPServer):
    """`rival` holds what another pod writes just after this one has read."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.values, self.version, self.rival = {}, 1, []

    def write(self, values):
        self.values, self.version = {**self.values, **values}, self.version + 1


@pytest.fixture
def secret():
    with Secret() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(secret, database, tmp_path):
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{secret.server_port}"}}],
        "users": [{"name": "it", "user": {"token": "any"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    command = [BIN / "lockstep-operator", f"--kubeconfig={tmp_path / 'config'}", "--namespace=system"]
    command += [f"--make-reader={database.name}", "--reader-secret=login"]
    processes = []

    def start(*options, url=database.url):
        environment = {"LOCKSTEP_DATABASE_URL": url}
        processes.append(
            subprocess.Popen([*command, *options], env=environment, stderr=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate(timeout=30)


def test_a_second_start_keeps_the_secrets_and_sets_the_namespaces(start, secret, database):
    for namespace in "ours", "theirs":
        database.put_run(namespace, namespace=namespace)
    assert start("--random-key=token").wait(30) == 0
    first = secret.values
    assert (
        len(first["token"]) == 48 and first["token"] != first["password"] and "team-secret" not in str(first)
    )
    assert len(database.rows("SELECT name FROM runs", first["url"])) == 2
    assert start("--random-key=token", "--reader-namespace=ours").wait(30) == 0
    assert secret.values == first and database.rows("SELECT name FROM runs", first["url"]) == [("ours",)]


def test_of_two_pods_the_later_takes_the_others_password(start, secret, database):
    secret.rival.append({"password": "the rival's"})
    assert start().wait(30) == 0
    assert secret.values["password"] == "the rival's"
    assert database.rows("SELECT count(*) FROM runs", secret.values["url"]) == [("0",)]


def test_a_data_source_keeps_its_password_and_hides_dollars_from_grafana(start, secret, postgres, tmp_path):
    psql(postgres.superuser_url(), 'CREATE DATABASE "a$b" OWNER team')
    server, files = f"127.0.0.1:{postgres.port}", []
    options = ["--datasource=runs", f"--datasource-file={tmp_path / 'file'}"]
    for _ in range(2):
        assert start(*options, url=f"postgresql://team:team-secret@{server}/a$b").wait(30) == 0
        files.append((tmp_path / "file").read_text())
    assert secret.values == {"runs.yaml": files[0]} and files[0] == files[1]
    (source,) = json.loads(files[0])["datasources"]
    assert (source["uid"], source["url"]) == ("runs", server)
    assert (source["jsonData"]["database"], source["jsonData"]["sslmode"]) == ("a$$b", "disable")
    psql(f"postgresql://{source['user']}:{source['secureJsonData']['password']}@{server}/a$b", "TABLE runs")


def test_it_waits_for_postgres_but_not_past_a_signal(start, secret, postgres):
    with postgres.stopped():
        patient, ended = start(), start()
        assert "waiting" in patient.stderr.readline() and "waiting" in ended.stderr.readline()
        ended.terminate()
        assert ended.wait(30) > 0 and secret.values == {}
    assert patient.wait(30) == 0 and set(secret.values) == {"password", "url"}

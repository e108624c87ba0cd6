"""Each allocation, write, sync, rename and close fails in turn. The work must either come out right, or
end with an error that names the cause, having damaged nothing."""

import http.client
import json
import os
import re
import shutil
import subprocess

import h5py
import pytest

import graphs
from integration.agents import ALONE, Agent, identity, point
from integration.api_server import ApiServer
from integration.faults import Fault, contents_of, drafts_in, sweep
from integration.file_server import FileServer, confined, rows
from integration.graph_models import Model
from integration.graph_runs import count_trained, graph_run, write_pairs
from integration.local_runs import bits_of, forget_the_end
from integration.postgres import Database, free_port
from support import BIN, BUILD, Lockstep, manifest, wait_for
from tables import make_rows, write_csv


def sweeps(sample, kinds=Fault.KINDS, slow=()):
    """`sample` faults of each kind, and with --full every one, also of the `slow` kinds."""
    marks = [pytest.mark.full, pytest.mark.timeout(3600)]
    dense = [pytest.param(kind, None, marks=marks, id=f"{kind}-each") for kind in [*kinds, *slow]]
    return pytest.mark.parametrize("kind, sample", [(kind, sample) for kind in kinds if sample] + dense)


@pytest.fixture(scope="module")
def database(postgres):
    database = Database(postgres)
    database.tool("migrate")
    yield database
    database.drop()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_csv(folder / "rows.csv", *make_rows(rows=40, features=4))
    graphs.write_list(folder / "edges.tsv", 60, 16)
    return folder


def network(inputs, **spec):
    return manifest(
        "network",
        data={"train": {"path": inputs / "rows.csv"}, "testFraction": 0.2},
        model={"type": "mlp", "hidden": [3]},
        training={"epochs": 2, "batchSize": 16, "threads": 1},
        checkpoint={"everySteps": 2},
        maxRestarts=0,
        **spec,
    )


@pytest.fixture(scope="module")
def trained(database, inputs):
    return database.lockstep.run(network(inputs))


def check_refusal(fault, result):
    assert result.returncode == 1, f"status {result.returncode}: {result.stderr}"
    assert re.search(fault.cause, result.stderr), result.stderr
    assert fault.kind == "allocate" or str(fault.folder) in result.stderr, result.stderr


def run_through(fault, database, document, *arguments):
    """Returns the run's outcome, after a resume without the fault if it takes one."""
    variables = {"LOCKSTEP_DATABASE_URL": database.url}
    text = json.dumps(document, default=str)
    first = fault.lockstep(**variables)("run", "-", "--json", *arguments, input=text, status=None)
    result = json.loads(first.stdout or "{}")
    if first.returncode:
        check_refusal(fault, first)
        assert fault.program == "lockstep" or result["reason"] == fault.reason, first.stderr
    healthy = Lockstep(fault.folder / "home", **variables)
    if first.returncode or not result["recorded"]:
        began = list(healthy.home.glob("runs/*/*/run.json"))
        result = healthy.run(document, *["--resume"] * len(began))
        healthy("sync")
    assert database.rows(f"SELECT phase FROM runs WHERE uid = '{result['uid']}'") == [("Succeeded",)]
    lost = f"SELECT message FROM events WHERE run_uid = '{result['uid']}' AND reason ~ 'Damaged|Missing'"
    assert not database.rows(lost) and not drafts_in(healthy.home)
    return result


@sweeps(2)
@pytest.mark.parametrize("program", ["lockstep-worker", "lockstep"])
def test_a_run(database, inputs, trained, tmp_path, program, kind, sample):
    def trial(fault):
        assert bits_of(run_through(fault, database, network(inputs))) == bits_of(trained)

    sweep(tmp_path, program, kind, trial, sample)


@sweeps(0, ["allocate", "write"])
def test_replicas_that_meet_in_files(database, inputs, tmp_path, kind, sample):
    sync = {"strategy": "local-sgd", "transport": "file", "period": 1}
    document = network(inputs, workers=2, sync=sync, evaluation={"offline": True})

    def trial(fault):
        assert run_through(fault, database, document)["steps"] == 4

    sweep(tmp_path, "lockstep-worker", kind, trial, sample)


@sweeps(1, ["allocate"])
@pytest.mark.parametrize("strategy", ["allreduce", "parameter-server"])
def test_a_resume_takes_no_sound_checkpoint_for_damaged(database, inputs, tmp_path, strategy, kind, sample):
    document = network(inputs, sync={"strategy": strategy})
    document["spec"]["data"]["shuffle"] = "stream"

    def trial(fault):
        healthy = Lockstep(fault.folder / "home", LOCKSTEP_DATABASE_URL=database.url)
        whole = healthy.run(document)
        right = bits_of(whole)
        forget_the_end(healthy, whole, 2)
        assert bits_of(run_through(fault, database, document, "--resume")) == right

    sweep(tmp_path, "lockstep-worker", kind, trial, sample)


@pytest.mark.full
@pytest.mark.parametrize("subject", ["rows", "checkpoint", "graph"])
def test_a_failed_read_of_hdf5_is_no_bad_input(inputs, trained, tmp_path, subject):
    files = tmp_path / "files"
    files.mkdir()
    shutil.copy(trained["checkpoint"], files / "model.h5")
    with h5py.File(files / "rows.h5", "w") as file:
        file["a"], file["b"] = make_rows(rows=40, features=4)
    graph = Model()
    graph.save(files, partitions=1, test=graph.draw_edges(20))

    def run(lockstep, at):
        arguments = {
            "rows": ["data", "cat", at / "rows.h5"],
            "checkpoint": ["predict", at / "model.h5", "--data", inputs / "rows.csv"],
            "graph": ["evaluate", at / "checkpoint", "--data", at / "test", "--entities", at / "entities"],
        }[subject]
        return lockstep(*arguments, status=None)

    def trial(fault):
        result = run(fault.lockstep(), shutil.copytree(files, fault.folder / "files"))
        if result.returncode:
            check_refusal(fault, result)
        else:
            assert result.stdout == right

    right = run(Lockstep(tmp_path / "home"), files).stdout
    assert right
    sweep(tmp_path, "lockstep", "read", trial, 40 if subject == "graph" else None)


@sweeps(0)
def test_a_graphs_run(database, tmp_path, kind, sample):
    paths, used = write_pairs(tmp_path / "graph", 2, 4)
    model = {"dimension": 4, "uniformNegatives": 0, "initScale": 0.1}
    document = graph_run("graph", paths, 1, model, {"epochs": 1}, checkpoint={"everySteps": 2}, maxRestarts=0)

    def trial(fault):
        assert count_trained(run_through(fault, database, document)["checkpoint"]) == used

    sweep(tmp_path, "lockstep-worker", kind, trial, sample)


@sweeps(4)
@pytest.mark.parametrize("command", ["export", "predict", "import"])
def test_an_output(inputs, trained, tmp_path, command, kind, sample):
    arguments = {
        "export": ["export", trained["checkpoint"]],
        "predict": ["predict", trained["checkpoint"], "--data", inputs / "rows.csv"],
        "import": ["graph", "import", inputs / "edges.tsv", "--partitions", 2],
    }[command]
    Lockstep(tmp_path / "home")(*arguments, "--output", tmp_path / "right")

    def trial(fault):
        output = fault.folder / "output"
        if command != "import":
            output.write_text("earlier")
        before = contents_of(fault.folder)
        result = fault.lockstep()(*arguments, "--output", output, status=None)
        if result.returncode:
            check_refusal(fault, result)
            assert contents_of(fault.folder) == before
        else:
            assert contents_of(output) == contents_of(tmp_path / "right")
        assert not drafts_in(fault.folder)

    sweep(tmp_path, "lockstep", kind, trial, sample)


@sweeps(20, Fault.KINDS[1:], ["allocate"])
def test_a_download(tmp_path, kind, sample):
    server = FileServer()
    url = server.put("rows.svm", rows(9))

    def trial(fault):
        result = confined(fault.folder, server.url, **fault.variables)("data", "cat", url, status=None)
        right = confined(fault.folder, server.url)("data", "cat", url).stdout
        assert right.count("\n") == 9
        if result.returncode:
            check_refusal(fault, result)
        else:
            assert result.stdout == right

    try:
        sweep(tmp_path, "lockstep", kind, trial, sample)
    finally:
        server.stop()


@sweeps(3, ["allocate"])
def test_the_operator_leads_or_ends(database, tmp_path, kind, sample):
    def trial(fault):
        api, config = ApiServer(), fault.folder / "config"
        parts = {
            "contexts": {"context": {"cluster": "it", "user": "it"}},
            "clusters": {"cluster": {"server": f"http://127.0.0.1:{api.server_port}"}},
            "users": {"user": {"token": "it"}},
        }
        config.write_text(
            json.dumps(
                {"current-context": "it", **{key: [{"name": "it", **part}] for key, part in parts.items()}}
            )
        )
        options = [
            f"--kubeconfig={config}",
            "--namespace=runs",
            "--address=127.0.0.1",
            f"--port={free_port()}",
        ]
        command = [BIN / "lockstep-operator", *options, "--lease=lead", "--identity=it"]
        variables = {**fault.variables, "LOCKSTEP_DATABASE_URL": database.url}
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as operator:
            try:
                wait_for("a write or the end", lambda: api.writes("it") or operator.poll() is not None, 60)
                operator.terminate()
                check_end(fault, operator)
            finally:
                operator.kill()
                api.close()

    sweep(tmp_path, "lockstep-operator", kind, trial, sample)


@sweeps(2, ["allocate"])
def test_the_library_tells_its_caller(database, tmp_path, kind, sample):
    def trial(fault):
        uid = database.put_run()
        for name in ["old", "new"]:
            (fault.folder / name).touch()
        with Agent(database.grant(uid), uid) as agent:
            url = f"http://127.0.0.1:{agent.port}"
            variables = {**fault.variables, **ALONE, "LOCKSTEP_METRICS_URL": url}
            command = [BUILD / "tests/library/library_user", "reports"]
            user = subprocess.run(
                command, env=variables, cwd=fault.folder, capture_output=True, text=True, timeout=120
            )
            agent.stop()
        if user.returncode or "did not reach it" in user.stderr:
            assert user.returncode >= 0 and re.search(fault.cause, user.stdout + user.stderr), user
        else:
            views = ["scalars", "checkpoints", "params", "artifacts"]
            counts = [database.rows(f"SELECT count(*) FROM {view} WHERE run_uid = '{uid}'") for view in views]
            assert [int(count) for ((count,),) in counts] == [20002, 1, 1, 1], counts

    sweep(tmp_path, "library_user", kind, trial, sample)


def check_end(fault, process):
    """Returns its log."""
    log = process.communicate(timeout=60)[1]
    assert process.returncode == 0 or (process.returncode == 1 and re.search(fault.cause, log)), (
        process,
        log,
    )
    return log


@sweeps(3, ["allocate", "write", "sync"])
def test_an_agent_loses_nothing_that_it_acknowledged(database, tmp_path, kind, sample):
    def trial(fault):
        uid, replies = database.put_run(), {}
        url = database.grant(uid)
        variables = {**os.environ, **identity(uid), "LOCKSTEP_DATABASE_URL": url}
        command = [BIN / "lockstep-agent", "--local"]
        faulty = {**variables, **fault.variables, "LOCKSTEP_RUN_DIR": str(fault.folder)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, env=faulty, text=True, **pipes) as agent:
            try:
                for port in agent.stdout.readline().split()[:1]:
                    replies = {step: post(int(port), point(step)) for step in range(3)}
                log = check_end(fault, agent)
            finally:
                agent.kill()
        subprocess.run([BIN / "lockstep-agent", "drain", fault.folder], env=variables, check=True, timeout=60)
        stored = [int(step) for step, in database.rows(f"SELECT step FROM scalars WHERE run_uid = '{uid}'")]
        for step, status in replies.items():
            assert stored.count(step) in {200: [1], None: [0, 1]}.get(status, [0]), (replies, stored, log)
        assert fault.fired() or len(stored) == 3

    sweep(tmp_path, "lockstep-agent", kind, trial, sample)


def post(port, document):
    """The reply's status, or None if there is none."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/v1/scalars", json.dumps(document))
        return connection.getresponse().status
    except (ConnectionError, http.client.HTTPException):
        return None
    finally:
        connection.close()

"""A real volume that is full or read-only, from the start or later, and a real limit on memory."""

import json
import re
import shutil
import signal
import subprocess

import pytest

import graphs
from integration.agents import Agent, point
from integration.faults import FULL, NO_MEMORY, READ_ONLY, Volume, contents_of, drafts_in
from integration.file_server import FileServer, confined, rows
from integration.graph_runs import graph_run
from integration.local_runs import outcome_of, started
from integration.postgres import Database
from integration.test_cp import Cluster
from support import Lockstep, full, manifest, wait_for
from tables import make_rows, write_csv

REASONS = {FULL: "DiskFull", READ_ONLY: "VolumeReadOnly"}
either_cause = pytest.mark.parametrize("cause", [FULL, READ_ONLY], ids=["full", "read-only"])


@pytest.fixture
def volume(tmp_path):
    volume = Volume(tmp_path / "volume", 24)
    yield volume
    volume.close()


@pytest.fixture(scope="module")
def database(postgres):
    database = Database(postgres)
    database.tool("migrate")
    yield database
    database.drop()


@pytest.fixture
def cli(volume, database):
    """With its home on the volume."""
    cli = Lockstep(volume.path / "home", LOCKSTEP_DATABASE_URL=database.url)
    cli.prefix = volume.enter
    return cli


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_csv(folder / "rows.csv", *make_rows(rows=400))
    graphs.write_list(folder / "edges.tsv", 600, 200)
    return folder


def network(inputs, epochs=2, **spec):
    defaults = {
        "data": {"train": {"path": inputs / "rows.csv"}},
        "model": {"type": "mlp", "hidden": [100]},
        "training": {"epochs": epochs, "batchSize": 100, "threads": 1},
        "checkpoint": {"everySteps": 4},
        "maxRestarts": 0,
    }
    return manifest("network", **{**defaults, **spec})


def graph(inputs, epochs=1, **spec):
    spec = {"checkpoint": {"everySteps": 4}, "maxRestarts": 0, **spec}
    return graph_run(
        "graph", {"train": inputs / "edges.tsv"}, model={"partitions": 2}, training={"epochs": epochs}, **spec
    )


@pytest.fixture(scope="module")
def trained(database, inputs):
    return {kind.__name__: database.lockstep.run(kind(inputs))["checkpoint"] for kind in (network, graph)}


def check_refusal(result, cause, path):
    assert result.returncode == 1 and cause in result.stderr and str(path) in result.stderr, result.stderr


def stored(database, result):
    return database.rows(f"SELECT phase, reason FROM runs WHERE uid = '{result['uid']}'")[0]


@pytest.mark.parametrize("cause, pages", [(FULL, 0), (FULL, 2), (READ_ONLY, 0)])
def test_a_run_that_cannot_begin_leaves_no_trace(cli, volume, inputs, cause, pages):
    """Two pages would let it begin, but not save its outcome."""
    volume.fill(pages) if pages else volume.spoil(cause)
    document = json.dumps(network(inputs), default=str)
    check_refusal(cli("run", "-", input=document, status=None), cause, cli.home)
    assert not contents_of(volume.reach(cli.home))
    volume.mend()
    cli("run", "-", input=document)


@pytest.mark.parametrize(
    "kind, spec, step",
    [
        (network, {}, 9),
        full(network, {}, 1),
        full(network, {"workers": 2, "sync": {"transport": "file"}}, 3),
        full(network, {"workers": 2, "sync": {"strategy": "easgd"}, "evaluation": {"offline": True}}, 2),
        full(network, {"workers": 2, "sync": {"strategy": "parameter-server"}}, 2),
        full(graph, {}, 3),
        full(graph, {"workers": 2}, 5),
    ],
)
def test_a_run_with_more_and_more_room(cli, volume, database, inputs, kind, spec, step):
    """Whichever write is the first to find none, the run says so, and goes on once there is room."""
    document, failures = kind(inputs, **spec), 0
    for pages in range(0, 3000, step):
        subprocess.run(["rm", "-rf", volume.reach(cli.home)], check=True)
        volume.fill(pages)
        first = cli("run", "-", "--json", input=json.dumps(document, default=str), status=None)
        if first.returncode == 0:
            break
        check_refusal(first, FULL, cli.home)
        assert not drafts_in(volume.outside), pages
        if first.stdout:
            failures += 1
            result = json.loads(first.stdout)
            assert result["reason"] in ("DiskFull", "StartFailed"), first.stderr
            volume.mend()
            cli("sync")
            assert stored(database, result) == ("Failed", result["reason"])
            assert cli.run(document, "--resume")["phase"] == "Succeeded" and not drafts_in(volume.outside)
    assert first.returncode == 0 and failures


@either_cause
@pytest.mark.parametrize("kind", [network, graph])
def test_a_volume_that_fails_during_a_run(cli, volume, database, inputs, tmp_path, kind, cause):
    def checkpoints(attempt):
        paths = volume.reach(cli.home).glob(f"runs/*/*/attempt-{attempt}/step-*")
        return sorted(path for path in paths if re.fullmatch(r"step-\d+(\.h5)?", path.name))

    document = kind(inputs, 1000000, checkpoint={"everySteps": 200})
    with started(cli, tmp_path, document) as process:
        wait_for("a checkpoint", lambda: checkpoints(0), 60)
        volume.spoil(cause)
        for line in process.stderr:  # A failed checkpoint does not stop training; a graph's swap does.
            if cause in line:
                break
            volume.spoil(cause)  # An old checkpoint may have gone meanwhile.
        process.send_signal(signal.SIGINT)
        result = outcome_of(process, status=1)
    assert result["reason"] in ("Interrupted", REASONS[cause])
    assert cause == READ_ONLY or not drafts_in(volume.outside)
    volume.mend()
    last = checkpoints(0)[-1]
    with started(cli, tmp_path, document, "--resume") as process:
        wait_for("a checkpoint", lambda: checkpoints(1), 60)
        process.send_signal(signal.SIGINT)
        outcome_of(process, status=1)
    log = (last.parent.parent / "attempt-1/worker-0.log").read_text()
    assert re.search(f"resuming from .*/{last.name}", log) and not drafts_in(volume.outside)


def test_restarts_on_a_full_disk_come_to_an_end(cli, volume, database, inputs):
    volume.fill(60)
    result = cli.run(network(inputs, model={"type": "mlp", "hidden": [9000]}, maxRestarts=1), status=1)
    assert (result["reason"], result["attempts"]) == ("DiskFull", 2)
    assert re.search(f"no restarts left.*{cli.home}/.*step-.*{FULL}", result["message"])
    assert stored(database, result) == ("Failed", "DiskFull")


def test_shared_memory_that_runs_out_is_an_error_and_no_bus_error(cli, volume, inputs):
    """On a tmpfs, as in /dev/shm, the workers map a file of the folder itself."""
    volume.mount("--bind", volume.path, "/dev/shm")
    document = network(inputs, workers=2, model={"type": "mlp", "hidden": [500, 500]})
    volume.fill(100)
    result = cli.run(document, status=1)
    assert result["reason"] == "DiskFull" and f"shared memory for {cli.home}" in result["message"]
    volume.mend()
    cli.run(document, "--resume")


@either_cause
def test_the_spool_keeps_what_it_acknowledged(volume, database, cause):
    uid, acknowledged = database.put_run(), [-1]
    url = database.grant(uid)
    database.grant(uid, "so that nothing is delivered yet")
    small = {"LOCKSTEP_SPOOL_LIMIT_BYTES": str(1 << 20)}
    with Agent(url, uid, prefix=volume.enter, folder=volume.path, env=small) as agent:
        agent.post(point(-1))
        volume.spoil(cause)
        for step in range(200):  # A segment that is open can be written until it is full.
            batch = [point(step), *(point(i, "n" * 200) for i in range(100))]
            if agent.post(batch, status=None) != 200:
                break
            acknowledged.append(step)
        assert re.search(f"{volume.path}.*{cause}", agent.post(batch, status=507))
        volume.mend()
        agent.post(point(1000))
        database.grant(uid)
        agent.stop()
    steps = database.rows(f"SELECT step FROM scalars WHERE run_uid = '{uid}' AND name = 'loss' ORDER BY 1")
    assert [int(step) for step, in steps] == [*acknowledged, 1000]


@pytest.mark.parametrize("command", ["export", "predict", "graph export", "graph import"])
def test_an_output_is_whole_or_as_it_was(cli, volume, inputs, trained, command):
    operands = {
        "export": [trained["network"]],
        "predict": [trained["network"], "--data", inputs / "rows.csv"],
        "graph export": [trained["graph"]],
        "graph import": [inputs / "edges.tsv"],
    }[command]
    arguments = [*command.split(), *operands, "--output", volume.path / "output"]
    output = volume.outside / "output"
    if command != "graph import":
        output.write_text("earlier")
    before = contents_of(output)
    volume.protect()
    check_refusal(cli(*arguments, status=None), READ_ONLY, volume.path)
    volume.mend()
    for pages in range(100):
        volume.fill(pages)
        result = cli(*arguments, status=None)
        if result.returncode == 0:
            break
        check_refusal(result, FULL, volume.path)
        assert contents_of(output) == before and not drafts_in(volume.outside)
    scarce = contents_of(output)
    volume.mend()
    cli(*arguments[:-1], volume.path / "right")
    assert pages and scarce == contents_of(volume.outside / "right")


@either_cause
@pytest.mark.parametrize("upload", [False, True])
def test_a_copy_keeps_the_earlier_file(volume, tmp_path, upload, cause):
    cluster = Cluster(tmp_path / "cluster")
    cluster.lockstep.prefix = [shutil.which(volume.enter[0]), *volume.enter[1:]]
    (tmp_path / "new" if upload else cluster.volume / "new").write_bytes(bytes(1 << 20))
    if upload:
        cluster.volume.rmdir()
        cluster.volume.symlink_to(volume.path)
    arguments = [tmp_path / "new", "data:kept"] if upload else ["data:new", volume.path / "kept"]
    (volume.outside / "kept").write_text("earlier")
    volume.fill(9) if cause == FULL else volume.protect()
    assert re.search(f"kept.*{cause}", cluster.cp(*arguments, status=1))
    volume.mend()
    assert contents_of(volume.outside) == {"kept": b"earlier"}
    cluster.cp(*arguments)
    assert contents_of(volume.outside) == {"kept": bytes(1 << 20)}


@either_cause
@pytest.mark.parametrize("moment", ["before", full("during")])
def test_the_cache_serves_no_part_of_a_download(volume, tmp_path, cause, moment):
    server = FileServer()
    try:
        cli = confined(tmp_path / "home", server.url, LOCKSTEP_CACHE_DIR=str(volume.path / "cache"))
        cli.prefix = volume.enter
        url = server.put("rows.svm", rows(9000))
        if moment == "before":
            volume.spoil(cause)
        else:
            server.faults.append(lambda: not volume.spoil(cause))
        check_refusal(cli("data", "cat", url, status=None), cause, volume.path)
        volume.mend()
        assert cli("data", "cat", url).stdout.count("\n") == 9000
    finally:
        server.stop()


def test_the_private_postgres_waits_for_room(tmp_path, inputs):
    volume = Volume(tmp_path / "volume", 120)
    try:
        cli = Lockstep(volume.path / "home")
        cli.prefix = volume.enter
        for pages in (0, 500):  # With no room even for its log, and then with some.
            volume.fill(pages)
            check_refusal(cli("runs", status=None), "its disk has only", cli.home)
            assert not drafts_in(volume.outside)
        volume.mend()
        uid = cli.run(network(inputs))["uid"]
        for cause, words in [(FULL, "its disk has only 0 MiB"), (READ_ONLY, READ_ONLY)]:
            volume.spoil(cause)
            check_refusal(cli("runs", status=None), words, cli.home)
            volume.mend()
        assert cli.sql("SELECT uid, phase FROM runs") == [{"uid": uid, "phase": "Succeeded"}]
    finally:
        volume.close()


def test_no_command_takes_a_full_output_for_success(database, inputs, trained):
    for arguments in [
        ["runs"],
        ["sql", "SELECT repeat('x', 100000)"],
        ["metrics", "network", "--csv"],
        ["logs", "network"],
        ["data", "inspect", inputs / "rows.csv"],
        ["evaluate", trained["network"], "--data", inputs / "rows.csv"],
        ["predict", trained["network"], "--data", inputs / "rows.csv"],
        ["graph", "export", trained["graph"]],
    ]:
        with open("/dev/full", "w") as output, database.lockstep.start(*arguments, stdout=output) as process:
            assert FULL in process.communicate(timeout=60)[1] and process.returncode == 1, arguments


@pytest.mark.parametrize("kind, step", [(network, 48), full(graph, 8), full(network, 8)])
def test_a_run_with_more_and_more_address_space(database, inputs, tmp_path, kind, step):
    """Stacks, the model and OpenBLAS's buffers each come to be the first that does not fit."""
    cli, reasons = (
        Lockstep(tmp_path / "home", LOCKSTEP_DATABASE_URL=database.url, MALLOC_ARENA_MAX="1"),
        set(),
    )
    document = kind(inputs)
    document["spec"]["model"].update(
        {"hidden": [500, 500]} if kind is network else {"dimension": 1024, "operator": "linear"}
    )
    for megabytes in range(128, 4096, step):
        cli.prefix = ["prlimit", f"--as={megabytes << 20}"]
        result = cli("run", "-", "--json", input=json.dumps(document, default=str), status=None)
        if result.returncode == 0:
            break
        assert result.returncode == 1 and re.search(f"{NO_MEMORY}|thread", result.stderr), result.stderr
        reasons.add(json.loads(result.stdout or "{}").get("reason"))
    assert result.returncode == 0 and "OutOfMemory" in reasons and not drafts_in(cli.home)

"""`lockstep sweep`."""

import json
import os
import re
import signal

import pytest
import yaml

from processes import processes_of
from support import ROOT, manifest
from tables import make_rows, write_csv

EXAMPLE = ROOT / "manifests/examples/fashion-mlp.yaml"
LABEL = "lockstep.dev/sweep"


def printed(lockstep, *arguments, path=EXAMPLE, **options):
    return list(yaml.safe_load_all(lockstep("sweep", path, "--print", *arguments, **options).stdout))


def names_of(documents):
    return [document["metadata"]["name"] for document in documents]


def test_print_gives_every_combination(lockstep):
    varied = ["--vary", "spec.model.hidden=[256,128], [64]", "--vary", "spec.optimizer.learningRate=0.1,1e-2"]
    runs = printed(lockstep, *varied, "--set", "spec.workers=3", "--name", "wide")
    specs = [run["spec"] for run in runs]
    assert [
        (spec["model"]["hidden"], spec["optimizer"]["learningRate"], spec["workers"]) for spec in specs
    ] == [(hidden, rate, 3) for hidden in ([256, 128], [64]) for rate in (0.1, 0.01)]
    assert names_of(runs)[::3] == ["wide-hidden-256-128-lr-0.1", "wide-hidden-64-lr-0.01"]
    assert {run["metadata"]["labels"][LABEL] for run in runs} == {"wide"}
    first, second = (printed(lockstep, *varied)[0]["metadata"] for _ in range(2))
    assert first["name"] != second["name"] and first["labels"] != second["labels"]


def test_print_keeps_other_resources_and_drops_an_earlier_identity(lockstep):
    files = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "code"},
        "data": {"a": "b\n\x9b\n"},
    }
    run = {**manifest("x" * 63, command=["true"], files="code"), "status": {"phase": "Failed"}}
    run["metadata"].update(uid="1", resourceVersion="2", namespace="team", labels={"a": "b"})
    varied = "spec.env=[{name: KEY, value: 'hush, it''s ]'}],[{name: KEY, value: \"\\\",\"}],null"
    other, *runs = printed(lockstep, "--vary", varied, path="-", input=yaml.safe_dump_all([files, run]))
    assert other == files and "status" not in runs[0] and "hush" not in str(names_of(runs))
    assert [run["spec"].get("env", [{}])[0].get("value") for run in runs] == ["hush, it's ]", '",', None]
    assert sorted(runs[0]["metadata"]) == ["labels", "name", "namespace"]


@pytest.mark.parametrize(
    "varied", ["spec.data.train.path=A.csv,a.csv,学,x/a.csv", "spec.activeDeadlineSeconds=1000000,2000000"]
)
def test_names_are_valid_and_unique(lockstep, varied):
    runs = printed(lockstep, "--name", "n" * 40, "--vary", "spec.seed=1,2", "--vary", varied)
    assert len(set(names_of(runs))) == len(runs) == 2 * len(varied.split(","))
    for run in runs:
        lockstep("validate", "-", input=json.dumps(run))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "give something to vary"),
        (["--vary", "workers=1,2"], "a field of the spec"),
        (["--vary", "spec.worker=1,2"], "did you mean workers?"),
        (["--vary", "spec.workers=1,2,0"], "with spec.workers=0: spec.workers"),
        (["--vary", "spec.workers=1,,2"], "a value is empty"),
        (["--vary", "spec.model.l2=0.1,1e-1"], "given twice"),
        (["--vary", "spec.model.hidden=[1,2"], "--vary spec.model.hidden"),
        (["--vary", "spec.seed=1", "--vary", "spec.seed=2"], "would undo"),
        (["--vary", "spec.seed=1", "--name", "My sweep"], "--name takes"),
        ([f"--vary=spec.f{field}=1,2,3,4" for field in range(40)], "a sweep has at most 1000"),
    ],
)
def test_a_bad_grid_runs_nothing(fresh_lockstep, arguments, cause):
    result = fresh_lockstep("sweep", EXAMPLE, *arguments, status=2)
    assert cause in result.stderr and not result.stdout and not fresh_lockstep.home.exists()


def test_it_trains_in_turn_past_a_failure_and_compares(team, tmp_path):
    write_csv(tmp_path / "rows.csv", *make_rows())
    goal = {"metric": "test/accuracy", "atLeast": 0.1}
    run = manifest("rows", model={"type": "mlp"}, data={"test": {"path": "rows.csv"}}, goal=goal)
    (tmp_path / "run.json").write_text(json.dumps(run))
    sweep = [
        "sweep",
        tmp_path / "run.json",
        "--name",
        "s",
        "--vary",
        "spec.data.train.path=absent.csv,rows.csv",
    ]
    result = team(*sweep, "--vary", "spec.workers=1,2", "--json", status=1)
    rows = {(row["spec.data.train.path"], row["spec.workers"]): row for row in json.loads(result.stdout)}
    assert "2 of 4 runs failed" in result.stderr and rows["absent.csv", 1]["failed"] == 1
    one, two = rows["rows.csv", 1], rows["rows.csv", 2]
    assert two["speed_up"] == one["seconds_to_goal"] / two["seconds_to_goal"] and two["cpu_seconds"] > 0
    follows = "a.uid <> b.uid and a.created_at > b.finished_at - interval '1 ms'"
    assert len(team.sql(f"select a.name from runs a, runs b where {follows}")) == 3 + 2 + 1
    assert "already a sweep named s" in team(*sweep, status=2).stderr


def test_ctrl_c_compares_what_there_is_and_one_postgres_serves_all_runs(fresh_lockstep, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(manifest("naps", command=["true"])))
    varied = "spec.command=[sh, -c, exit],[sh, -c, 'echo asleep; exec sleep 100'],[sh, -c, 'exit 0']"
    process = fresh_lockstep.start("sweep", tmp_path / "run.json", "--vary", varied, start_new_session=True)
    try:
        assert "asleep\n" in iter(process.stderr.readline, "")
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 1 and "stopped after starting 2 of 3 runs" in errors
    assert "Succeeded" in output.splitlines()[1] and "failed (Interrupted)" in output
    assert processes_of(fresh_lockstep.home) == {}
    assert (fresh_lockstep.home / "postgres/postgres.log").read_text().count("ready to accept") == 1


def test_a_sweep_within_an_outage_is_compared_afterwards(team, database, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(manifest("offline", command=["true"])))
    sweep = ["sweep", tmp_path / "run.json", "--vary", "spec.command=[sh, -c, exit],[sh, -c, exit 3]"]
    sweep += ["--set", "spec.maxRestarts=0"]
    with database.server.stopped():
        assert "leave --name out" in team(*sweep, "--name", "s", status=1).stderr
        errors = team(*sweep, status=1).stderr
    assert "1 of 2 runs failed; the runs are kept" in errors
    rows = json.loads(team(*re.search("lockstep (compare .*)", errors)[1].split(), "--json").stdout)
    assert [(row["succeeded"], row["failed"]) for row in rows] == [(1, 0), (0, 1)]
    assert len(team.sql("select uid from runs")) == 2

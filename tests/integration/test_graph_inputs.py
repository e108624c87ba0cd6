"""What a graph's run makes of its paths, and what it refuses. `data inspect` makes the same plan."""

import json
import shutil
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import pytest

import graphs
from integration.local_runs import await_step, outcome_of, reasons_of, signal_rank, started
from support import BIN, ROOT, manifest, public_data


def graph_run(name, data, workers=1, model=(), **spec):
    paths = {
        key: {"path": value} if key in ("train", "validation", "test") else value
        for key, value in data.items()
    }
    training = {"epochs": 1, "threads": 1, **spec.pop("training", {})}
    return manifest(
        name, workers=workers, data=paths, model={"type": "graph", **dict(model)}, training=training, **spec
    )


def edges_of(report):
    return {split: entry["edges"] for split, entry in report["splits"].items()}


def facts_of(lockstep, result):
    rows = lockstep.sql(f"select name, value from provenance where run_uid = '{result['uid']}'")
    return {row["name"]: row["value"] for row in rows}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return graphs.write_splits(tmp_path_factory.mktemp("lists"), edges=3000, entities=200, held_out=50)


@pytest.fixture(scope="module")
def counts(lists):
    return {split: len(path.read_text().splitlines()) for split, path in lists.items()}


@pytest.fixture(scope="module")
def imported(lockstep, lists):
    folder = lists["train"].with_name("imported")
    lockstep("graph", "import", *lists.values(), "--partitions", 2, "--output", folder)
    return folder


@pytest.fixture
def inspect(lockstep):
    """Returns the report, or with `refused` checks the error."""

    def call(data, refused=None, **spec):
        text = json.dumps(graph_run("inspected", data, **spec), default=str)
        result = lockstep("data", "inspect", "-", "--json", input=text, status=2 if refused else 0)
        assert (refused or "") in result.stderr
        return result.stderr if refused else json.loads(result.stdout)

    return call


def test_lists_an_import_and_its_folders_are_the_same_graph(inspect, lockstep, lists, counts, imported):
    folders = {split: imported / split for split in lists}
    for data in (
        lists,
        {"train": imported},
        folders,
        dict.fromkeys(lists, imported),
        {**lists, "train": imported},
    ):
        report = inspect(data)
        assert (report["entities"], report["relations"], edges_of(report)) == (200, 4, counts)
    assert edges_of(inspect({"train": imported / "train"})) == {"train": counts["train"]}
    assert edges_of(inspect({"train": imported / "t*"})) == {"train": counts["train"] + counts["test"]}
    assert inspect({"train": imported / "{train,test}"})["splits"]["train"]["folders"] == 2
    inspect({"train": imported / "{train,tset}"}, f"spec.data.train: {imported}/tset: no such folder")
    assert "graph/partitions  2\n" in lockstep("data", "inspect", imported).stdout


def test_pbgs_folders_need_no_more_than_their_paths(inspect, imported, counts, tmp_path):
    shutil.copytree(imported / "train", tmp_path / "a/edges")
    shutil.copytree(imported / "entities", tmp_path / "b")
    data = {"train": tmp_path / "a/edges"}
    inspect(data, "name their folder in spec.data.entities")
    assert inspect({**data, "entities": tmp_path / "b"})["relations"] == 4
    for path in (tmp_path / "b").glob("*count*"):
        path.rename(tmp_path / "a" / path.name)
    assert edges_of(inspect(data)) == {"train": counts["train"]}
    (tmp_path / "a/dynamic_rel_count.txt").unlink()
    assert "list them in spec.model.relations" in inspect(data, "but there are 1 relations")


def test_fractions_divide_lists_and_buckets(inspect, lists, counts, imported):
    for train in (lists["train"], imported):
        edges = edges_of(inspect({"train": train, "validationFraction": 0.1, "testFraction": 0.2}))
        assert sum(edges.values()) == counts["train"]
        assert edges["validation"] / counts["train"] == pytest.approx(0.1, abs=0.03)
        assert edges["test"] / counts["train"] == pytest.approx(0.2, abs=0.04)
        inspect({"train": train, "testFraction": 1e-9}, "spec.data.testFraction: leaves no edge")


def test_entities_that_only_held_out_edges_have_are_counted(inspect, lists, imported, tmp_path):
    known = graphs.name(0)
    (tmp_path / "test.tsv").write_text(
        f"new\tr0000\t{known}\n{known}\tr0001\tnew\nnew\tr0001\tnewer\n" + f"{known}\tr0000\t{known}\n"
    )
    for train in (lists["train"], imported):
        report = inspect({"train": train, "test": tmp_path / "test.tsv"})
        assert report["splits"]["test"] == {"edges": 4, "folders": 1, "unseenEntities": 2, "unseenEdges": 3}


def test_buckets_of_another_import_must_share_its_numbers(inspect, lockstep, lists, imported, tmp_path):
    (tmp_path / "more.tsv").write_text(lists["test"].read_text() + "new\tr0000\tnewer\n")
    for name, options in (("apart", ["--partitions", 2]), ("grown", ["--entities", imported])):
        lockstep("graph", "import", tmp_path / "more.tsv", "--output", tmp_path / name, *options)
    assert "--entities" in inspect({"train": imported, "test": tmp_path / "apart/train"}, " differently")
    assert inspect({"train": imported, "test": tmp_path / "grown/train"})["entities"] == 202


def test_listed_relations_must_be_the_imported_ones(inspect, lockstep, tmp_path):
    config = graphs.write_typed(tmp_path / "edges.tsv", edges=600, users=40, items=16)
    (tmp_path / "config.json").write_text(json.dumps(config))
    data, relations = {"train": tmp_path / "graph"}, config["relations"]
    lockstep(
        "graph", "import", tmp_path / "edges.tsv", "--config", tmp_path / "config.json", "-o", data["train"]
    )
    assert (
        inspect(data)["entities"]
        == inspect(data, model={"relations": relations, "partitions": 2})["entities"]
    )
    inspect(data, 'relations[0].rhs is "item", but', model={"relations": relations[::-1]})
    inspect(data, 'relations lacks "r0001"', model={"relations": relations[:1]})
    inspect(data, "imported with a list of relations", model={"dynamicRelations": True})
    (data["train"] / "graph.json").unlink()
    inspect(data, "has 2 types of entities, so `relations` must say")
    whole = {"relations": relations, "entities": [{"name": "user", "partitioned": False}, {"name": "item"}]}
    assert inspect({"train": tmp_path / "edges.tsv"}, workers=3, model=whole)["partitions"] == 3


def test_settings_that_do_not_suit_the_data_are_explained(inspect, imported):
    data = {"train": imported}
    inspect(data, 'spec.model.partitions: "all" is to have 4, but', model={"partitions": 4})
    assert "with 6 partitions" in inspect(
        data, "3 workers are too many for the graph's 2 partitions", workers=3
    )
    inspect(
        {"train": imported / "train"}, "needs spec.data.test", goal={"metric": "test/mrr", "atLeast": 0.5}
    )
    inspect({**data, "weight": 3}, "spec.data.weight: is for edge lists")
    inspect({"train": imported / "entities"}, "is an entity folder")
    inspect({"train": imported / "train/edges_0_0.h5"}, "is one bucket of a graph")
    inspect({**data, "entities": imported / "train"}, "it is no entity folder")
    inspect({"train": imported / "absent"}, "absent: No such file")


def test_an_index_out_of_range_is_found_before_training(inspect, imported, tmp_path):
    shutil.copytree(imported, tmp_path / "graph")
    with h5py.File(tmp_path / "graph/test/edges_1_0.h5", "w") as file:
        file.attrs["format_version"] = 1
        file["lhs"], file["rel"], file["rhs"] = [0, 1], [0, 0], [2, 100]
    error = inspect({"train": tmp_path / "graph"}, 'rhs is 100, but partition 0 of "all" has 100 entities')
    assert "spec.data.test: " in error and "edges_1_0.h5: edge 1" in error


def test_partitions_follow_the_workers_and_their_memory(inspect, lists, tmp_path):
    assert [inspect(lists, workers=workers)["partitions"] for workers in (1, 2)] == [1, 4]
    data = {"train": graphs.write_list(tmp_path / "edges.tsv", 30000, 30000)}
    model, resources = {"dimension": 4096}, {"limits": {"memory": "512Mi"}}
    report = inspect(data, model=model, resources=resources)
    assert 3 < report["partitions"] < 10 and report["workerBytes"] < 512 << 20
    error = inspect(data, "and has 512 MiB", model={**model, "partitions": 2}, resources=resources)
    assert f"split the graph into {report['partitions']} partitions" in error


def test_the_example_learns_a_graph_and_records_what_it_found(lockstep, lists, counts, tmp_path):
    for split, name in (("train", "train"), ("validation", "valid"), ("test", "test")):
        shutil.copy(lists[split], tmp_path / f"{name}.txt")
    with open(tmp_path / "test.txt", "a") as file:
        file.write(f"a stranger\tr0000\t{graphs.name(0)}\n")
    example = shutil.copy(ROOT / "manifests/examples/knowledge-graph.yaml", tmp_path)
    result = json.loads(lockstep("run", example, "--json", "--set=spec.training.epochs=8").stdout)
    assert result["metrics"]["test/mrr"] > 3 * graphs.chance_mrr(200)
    facts = facts_of(lockstep, result)
    assert facts["edges/test"] == f"{counts['test'] + 1}; 1 of them name 1 entity that training never sees"
    assert (facts["graph/entities"], facts["graph/epochs"]) == ("201", "8")
    assert facts["data/train"] != facts["data/test"]


def test_a_restart_reuses_the_import_and_needs_no_list(lockstep, lists, tmp_path):
    data = {"train": Path(shutil.copy(lists["train"], tmp_path))}
    document = graph_run("imported-once", data, 2, {"dimension": 16}, training={"epochs": 20})
    with started(lockstep, tmp_path, document) as process:
        await_step(process)
        data["train"].unlink()
        signal_rank(lockstep, 1, signal.SIGKILL)
        result = outcome_of(process)
    assert result["attempts"] == 2 and facts_of(lockstep, result)["graph/partitions"] == "4"


def test_a_run_explains_too_many_workers_and_too_few_partitions(lockstep, imported):
    result = lockstep.run(graph_run("crowded", {"train": imported}, 2, {"dimension": 8}))
    assert "IdleWorkers" in reasons_of(lockstep, result["uid"])
    text = json.dumps(graph_run("overcrowded", {"train": imported}, 3), default=str)
    assert "3 workers are too many" in lockstep("run", "-", input=text, status=2).stderr


def test_a_run_that_starts_from_another_takes_its_model_and_its_numbers(lockstep, lists, imported, tmp_path):
    model = {"dimension": 12, "operator": "diagonal", "uniformNegatives": 7, "partitions": 2}
    rates = {"learningRate": 0.3, "relationLearningRate": 0.6}
    first = Path(lockstep.run(graph_run("elder", lists, model=model, seed=3, optimizer=rates))["checkpoint"])
    (tmp_path / "more.tsv").write_text(lists["train"].read_text() + "new\tnewest\tnewer\n")
    start = {"checkpoint": {"from": "elder"}}
    second = Path(lockstep.run(graph_run("heir", {"train": tmp_path / "more.tsv"}, **start))["checkpoint"])
    config = json.loads((second / "config.json").read_text())
    assert (config["dimension"], config["num_uniform_negs"]) == (12, 7)
    assert config["relations"][0]["operator"] == "diagonal"
    assert (config["lr"], config["relation_lr"]) == pytest.approx((0.3, 0.6))
    for before, after in zip(*(graphs.read_names(folder / "entities") for folder in (first, second))):
        assert len(after) == 101 and after[:100] == before
    for data, model, message in (
        (lists, {"dimension": 16}, "has the dimension 12, and spec.model.dimension is 16"),
        ({"train": imported}, {}, "differently; import with --entities"),
    ):
        text = json.dumps(graph_run("unfit", data, model=model, checkpoint={"from": first}), default=str)
        assert message in lockstep("run", "-", input=text, status=2).stderr


@pytest.mark.full
@pytest.mark.parametrize("name, least", [("umls", 0.9), ("codex-s", 0.42)])
def test_the_defaults_do_well(lockstep, name, least):
    files = {"train": "train.txt", "validation": "valid.txt", "test": "test.txt"}
    data = {split: {"path": public_data(name) / file} for split, file in files.items()}
    text = json.dumps(manifest(f"untuned-{name}", data=data, model={"type": "graph"}), default=str)
    assert (
        json.loads(lockstep("run", "-", "--json", input=text, timeout=900).stdout)["metrics"]["test/mrr"]
        > least
    )


@pytest.mark.full
def test_scaling_past_the_partitions_does_not_end_a_run(lockstep, lists, tmp_path):
    document = graph_run("scaled", {"train": lists["train"]}, 1, {"dimension": 16}, training={"epochs": 100})
    with started(lockstep, tmp_path, document) as process:
        await_step(process)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    result = lockstep.run(document, "--resume", "--set=spec.workers=2")
    assert result["attempts"] == 2 and "IdleWorkers" in reasons_of(lockstep, result["uid"])


@pytest.mark.full
def test_an_import_may_outlast_the_timeouts(lockstep, tmp_path):
    data = {"train": graphs.write_list(tmp_path / "edges.tsv", 12_000_000, 500_000)}
    limits = {"sync": {"timeoutSeconds": 3}, "stallSeconds": 5, "training": {"maxSteps": 4}}
    assert lockstep.run(graph_run("patient", data, 2, {"dimension": 2}, **limits))["attempts"] == 1


class Agent(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def start_pods(lockstep, agent, imported, volumes, networked):
    """Two workers, each with its volume. `networked` ones have addresses, as on a cluster."""
    text = json.dumps(graph_run("apart", {"train": imported}, 2, {"dimension": 8}), default=str)
    spec = json.loads(lockstep("validate", "-", "--json", input=text).stdout)["spec"]
    common = dict(SPEC=json.dumps(spec), METRICS_URL=f"http://127.0.0.1:{agent.server_port}", WORKERS=2)
    common |= dict(RUN_UID="1", RUN_NAME="apart", ATTEMPT=0, DATA_DIR=imported, GANG_SECRET="s" * 16)
    if networked:
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            common["GANG_ADDRESSES"] = ",".join(f"127.0.0.1:{end.getsockname()[1]}" for end in (one, other))
    for rank, volume in enumerate(volumes):
        exchange = (volume if networked else volumes[0]) / "exchange"
        variables = {**common, "RANK": rank, "RUN_DIR": volume, "EXCHANGE_DIR": exchange}
        environment = {f"LOCKSTEP_{name}": str(value) for name, value in variables.items()}
        yield subprocess.Popen([BIN / "lockstep-worker"], env=environment, stderr=subprocess.PIPE, text=True)


@pytest.mark.full
@pytest.mark.parametrize("names, networked", [("ab", True), ("ab", False), ("aa", True)])
def test_workers_that_do_not_share_the_volume_are_told(lockstep, imported, tmp_path, names, networked):
    with ThreadingHTTPServer(("127.0.0.1", 0), Agent) as agent:
        threading.Thread(target=agent.serve_forever, daemon=True).start()
        workers = list(start_pods(lockstep, agent, imported, [tmp_path / name for name in names], networked))
        try:
            errors = [worker.communicate(timeout=30)[1] for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
            agent.shutdown()
    assert [worker.returncode for worker in workers] == ([0, 0] if names == "aa" else [1, 2]), errors
    assert names == "aa" or ("rank 1 cannot see" in errors[1] and "all workers must share it" in errors[1])

"""`lockstep graph convert`."""

import json
import os
import subprocess

import pytest
import yaml

import graphs
import pbg

LEAST = {
    "entities": {"all": {"num_partitions": 1}},
    "relations": [{"name": "links", "lhs": "all", "rhs": "all"}],
    "dimension": 16,
    "entity_path": "data/entities",
    "edge_paths": ["data/edges"],
    "checkpoint_path": "model",
}


@pytest.fixture
def convert(lockstep, tmp_path):
    """Returns the spec, which has been validated, and the notes by their keys."""

    def call(*arguments, **changes):
        (tmp_path / "My Config.json").write_text(json.dumps({**LEAST, **changes}, default=str))
        result = lockstep("graph", "convert", tmp_path / "My Config.json", *arguments)
        lockstep("validate", "-", input=result.stdout)
        document, notes = yaml.safe_load(result.stdout), {}
        assert document["metadata"] == {"name": "my-config"}
        for line in result.stderr.splitlines():
            _, key, words = line.split(": ", 2)
            notes[key] = notes.get(key, "") + words
        return document["spec"], notes

    return call


def test_what_a_config_leaves_out_gets_pbgs_defaults_and_not_ours(convert):
    spec, notes = convert()
    assert spec == {
        "workers": 1,
        "data": {"train": {"path": "data/edges"}, "entities": "data/entities", "validationFraction": 0.05},
        "model": {
            "type": "graph",
            "relations": LEAST["relations"],
            "dynamicRelations": False,
            "entities": [{"name": "all"}],
            "partitions": 1,
            "operator": "none",
            "allNegatives": False,
            "dimension": 16,
            "comparator": "cos",
            "loss": "ranking",
            "margin": 0.1,
            "batchNegatives": 50,
            "uniformNegatives": 50,
            "regularization": 0,
            "bias": False,
            "globalEmbedding": True,
            "initScale": 0.001,
        },
        "optimizer": {"learningRate": 0.01, "relationLearningRate": 0.01},
        "training": {"epochs": 1, "batchSize": 1000},
    }
    assert set(notes) == {"checkpoint_path", "entity_path", "eval_fraction"}
    assert "data/entities is not there" in notes["entity_path"]


def test_every_setting_with_a_counterpart_is_carried_over(convert):
    spec, notes = convert(
        "--set=spec.seed=7",
        entities={"user": {"num_partitions": 8}, "genre: é": {"num_partitions": 1}},
        relations=[
            {"name": "yes", "lhs": "user", "rhs": "user", "operator": "diagonal", "all_negs": True},
            {"name": "007", "lhs": "user", "rhs": "genre: é", "operator": "translation", "weight": 0.3},
        ],
        dimension=33,
        **dict(init_scale=0.5, max_norm=2, global_emb=False, comparator="l2", bias=True, loss_fn="logistic"),
        **dict(margin=0.7, regularization_coef=1e-5, init_path="file://old/", num_epochs=3, workers=5),
        **dict(batch_size=70, num_batch_negs=7, num_uniform_negs=9, lr=0.2, relation_lr=0, eval_fraction=0),
        num_machines=4,
    )
    assert spec["model"] == {
        "type": "graph",
        "relations": [
            {"name": "yes", "lhs": "user", "rhs": "user"},
            {"name": "007", "lhs": "user", "rhs": "genre: é", "operator": "translation"}
            | {"weight": 0.3, "allNegatives": False},
        ],
        "entities": [{"name": "user"}, {"name": "genre: é", "partitioned": False}],
        **dict(dynamicRelations=False, partitions=8, operator="diagonal", allNegatives=True, dimension=33),
        **dict(comparator="l2", loss="logistic", batchNegatives=7, uniformNegatives=9, bias=True),
        **dict(regularization=1e-5, globalEmbedding=False, maxNorm=2, initScale=0.5),
    }
    assert spec["optimizer"] == {"learningRate": 0.2, "relationLearningRate": 0}
    assert spec["training"] == {"epochs": 3, "batchSize": 70, "threads": 5}
    assert (spec["workers"], spec["seed"], spec["checkpoint"]) == (4, 7, {"from": "old"})
    assert set(notes) == {"checkpoint_path", "entity_path"} and "validationFraction" not in spec["data"]


def test_whatever_is_not_carried_over_is_named(convert):
    lost = dict(checkpoint_preservation_interval=2, num_edge_chunks=4, max_edges_per_chunk=9, verbose=1)
    lost |= dict(bucket_order="random", disable_lhs_negs=True, disable_rhs_negs=True, background_io=True)
    lost |= dict(eval_num_batch_negs=5, eval_num_uniform_negs=None, hogwild_delay=9, num_partition_servers=2)
    lost |= dict(distributed_init_method="file:///x", distributed_tree_init_order=False, num_gpus=2)
    lost |= dict(num_groups_for_partition_server=2, num_groups_per_sharded_partition_server=2)
    lost |= dict(partition_shard_size=1, half_precision=True, regularizer="mine", comparator="mine")
    lost |= dict(loss_fn="mine", num_epochs=0, num_machines=3, batch_size="many", learning_rate=0.1)
    spec, notes = convert(
        entities={"all": {"num_partitions": 1, "featurized": True, "dimension": 8}},
        relations=[{"name": "links", "lhs": "all", "rhs": "all", "operator": "mine", "wieght": 2}],
        regularization_coef=0.1,
        eval_fraction=0,
        **lost,
    )
    assert set(notes) == {*lost, "entities.all", "relations[0]", "checkpoint_path", "entity_path"}
    assert "featurized" in notes["entities.all"] and "dimension" in notes["entities.all"]
    assert '"mine"' in notes["relations[0]"] and "wieght" in notes["relations[0]"]
    assert "too many workers" in notes["num_machines"] and spec["workers"] == 1
    assert spec["model"]["regularization"] == 0


def test_several_edge_paths_are_one_graph_but_for_held_out_ones(convert, lockstep, tmp_path):
    lists = graphs.write_splits(tmp_path, edges=500, entities=40, held_out=20)
    root = tmp_path / "a [1], {b}"
    lockstep("graph", "import", *lists.values(), "--output", root)
    (root / "validation").rename(root / "day, 2")
    spec, notes = convert(
        entity_path=root / "entities",
        edge_paths=[root / "train", f"{root}/day, 2/", root / "test"],
        dynamic_relations=True,
        eval_fraction=0,
    )
    assert "taken for test edges" in notes["edge_paths"]
    document = json.dumps({"apiVersion": "lockstep.dev/v1alpha1", "kind": "TrainingRun", "spec": spec})
    report = lockstep("data", "inspect", "-", "--json", "--set=metadata.name=a", input=document).stdout
    counts = {split: len(path.read_text().splitlines()) for split, path in lists.items()}
    found = {split: entry["edges"] for split, entry in json.loads(report)["splits"].items()}
    assert found == {"train": counts["train"] + counts["validation"], "test": counts["test"]}


def test_a_checkpoint_that_has_been_moved_finds_the_folders_beside_it(lockstep, tmp_path):
    for name in ("model", "entities", "edges"):
        (tmp_path / name).mkdir()
    (tmp_path / "model/checkpoint_version.txt").write_text("3\n")
    (tmp_path / "model/config.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(LEAST).encode())
    notes = lockstep("graph", "convert", tmp_path / "model", "--output", tmp_path / "run.yaml").stderr
    data = yaml.safe_load((tmp_path / "run.yaml").read_text())["spec"]["data"]
    assert (data["train"]["path"], data["entities"]) == (f"{tmp_path}/edges", f"{tmp_path}/entities")
    assert f"--set spec.checkpoint.from={tmp_path}/model" in notes


def test_paths_hold_in_a_manifest_that_is_saved_elsewhere(lockstep, tmp_path, monkeypatch):
    for name in ("model", "runs"):
        (tmp_path / name).mkdir()
    (tmp_path / "model/checkpoint_version.txt").write_text("3\n")
    (tmp_path / "config.json").write_text(json.dumps(LEAST))
    monkeypatch.chdir(tmp_path)
    notes = lockstep("graph", "convert", "config.json", "--output", "runs/run.yaml").stderr
    data = yaml.safe_load((tmp_path / "runs/run.yaml").read_text())["spec"]["data"]
    assert data["train"]["path"] == f"{tmp_path}/data/edges"
    assert f"--set spec.checkpoint.from={tmp_path}/model" in notes


def test_a_command_that_is_not_under_graph_is_pointed_to(lockstep):
    assert "`lockstep run`" in lockstep("graph", "train", "config.json", status=2).stderr


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("config.py", "def get_torchbiggraph_config(): ...", "json.dump"),
        ("config.json", '{\n"dimension": 3,\n}', "config.json: "),
        ("config.json", "[]", "must be an object"),
        ("config.json", json.dumps({**LEAST, "entities": []}), "entities must name"),
        ("config.json", json.dumps({**LEAST, "relations": [7]}), "relation 0"),
        ("config.json", json.dumps({**LEAST, "entities": {"a": {}}}), '"all", is none of the entity types'),
        ("config.json", json.dumps({**LEAST, "dimension": None}), "dimension must be given"),
        ("config.json", json.dumps({**LEAST, "edge_paths": "edges"}), "edge_paths must be a list"),
    ],
)
def test_what_is_no_config_is_refused(lockstep, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    result = lockstep("graph", "convert", tmp_path / name, "--output", tmp_path / "run.yaml", status=2)
    assert message in result.stderr and not (tmp_path / "run.yaml").exists()


@pytest.mark.full
def test_pbgs_own_keys_and_defaults_change_nothing(convert):
    pbg.require()
    script = "import json, sys; from torchbiggraph.config import parse_config as p; "
    script += "print(json.dumps(p(json.load(sys.stdin)).to_dict()))"
    command = [os.environ["LOCKSTEP_TEST_PBG"], "-c", script]
    complete = json.loads(subprocess.check_output(command, input=json.dumps(LEAST), text=True, timeout=120))
    assert len(complete) > 40 and convert(**complete) == convert()

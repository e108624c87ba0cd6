"""Files and models pass between Lockstep and real PyTorch-BigGraph, both ways."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphs
import pbg
from integration.graph_models import write_arrays
from support import manifest

pytestmark = pytest.mark.full

RELATIONS = [
    {"name": graphs.relation_name(number), "lhs": "all", "rhs": "all", "operator": operator}
    for number, operator in enumerate(["none", "diagonal", "complex_diagonal", "affine"])
]
LISTED = {
    "relations": RELATIONS,
    "dynamicRelations": False,
    "globalEmbedding": True,
    "comparator": "cos",
    "maxNorm": 3,
    "bias": True,
}
FIGURES = {"mrr": "mrr", "hits@1": "r1", "hits@10": "r10"}
STILL = 1e-20  # A rate that changes no number.


@pytest.fixture
def lists(tmp_path):
    pbg.require()
    return graphs.write_splits(tmp_path / "lists")


def train(lockstep, name, data, epochs=10, model=(), **spec):
    model = {"type": "graph", **dict(model)}
    training = {"epochs": epochs, "batchSize": 200}
    return lockstep.run(manifest(name, data=data, model=model, training=training, **spec))


def import_and_train(lockstep, name, lists, folder, model, partitions=1):
    """Returns the run, with `config`, which is for a copy of its checkpoint."""
    types = {"entities": {"all": {"num_partitions": partitions}}, "relations": RELATIONS}
    (folder / "types.json").write_text(json.dumps(types))
    options = ["--config", folder / "types.json"] if "relations" in model else ["--partitions", partitions]
    lockstep("graph", "import", *lists.values(), *options, "--output", folder / "graph")
    data = {"train": {"path": folder / "graph"}}
    result = train(lockstep, name, data, model={"dimension": 32, **model}, workers=max(partitions // 2, 1))
    shutil.copytree(result["checkpoint"], folder / "copy")
    return {**result, "config": pbg.config_of(folder / "copy")}


def score(lockstep, checkpoint, edges, *known):
    filters = [word for path in known for word in ("--known", path)]
    return json.loads(lockstep("evaluate", checkpoint, "--data", edges, *filters, "--json").stdout)


def assert_same_figures(ours, theirs, kind=""):
    found = [ours[f"test/{kind}{name}"] for name in FIGURES]
    # Rounding may turn one rank of 400.
    assert found == pytest.approx([theirs[name] for name in FIGURES.values()], abs=0.003)


def read_table(path, names):
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    return {tuple(row[:names]): np.array(row[names:], float) for row in rows}


@pytest.mark.parametrize("model", [{}, {"operator": "affine", "comparator": "l2"}, LISTED], ids=list("abc"))
def test_pbg_scores_our_checkpoint_as_we_do(fresh_lockstep, tmp_path, lists, model):
    result = import_and_train(fresh_lockstep, "ours", lists, tmp_path, model)
    graph, config = tmp_path / "graph", result["config"]
    assert result["metrics"]["test/mrr"] > 4 * graphs.chance_mrr(400)
    assert_same_figures(result["metrics"], pbg.evaluate(config, graph / "test"), "raw_")
    if config["dynamic_relations"]:  # It cannot filter otherwise.
        theirs = pbg.evaluate(config, graph / "test", [graph / "train", graph / "validation"])
        assert_same_figures(result["metrics"], theirs)


def merge_partitions(config, exported, folder):
    """The same model in one partition, where PyTorch-BigGraph ranks among all entities."""
    merged = folder / "merged"
    (merged / "entities").mkdir(parents=True)
    source = Path(config["checkpoint_path"])
    for path in [*source.glob("model.*"), source / "checkpoint_version.txt"]:
        shutil.copy(path, merged)
    for path in source.glob("entities/dynamic_rel_*"):
        shutil.copy(path, merged / "entities")
    (merged / "entities/entity_names_all_0.json").write_text(json.dumps([name for name, in exported]))
    (merged / "entities/entity_count_all_0.txt").write_text(str(len(exported)))
    version = int((merged / "checkpoint_version.txt").read_text())
    vectors = np.array(list(exported.values()), "f4")
    write_arrays(merged / f"embeddings_all_0.v{version}.h5", {"embeddings": vectors})
    (merged / "config.json").write_text(
        json.dumps({**config, "entities": {"all": {"num_partitions": 1}}}, default=str)
    )
    return merged


@pytest.mark.parametrize("model", [{}, {**LISTED, "globalEmbedding": False}], ids=["dynamic", "listed"])
def test_pbg_reads_our_partitions(fresh_lockstep, tmp_path, lists, model):
    lockstep = fresh_lockstep
    result = import_and_train(lockstep, "parted", lists, tmp_path, model, partitions=4)
    tables = [tmp_path / f"{name}.tsv" for name in ("vectors", "operators", "our-vectors", "our-operators")]
    pbg.export(result["config"], *tables[:2])
    lockstep("graph", "export", "parted", "--output", tables[2], "--relations-output", tables[3])
    for theirs, ours, names in [(tables[0], tables[2], 1), (tables[1], tables[3], 5)]:
        theirs, ours = read_table(theirs, names), read_table(ours, names)
        assert theirs.keys() == ours.keys()
        assert all(np.allclose(theirs[key], ours[key], atol=1e-6) for key in ours)
    # It ranks within a partition, which is easier.
    within = pbg.evaluate(result["config"], tmp_path / "graph/test")
    assert within["mrr"] > result["metrics"]["test/raw_mrr"] > 4 * graphs.chance_mrr(400)
    merged = merge_partitions(result["config"], read_table(tables[0], 1), tmp_path)
    options = ["--config", merged / "config.json", "--entities", merged / "entities"]
    lockstep("graph", "import", lists["test"], *options, "--output", tmp_path / "whole")
    theirs = pbg.evaluate(pbg.config_of(merged), tmp_path / "whole/train")
    assert_same_figures(result["metrics"], theirs, "raw_")


@pytest.mark.parametrize("model, partitions", [({}, 1), (LISTED, 2)], ids=["dynamic", "listed"])
def test_pbg_continues_from_our_checkpoint(fresh_lockstep, tmp_path, lists, model, partitions):
    lockstep = fresh_lockstep
    result = import_and_train(lockstep, "begun", lists, tmp_path, model, partitions)
    config = {**result["config"], "workers": 1, "hogwild_delay": 0}
    before = score(lockstep, tmp_path / "copy", lists["test"])["test/mrr"]

    anew = {"init_path": tmp_path / "copy", "checkpoint_path": tmp_path / "next", "num_epochs": 1}
    pbg.train({**config, **anew, "lr": STILL, "relation_lr": STILL})
    assert score(lockstep, tmp_path / "next", lists["test"])["test/mrr"] == pytest.approx(before, abs=0.003)

    stats = pbg.train({**config, "num_epochs": 12, "lr": 0.01, "relation_lr": 0.001})["stats"]
    assert {line["epoch_idx"] for line in stats} == {10, 11}
    after = score(lockstep, tmp_path / "copy", lists["test"])["test/mrr"]
    assert before != after > 0.8 * before


@pytest.mark.parametrize("listed, partitions", [(False, 1), (True, 2)], ids=["dynamic", "listed"])
def test_we_take_over_from_pbg(fresh_lockstep, tmp_path, lists, listed, partitions):
    lockstep = fresh_lockstep
    kind = {"relations": RELATIONS, "dynamic_relations": False, "global_emb": True} if listed else {}
    config = pbg.config_for(tmp_path, partitions, num_epochs=2, batch_size=200, **kind)
    try:
        pbg.import_edges(config, {tmp_path / split: lists[split] for split in ("train", "test")})
        pbg.train(config)
        data = {split: {"path": tmp_path / split} for split in ("train", "test")}
        start = {"checkpoint": {"from": tmp_path / "checkpoint"}}
        before = score(lockstep, tmp_path / "checkpoint", tmp_path / "test", tmp_path / "train")
        if partitions == 1:
            assert_same_figures(before, pbg.evaluate(config, tmp_path / "test", [tmp_path / "train"]))

        still = train(lockstep, "still", data, 1, optimizer={"learningRate": STILL}, **start)
        assert still["metrics"]["test/mrr"] == pytest.approx(before["test/mrr"])
        continued = train(lockstep, "continued", data, **start)
        assert continued["metrics"]["test/mrr"] > before["test/mrr"]

        converted = tmp_path / "converted.yaml"
        converted.write_text(lockstep("graph", "convert", tmp_path / "checkpoint/config.json").stdout)
        settings = ["--set", "spec.training.epochs=10", "--set", f"spec.data.test.path={tmp_path / 'test'}"]
        anew = json.loads(lockstep("run", converted, "--json", *settings).stdout)
        assert anew["metrics"]["test/mrr"] > 4 * graphs.chance_mrr(400)
    finally:
        for bucket in tmp_path.glob("*/edges_*.h5"):  # Each takes 150 MB.
            bucket.unlink()

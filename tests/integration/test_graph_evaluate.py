"""Ranking a graph's edges: `lockstep evaluate`, and a gang of ranks, against numpy and PyTorch-BigGraph."""

import json
import os
import signal
import subprocess
import tarfile

import numpy as np
import pytest

import pbg
from integration.graph_models import COMPARATORS, OPERATORS, Model
from support import BUILD, Lockstep, manifest, public_data, wait_for

KINDS = [
    pytest.param(operator, comparator, dynamic, marks=[] if (i + dynamic) % 4 == k else [pytest.mark.full])
    for i, operator in enumerate(OPERATORS)
    for k, comparator in enumerate(COMPARATORS)
    for dynamic in (False, True)
]


def evaluate(lockstep, model, data, *known, options=()):
    filters = [word for path in known for word in ("--known", path)]
    return json.loads(lockstep("evaluate", model, "--data", data, *filters, *options, "--json").stdout)


def assert_figures(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("operator, comparator, dynamic", KINDS)
def test_ranks_are_numpys(lockstep, tmp_path, operator, comparator, dynamic):
    extras = [{}, {"bias": True}, {"max_norm": 2, "global_emb": not dynamic}][OPERATORS.index(operator) % 3]
    model = Model(operator, comparator, dynamic, **extras)
    test, train = model.draw_edges(80), model.draw_edges(900)
    checkpoint = model.save(tmp_path, 2, test=test, train=train)
    found = evaluate(lockstep, checkpoint, tmp_path / "test", tmp_path / "train")
    assert_figures(found, model.figures(test, train))
    assert found["test/mrr"] > found["test/raw_mrr"]


def test_figures_do_not_depend_on_partitions_memory_or_the_form_of_the_edges(lockstep, tmp_path):
    model = Model("affine", "l2", dynamic=False, users=1500, dimension=34)
    model.vectors["user"][::2] = model.vectors["user"][0]  # Ties in every tile and partition.
    test, train = model.draw_edges(150), model.draw_edges(3000)
    train += [(user, 0, tail) for user in range(0, 1500, 2) for tail in range(5)] + test[:20] + train[:500]
    lists = model.write_list(tmp_path / "test.tsv", test), model.write_list(tmp_path / "train.tsv", train)
    whole = model.save(tmp_path / "whole", 1, test=test, train=train)
    split = model.save(tmp_path / "split", 3)
    found = evaluate(lockstep, whole, tmp_path / "whole/test", tmp_path / "whole/train")
    assert_figures(found, model.figures(test, train))
    assert evaluate(lockstep, split, *lists) == found
    assert evaluate(lockstep, split, *lists, options=["--memory", "64Ki"]) == found


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("operator, comparator", [("affine", "cos"), ("complex_diagonal", "l2")])
def test_a_model_of_equal_vectors_gets_the_worst_rank(lockstep, tmp_path, operator, comparator, dynamic):
    model = Model(operator, comparator, dynamic, users=1100, dimension=74, bias=True)
    for vectors in model.vectors.values():
        vectors[:] = vectors[0]
    test = [(i * 27, i % 2 * (len(model.types) - 1), i) for i in range(41)]
    found = evaluate(lockstep, model.save(tmp_path, test=test), tmp_path / "test")
    assert found["test/mean_rank"] == (1100 + 41) / 2


def test_scores_that_are_no_number_count_against_the_model(lockstep, tmp_path):
    model = Model("none")
    model.vectors["user"][:] = model.vectors["item"][:] = 0
    model.vectors["user"][:2, 0] = model.vectors["item"][:2, 0] = 1, np.nan
    model.vectors["user"][2, 1] = model.vectors["item"][2, 1] = 1e30
    checkpoint = model.save(tmp_path, sound=[(0, 0, 0)], broken=[(1, 0, 0)], overflowing=[(2, 0, 2)])
    assert evaluate(lockstep, checkpoint, tmp_path / "sound")["test/mean_rank"] == 2
    for split in "broken", "overflowing":
        assert evaluate(lockstep, checkpoint, tmp_path / split)["test/mean_rank"] == (70 + 41) / 2


def test_any_gang_gets_the_same_figures(tmp_path):
    model = Model("translation", "l2", dynamic=False, users=900)
    test = model.draw_edges(1300)
    train = model.draw_edges(500) + [(user, 0, item) for user in range(450) for item in range(30)]
    checkpoint = model.save(tmp_path, 2, test=test, train=train, few=test[:2])
    seen = {name for edge in train for name in model.spell(edge)}

    def gang(split, size, threads, memory):
        command = [BUILD / "tests/rank_tool/rank_tool", checkpoint, tmp_path / split, tmp_path / "train"]
        ranks = [
            subprocess.Popen(
                [*command, tmp_path / f"{split}-{size}", *map(str, [rank, size, threads, memory])],
                stdout=subprocess.PIPE,
            )
            for rank in range(size)
        ]
        return [json.loads(rank.communicate(timeout=100)[0]) for rank in ranks]

    [alone] = gang("test", 1, 1, 1 << 30)
    unseen = sum(not seen.issuperset(model.spell(edge)) for edge in test)
    assert unseen > 0
    assert_figures(alone, {**model.figures(test, train), "test/unseen_edges": unseen})
    assert gang("test", 2, 4, 1 << 20) == [alone] * 2
    assert gang("test", 3, 2, 8 << 10) == [alone] * 3
    assert_figures(gang("few", 3, 2, 1 << 20)[0], model.figures(test[:2], train))


def test_names_that_the_model_lacks_are_counted(lockstep, tmp_path):
    model = Model()
    model.names["user"][0], model.names["item"][0] = 'Zoë "Z" 王', "NA"
    test = [(0, 0, 0), *model.draw_edges(20)]
    checkpoint, path = model.save(tmp_path, 2), model.write_list(tmp_path / "test.tsv", test)
    with open(path, "a") as file:
        file.write("stranger\tr0\titem 1\nuser 1\tr0\tuser 2\nuser 1\tr9\titem 1\n")
    result = lockstep("evaluate", checkpoint, "--data", path, "--json")
    assert_figures(
        json.loads(result.stdout), {**model.figures(test), "test/edges": 21, "test/unknown_edges": 3}
    )
    assert "Not ranked: 3 edges" in result.stderr and "--known" in result.stderr


def test_columns_can_be_named(lockstep, tmp_path):
    model = Model()
    test, path = model.draw_edges(20), tmp_path / "test.csv"
    rows = [f"{tail},{head},{relation}\r\n" for head, relation, tail in map(model.spell, test)]
    path.write_text("\ufeffwhat,who,how\r\n" + "".join(rows))
    checkpoint = model.save(tmp_path)
    assert "give --columns" in lockstep("evaluate", checkpoint, "--data", path, status=2).stderr
    found = evaluate(lockstep, checkpoint, path, options=["--columns", "who,how,what"])
    assert_figures(found, {**model.figures(test), "test/unknown_edges": 0})


def test_bad_input_is_explained(lockstep, tmp_path):
    model = Model()
    checkpoint = model.save(tmp_path / "own", test=model.draw_edges(5), beyond=[(70, 0, 0)])
    model.names["user"].reverse()
    model.save(tmp_path / "other", test=model.draw_edges(5))
    (tmp_path / "short.tsv").write_text("user 1\tr0\titem 1\n" * 3 + "user 1\tr0\n")
    (tmp_path / "pairs.tsv").write_text("user 1\titem 1\n")
    for options, cause in [
        (["other/test"], "numbered differently"),
        (["own/beyond"], "edges_0_0.h5: edge 0: lhs is 70"),
        (["short.tsv"], "line 4"),
        (["pairs.tsv"], "names no relation"),
        (["absent.tsv"], "absent.tsv"),
        (["own/test", "--known", tmp_path / "absent"], "absent"),
        (["own/test", "--memory", "lots"], "--memory"),
        (["own/test", "--set", "spec.data.filter=x"], "--set"),
    ]:
        result = lockstep("evaluate", checkpoint, "--data", tmp_path / options[0], *options[1:], status=2)
        assert cause in result.stderr and not result.stdout
    assert "graph export" in lockstep("export", checkpoint, "-o", tmp_path / "x.onnx", status=2).stderr


def test_buckets_of_another_import_are_refused(lockstep, tmp_path):
    model = Model(dynamic=False)
    edges = model.draw_edges(5)
    checkpoint = model.save(tmp_path / "own")
    for name in "same", "types", "relations", "flat":
        model.save(tmp_path / name, test=edges)
    (tmp_path / "same/entities/dynamic_rel_names.json").write_text(json.dumps(model.relations))
    (tmp_path / "relations/entities/dynamic_rel_names.json").write_text(json.dumps(model.relations[::-1]))
    for path in list((tmp_path / "types/entities").glob("*_user_*")):
        path.rename(path.with_name(path.name.replace("user", "person")))
    # PyTorch-BigGraph's examples keep the buckets inside the entity folder.
    (tmp_path / "flat/test").rename(tmp_path / "flat/entities/test")
    (tmp_path / "flat/entities").rename(tmp_path / "flat/data")
    (tmp_path / "flat/data/entity_names_user_0.json").write_text(json.dumps(model.names["user"][::-1]))
    lockstep("evaluate", checkpoint, "--data", tmp_path / "same/test")
    for folder, cause in [
        ("types/test", "entities have other types"),
        ("relations/test", "relations are numbered differently"),
        ("flat/data/test", "entities are numbered differently"),
    ]:
        assert cause in lockstep("evaluate", checkpoint, "--data", tmp_path / folder, status=2).stderr


def test_a_folder_of_splits_stands_for_them_whoever_made_it(lockstep, tmp_path):
    model = Model()
    edges = {split: model.draw_edges(count) for split, count in [("train", 9), ("valid", 7), ("test", 5)]}
    command = "evaluate", model.save(tmp_path, **edges), "--data", tmp_path, "--known", tmp_path
    notes = lockstep(*command).stderr
    assert "Ranking 5 edges" in notes and "train (9 edges)" in notes and "valid (7 edges)" in notes
    (tmp_path / "test").rename(tmp_path / "kept")
    assert "without test edges" in lockstep(*command, status=2).stderr


def test_a_column_of_weights_gets_no_remark_since_ranking_has_no_use_for_it(lockstep, tmp_path):
    (tmp_path / "edges.csv").write_text("head,relation,tail,weight\nuser 1,r0,item 1,2\n")
    assert (
        "not used"
        not in lockstep("evaluate", Model().save(tmp_path), "--data", tmp_path / "edges.csv").stderr
    )


def test_a_folder_that_is_no_checkpoint_is_explained(lockstep, tmp_path):
    model = Model()
    checkpoint, edges = model.save(tmp_path, test=model.draw_edges(5)), tmp_path / "test"
    for command in ["evaluate", "--data", edges], ["predict", "--neighbours", "user 1"], ["graph", "export"]:
        assert f"holds one: {checkpoint}\n" in lockstep(*command, tmp_path, status=2).stderr
        assert "without checkpoint_version.txt" in lockstep(*command, edges, status=2).stderr


def test_a_run_is_filtered_by_every_split_of_its_manifest(lockstep, tmp_path):
    model = Model(users=20)
    del model.names["item"]
    model.types = [("user", "user")] * 3
    train, validation, test = (
        [edge for edge in model.draw_edges(n) if 0 not in edge[::2]] for n in (300, 200, 50)
    )
    splits = {"train": train, "validation": validation, "test": test + [(0, 0, 1), (2, 1, 0)]}
    model.save(tmp_path, **splits)
    data = {split: {"path": str(tmp_path / split)} for split in splits}
    run = lockstep.run(
        manifest("filtered", data=data, model={"type": "graph", "dimension": 8}, training={"epochs": 1})
    )
    found = evaluate(lockstep, "filtered", tmp_path / "test")
    assert_figures(found, {name: value for name, value in run["metrics"].items() if name.startswith("test/")})
    assert found["test/unseen_edges"] == 2
    (tmp_path / "validation").rename(tmp_path / "moved")
    result = lockstep("evaluate", run["checkpoint"], "--data", tmp_path / "test", "--json")
    assert "validation edges are no longer in" in result.stderr
    assert json.loads(result.stdout)["test/mrr"] < found["test/mrr"]
    assert evaluate(
        lockstep, run["checkpoint"], tmp_path / "test", tmp_path / "train", tmp_path / "moved"
    ) == {name: value for name, value in found.items() if name != "test/unseen_edges"}


def test_buckets_need_no_names(lockstep, tmp_path):
    model = Model()
    test = model.draw_edges(5)
    checkpoint, path = model.save(tmp_path, test=test), model.write_list(tmp_path / "test.tsv", test)
    (tmp_path / "entities").rename(tmp_path / "moved")
    found = evaluate(lockstep, checkpoint, tmp_path / "test")
    assert "--entities" in lockstep("evaluate", checkpoint, "--data", path, status=2).stderr
    assert evaluate(lockstep, checkpoint, path, options=["--entities", tmp_path / "moved"]) == found


def test_nothing_stays_in_tmpdir_even_after_a_kill(tmp_path):
    model, scratch = Model(), tmp_path / "scratch"
    checkpoint, path = model.save(tmp_path), model.write_list(tmp_path / "test.tsv", model.draw_edges(5))
    scratch.mkdir()
    lockstep = Lockstep(tmp_path / "home", TMPDIR=str(scratch))
    evaluate(lockstep, checkpoint, path)
    assert not list(scratch.iterdir())
    names = tmp_path / "entities/entity_names_user_0.json"
    names.unlink()
    os.mkfifo(names)  # It holds the command up for good.
    with lockstep.start("evaluate", checkpoint, "--data", path) as process:
        try:
            wait_for("the scratch folder", lambda: list(scratch.iterdir()))
            with open(names, "w"):
                process.kill()
        finally:
            process.kill()
        assert process.wait() == -signal.SIGKILL
    wait_for("its removal", lambda: not list(scratch.iterdir()))


def test_pbgs_own_checkpoint_gets_pbgs_figures(lockstep, tmp_path):
    lists, folder = public_data("codex-s"), tmp_path / "pbg-codex-s"
    with tarfile.open(public_data("pbg-codex-s/pbg-codex-s.tar.xz")) as archive:
        archive.extractall(tmp_path)
    try:
        splits = ["test", "train", "valid"]
        found = evaluate(lockstep, folder / "checkpoint", *(folder / split for split in splits))
        assert (
            evaluate(lockstep, folder / "checkpoint", *(lists / f"{split}.txt" for split in splits)) == found
        )
    finally:
        for bucket in folder.glob("*/edges_*.h5"):  # 450 MB
            bucket.unlink()
    theirs = {
        "test/mrr": 0.292604,
        "test/hits@1": 0.164661,
        "test/hits@10": 0.553611,
        "test/mean_rank": 56.0771,
    }
    assert {name: found[name] for name in theirs} == pytest.approx(theirs, rel=1e-5)


@pytest.mark.full
@pytest.mark.parametrize(
    "operator, comparator, dynamic",
    [("affine", "cos", True), ("translation", "l2", True), ("linear", "squared_l2", False)],
)
def test_real_pbg_ranks_alike(lockstep, tmp_path, operator, comparator, dynamic):
    pbg.require()
    model = Model(operator, comparator, dynamic, bias=True, max_norm=2)
    if dynamic:  # It filters only graphs of one type.
        model.types = [("user", "user")] * 3
        del model.names["item"]
    test, train = model.draw_edges(200), model.draw_edges(900)
    checkpoint = model.save(tmp_path, test=test, train=train)
    config = pbg.config_of(checkpoint, tmp_path / "entities")
    theirs = pbg.evaluate(config, tmp_path / "test", [tmp_path / "train"] if dynamic else None)
    found = evaluate(lockstep, checkpoint, tmp_path / "test", tmp_path / "train")
    ours = [found[f"test/{'' if dynamic else 'raw_'}{name}"] for name in ("mrr", "hits@1", "hits@10")]
    assert ours == pytest.approx([theirs["mrr"], theirs["r1"], theirs["r10"]], rel=1e-5)

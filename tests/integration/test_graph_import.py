"""`lockstep graph import`: what it writes, read back with h5py."""

import json
import os
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest

import graphs
import pbg
from support import BIN, wait_for

ODD_NAMES = [
    "New York",
    "Zürich",
    "Zu\u0308rich",
    "東京",
    "👩‍💻",
    'a 5" nail',
    "back\\slash",
    "NA",
    "007",
    "7",
    "#tag",
    "\x01",
]


def save(path, edges):
    path.write_text("".join("\t".join(map(str, edge)) + "\n" for edge in edges))
    return path


def listed(path):
    return Counter(tuple(line.split("\t")) for line in path.read_text().split("\n")[:-1])


def stored(folder, split="train"):
    return Counter(graphs.read_edges(folder, split))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def bring(lockstep, tmp_path):
    """Imports, and returns the folder."""

    def run(*arguments, to="graph"):
        lockstep("graph", "import", *arguments, "--output", tmp_path / to)
        return tmp_path / to

    return run


def counts(folder):
    return json.loads((folder / "graph.json").read_text())["counts"]


@pytest.mark.parametrize("partitions", [1, 3])
def test_every_edge_of_every_split_comes_back(bring, tmp_path, partitions):
    paths = graphs.write_splits(tmp_path / "lists")
    folder = bring(*sorted(paths.values()), "--partitions", partitions)
    for split, path in paths.items():
        assert stored(folder, split) == listed(path)
        assert counts(folder)["edges"][split] == {"total": listed(path).total(), "unseen": 0}
        buckets = graphs.read_buckets(folder / split)
        assert len(buckets) == partitions**2
        assert {(key, str(array.dtype)) for it in buckets.values() for key, array in it.items()} == {
            (key, "int64") for key in ("lhs", "rel", "rhs")
        }
    names = graphs.read_names(folder / "entities")
    assert sorted(sum(names, [])) == [graphs.name(entity) for entity in range(400)]
    sizes = [
        int((folder / f"entities/entity_count_all_{part}.txt").read_text()) for part in range(partitions)
    ]
    assert sizes == list(map(len, names)) and max(sizes) - min(sizes) <= 1
    assert (folder / "entities/dynamic_rel_count.txt").read_text() == "4\n"


def test_odd_names_duplicates_loops_and_empty_buckets(bring, tmp_path):
    edges = [(name, f"is {name}", name) for name in ODD_NAMES] + [("東京", "near", "New York")] * 3
    folder = bring(save(tmp_path / "odd.tsv", edges), "--partitions", 13)
    assert stored(folder) == Counter(edges)
    assert sorted(map(len, graphs.read_names(folder / "entities"))) == [0] + [1] * 12
    sizes = Counter(len(bucket["rel"]) for bucket in graphs.read_buckets(folder / "train").values())
    assert sizes == {0: 13 * 13 - 13, 1: 12, 3: 1}


def test_names_seen_only_in_held_out_edges_are_kept_and_counted(lockstep, tmp_path):
    train = save(tmp_path / "train.tsv", ["arb", "brc"])
    test = save(tmp_path / "test.tsv", ["arc", "arx", "yqx", "xrx"])
    summary = lockstep("graph", "import", test, train, "-o", tmp_path / "graph").stdout
    assert summary.splitlines() == [
        "5 entities of type all in 1 partition, 2 seen only in held-out edges",
        "2 relations, 1 without an edge to train on",
        "2 edges in train",
        "4 edges in test, 3 with an entity that training never sees",
    ]
    assert stored(tmp_path / "graph", "test") == listed(test)
    report = lockstep("graph", "import", train, "--test", test, "-o", tmp_path / "again", "--json").stdout
    assert report == (tmp_path / "graph/graph.json").read_text()


def test_types_have_names_and_partitions_of_their_own(bring, tmp_path):
    path, config = tmp_path / "shop.tsv", tmp_path / "config.json"
    config.write_text(json.dumps(graphs.write_typed(path)))
    with open(path, "a") as file:
        file.write("same\tr0001\tsame\n")
    folder = bring(path, "--config", config)
    assert stored(folder) == listed(path)
    assert [len(part) for part in graphs.read_names(folder / "entities", "user")] == [201, 200]
    assert [len(part) for part in graphs.read_names(folder / "entities", "item")] == [81]
    assert json.loads((folder / "entities/dynamic_rel_names.json").read_text()) == ["r0000", "r0001"]
    assert not (folder / "entities/dynamic_rel_count.txt").exists()
    purchases = [int(bucket["rel"].sum()) for bucket in graphs.read_buckets(folder / "train").values()]
    assert len(purchases) == 4 and min(purchases) > 600, "an unpartitioned end is spread over the buckets"


def test_weights_stay_with_their_edges(bring, tmp_path):
    edges = [(f"a{i % 50}", f"r{i % 3}", f"b{i % 70}", i / 4) for i in range(1000)]
    folder = bring(save(tmp_path / "weighted.tsv", edges), "--weight", 3, "--partitions", 2)
    assert stored(folder) == Counter(edges)
    assert graphs.read_buckets(folder / "train")[0, 1]["weight"].dtype == np.float32


def test_shares_hold_out_an_edge_with_its_copies_and_its_reverse(bring, tmp_path):
    edges = [(f"e{i}", "r", f"e{i * 7 + 1}") for i in range(2000)]
    path = save(tmp_path / "all.tsv", edges * 2 + [edge[::-1] for edge in edges])
    folder = bring(path, "--validation-fraction", 0.1, "--test-fraction", 0.2)
    train, validation, test = (stored(folder, split) for split in ("train", "validation", "test"))
    assert train + validation + test == listed(path)
    assert (validation.total() / 6000, test.total() / 6000) == pytest.approx((0.1, 0.2), abs=0.03)
    assert all(test[edge] == 2 * test[edge[::-1]] in (0, 2) for edge in edges)


def test_equal_input_gives_equal_bytes_and_the_seed_another_order(bring, tmp_path):
    path = save(tmp_path / "sorted.tsv", [(f"e{i // 20}", f"r{i // 500}", f"e{i % 97}") for i in range(2000)])
    first, again = bring(path, to="first"), bring(path, to="again")
    other = bring(path, "--seed", 1, to="other")
    assert contents(first) == contents(again)
    assert stored(first) == stored(other)
    assert graphs.read_names(first / "entities") != graphs.read_names(other / "entities")
    assert set(graphs.read_buckets(first / "train")[0, 0]["rel"][:50]) == {0, 1, 2, 3}, "it is shuffled"


def test_names_far_beyond_the_memory_give_the_same_bytes(bring, tmp_path):
    """With 1Mi, both the piles of names and those of edges are too large, and are split."""
    path = graphs.write_list(tmp_path / "large.tsv", 1_500_000, 700_000)
    tight = bring(path, "--memory", "1Mi", to="tight")
    assert contents(tight) == contents(bring(path, to="roomy"))
    numbers = np.array([int(name[1:]) for name in graphs.read_names(tight / "entities")[0]])
    kinds = np.array(
        [int(name[1:]) for name in json.loads((tight / "entities/dynamic_rel_names.json").read_text())]
    )
    bucket = graphs.read_buckets(tight / "train")[0, 0]
    weights = np.array([4 * 700_000, 700_000, 1])
    found = weights @ [numbers[bucket["lhs"]], kinds[bucket["rel"]], numbers[bucket["rhs"]]]
    assert np.array_equal(np.sort(found), np.sort(graphs.triples(1_500_000, 700_000) @ weights))


def test_names_of_an_earlier_import_keep_their_places(bring, tmp_path):
    old = bring(save(tmp_path / "old.tsv", ["arb", "csd", "ere"]), "--partitions", 2, to="old")
    path = save(tmp_path / "new.tsv", ["xta", "dsy", "zrz"])
    new = bring(path, "--entities", old, "--seed", 5)
    assert stored(new) == listed(path)
    for before, after in zip(*(graphs.read_names(folder / "entities") for folder in (old, new)), strict=True):
        assert after[: len(before)] == before and len(after) == 4
    assert json.loads((new / "entities/dynamic_rel_names.json").read_text()) == ["r", "s", "t"]
    assert counts(new)["entities"]["all"] == {"total": 8, "unseen": 0, "new": 3}


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ([], "give the edges to train on"),
        (["absent.tsv"], "absent.tsv"),
        (["a.tsv", "--partitions", "257"], "256"),
        (["a.tsv", "--memory", "1Ki"], "--memory takes a size of 1Mi or more"),
        (["a.tsv", "--test-fraction", "1"], "less than 1 together"),
        (["a.tsv", "--test", "a.tsv", "--test-fraction", "0.1"], "the test edges are given twice"),
        (["a.tsv", "--test", "pairs.tsv"], "pairs.tsv: line 1: has no column of relations"),
        (["a.tsv", "--config", "config.json"], 'a.tsv: line 2: the relation "s" is none of the 1'),
        (["a.tsv", "--config", "config.py"], "a config must be JSON"),
        (["a.tsv", "--entities", "."], "is no entity folder"),
        (["many.tsv", "--memory", "1Mi"], "are the columns head, relation and tail?"),
    ],
)
def test_a_refused_import_names_the_cause_and_leaves_nothing(
    lockstep, tmp_path, monkeypatch, arguments, complaint
):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.tsv", ["arb", "bsc"])
    save(tmp_path / "pairs.tsv", ["ab"])
    save(tmp_path / "many.tsv", [("a", f"e{i}", "r") for i in range(5000)])
    config = {"entities": {"all": {}}, "relations": [{"name": "r", "lhs": "all", "rhs": "all"}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    before = sorted(os.listdir())
    assert complaint in lockstep("graph", "import", *arguments, "-o", "graph", status=2).stderr
    assert sorted(os.listdir()) == before


def test_an_empty_folder_is_filled_and_a_full_one_is_left_alone(lockstep, bring, tmp_path):
    (tmp_path / "graph").mkdir()
    folder = bring(save(tmp_path / "a.tsv", ["arb"]))
    assert sorted(os.listdir(folder)) == ["entities", "graph.json", "train"]
    before = contents(folder)
    other = save(tmp_path / "b.tsv", ["xry"])
    assert "is not empty" in lockstep("graph", "import", other, "-o", folder, status=2).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_import_publishes_nothing(lockstep, bring, tmp_path, stop):
    path = save(tmp_path / "a.tsv", ["arb"])
    with lockstep.start("graph", "import", path, "-o", tmp_path / "graph", "--partitions", 128) as process:
        wait_for("the first bucket", lambda: list(tmp_path.glob(".import-*/train/edges_0_0.h5")), pause=0.005)
        process.send_signal(stop)
        assert process.wait(30) == -stop
    assert not (tmp_path / "graph").exists()
    assert stop == signal.SIGKILL or os.listdir(tmp_path) == ["a.tsv"]
    assert stored(bring(path)) == listed(path)


@pytest.mark.parametrize("memory, blamed", [("1Mi", "the scratch file"), ("1Gi", "edges_0_0.h5")])
def test_a_write_that_fails_is_an_error_and_leaves_nothing(tmp_path, memory, blamed):
    path = graphs.write_list(tmp_path / "a.tsv", 50_000, 100)
    limited = [
        "bash",
        "-c",
        'trap "" XFSZ; ulimit -f 200; exec "$@"',
        "-",
        BIN / "lockstep",
        "graph",
        "import",
    ]
    arguments = [path, "-o", tmp_path / "graph", "--memory", memory]
    result = subprocess.run([*limited, *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and blamed in result.stderr and "File too large" in result.stderr
    assert os.listdir(tmp_path) == ["a.tsv"]


@pytest.mark.full
@pytest.mark.parametrize("typed", [False, True], ids=["dynamic", "typed-and-weighted"])
def test_pbg_learns_from_an_import(bring, tmp_path, typed):
    pbg.require()
    path, keys, options = tmp_path / "all.tsv", {}, ["--partitions", 2]
    if typed:
        keys = graphs.write_typed(path)
        path.write_text(path.read_text().replace("\n", "\t2\n"))  # PBG cuts weights to whole numbers.
        (tmp_path / "config.json").write_text(json.dumps(keys))
        options = ["--config", tmp_path / "config.json", "--weight", 3]
    else:
        graphs.write_list(path, 6000, 400)
    folder = bring(path, "--test-fraction", 0.05, *options)
    config = pbg.config_for(folder, 2, num_epochs=10, batch_size=200, **keys)
    pbg.train(config)
    figures = pbg.evaluate(config, folder / "test")
    assert figures["edges"] == counts(folder)["edges"]["test"]["total"]
    assert figures["mrr"] > 5 * graphs.chance_mrr(200)


@pytest.mark.full
def test_pbg_imports_the_same_edges(bring, tmp_path):
    pbg.require()
    path, theirs = graphs.write_list(tmp_path / "all.tsv", 3000, 400), tmp_path / "theirs"
    ours = bring(path, "--partitions", 2)
    pbg.import_edges(pbg.config_for(theirs, 2), {theirs / "train": path})
    assert set(contents(theirs)) == set(contents(ours)) - {(ours / "graph.json").relative_to(ours)}
    (theirs / "graph.json").write_bytes((ours / "graph.json").read_bytes())
    assert stored(theirs) == stored(ours)

"""Training a graph, on one worker and on several."""

import json
import re
import shutil
import tarfile
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import graphs
from integration.graph_runs import arrays_of, count_trained, curve_of, graph_run, leftovers_of, write_pairs
from integration.local_runs import checkpoints_of, outcome_of, started
from processes import processes_of
from support import ROOT, manifest, public_data

LEARNT = 0.25  # Chance is 0.016, and knowing the groups gives about 0.4.
PAIRS = {"dimension": 4, "uniformNegatives": 0, "initScale": 0.1}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return graphs.write_splits(tmp_path_factory.mktemp("lists"))


def evaluate(lockstep, checkpoint, lists):
    known = ["--known", lists["train"], "--known", lists["validation"]]
    return json.loads(lockstep("evaluate", checkpoint, "--data", lists["test"], *known, "--json").stdout)


@pytest.mark.parametrize("partitions, workers, threads", [(1, 1, 2), (4, 1, 1), (6, 3, 1)])
def test_a_graph_is_learnt_and_its_checkpoint_scores_as_the_run_did(
    lockstep, lists, partitions, workers, threads
):
    name = f"learnt-{partitions}"
    result = lockstep.run(graph_run(name, lists, workers, {"partitions": partitions}, {"threads": threads}))
    assert result["metrics"]["test/mrr"] > LEARNT
    assert result["samples"] == 10 * len(lists["train"].read_text().splitlines())
    assert evaluate(lockstep, result["checkpoint"], lists)["test/mrr"] == pytest.approx(
        result["metrics"]["test/mrr"]
    )
    assert (Path(result["checkpoint"]) / "checkpoint_version.txt").read_text() == "10\n"
    assert list(curve_of(lockstep, result, "validation/mrr")) == [
        result["steps"] // 10 * epoch for epoch in range(1, 11)
    ]
    losses = list(curve_of(lockstep, result, "train/loss").values())
    assert 0 < losses[-1] < 0.7 * losses[0] and result["metrics"]["samples_per_second"] > 0
    if partitions > 1:
        for name in ("swap/wait_seconds", "swap/read_bytes", "swap/written_bytes"):
            assert max(curve_of(lockstep, result, name, rank=workers - 1).values()) > 0
    assert not leftovers_of(lockstep, result["name"])


def test_no_workers_changes_are_lost_and_buckets_may_be_empty(lockstep, tmp_path):
    empty = {(0, 0), (1, 2), *((6, other) for other in range(7)), *((other, 6) for other in range(7))}
    paths, used = write_pairs(tmp_path, 7, 3000, dict.fromkeys(empty, 0), spare=5)
    result = lockstep.run(graph_run("pairs", paths, 3, PAIRS, {"epochs": 1}))
    assert count_trained(result["checkpoint"]) == used and result["samples"] == sum(used) // 2
    assert all(np.std(vectors[-5:]) > 0.01 for vectors in arrays_of(result["checkpoint"]))


def test_edges_weigh_more_where_most_of_their_relation_ends(lockstep, tmp_path):
    paths, _ = write_pairs(tmp_path, 2, 0, {(0, 0): 300, (0, 1): 100})
    still = {"optimizer": {"learningRate": 1e-9}, "evaluation": {"everySteps": 1}}
    result = lockstep.run(graph_run("weighed", paths, training={"epochs": 1}, **still))
    # All scores are about 0, so an edge's loss is its weight times that of a guess among 40.
    weights = np.sort(list(curve_of(lockstep, result, "train/loss").values())) / (2 * np.log(40))
    roots = np.sqrt([101, 301, 301, 301])
    assert weights == pytest.approx(roots / roots.mean(), rel=1e-3)


def test_a_large_bucket_is_trained_a_part_at_a_time_and_from_all_over(lockstep, tmp_path):
    paths, used = write_pairs(tmp_path, 1, 1_100_003)
    model = {**PAIRS, "dimension": 2, "batchNegatives": 4}
    training = {"epochs": 1, "batchSize": 1000, "threads": 2}
    result = lockstep.run(
        graph_run("large", paths, 1, model, training, checkpoint={"everySteps": 400, "keep": 3})
    )
    assert count_trained(result["checkpoint"]) == used and result["samples"] == used[0] // 2
    (sums,) = arrays_of(checkpoints_of(lockstep, "large", "step-000400")[0], "adagrad/embeddings")
    assert (sums > 0).sum() == 2 * 400_000
    assert all(0.2 < (part > 0).mean() < 0.55 for part in np.array_split(sums, 8))


def test_workers_share_a_type_that_is_not_partitioned(lockstep, tmp_path):
    relations = graphs.write_typed(tmp_path / "typed.tsv", edges=12000)["relations"]
    entities = [{"name": "user"}, {"name": "item", "partitioned": False}]
    model = {"partitions": 4, "entities": entities, "relations": relations, "globalEmbedding": True}
    document = graph_run("typed", {"train": tmp_path / "typed.tsv"}, 2, model)
    document["spec"]["data"]["testFraction"] = 0.05
    result = lockstep.run(document)
    assert result["metrics"]["test/mrr"] > LEARNT
    assert [len(arrays_of(result["checkpoint"], kind=kind)) for kind in ("user", "item")] == [4, 1]


def test_the_server_adds_up_every_workers_changes(lockstep, tmp_path):
    # Each edge has a relation and an item of its own, which only the worker with that edge changes.
    count = 40000
    (tmp_path / "own.tsv").write_text("".join(f"u{i}\tr{i}\ti{i}\n" for i in range(count)))
    model = {
        **PAIRS,
        "partitions": 4,
        "entities": [{"name": "user"}, {"name": "item", "partitioned": False}],
        "relations": [{"name": "any", "lhs": "user", "rhs": "item"}],
        "dynamicRelations": True,
        "operator": "diagonal",
        "batchNegatives": 499,
    }
    training = {"epochs": 1, "batchSize": 1000}
    result = lockstep.run(graph_run("added", {"train": tmp_path / "own.tsv"}, 2, model, training))
    (sums,) = arrays_of(result["checkpoint"], "adagrad/embeddings", "item")
    with h5py.File(Path(result["checkpoint"]) / "model.v1.h5") as file:
        diagonals = file["model/relations/0/operator/rhs/diagonals"][...]
    # An update that meets an exchange may be lost, as between threads.
    assert (sums > 0).mean() > 0.99 and (diagonals != 1).any(axis=1).mean() > 0.99


def test_a_goal_ends_the_run_early(lockstep, lists):
    goal = {"metric": "validation/mrr", "atLeast": LEARNT}
    result = lockstep.run(graph_run("goal", lists, 2, {"partitions": 4}, {"epochs": 1000}, goal=goal))
    *before, last = curve_of(lockstep, result, "validation/mrr").values()
    assert result["reason"] == "GoalReached" and max(before, default=0) < LEARNT <= last


def test_the_checkpoint_with_the_best_mrr_is_kept(lockstep, lists, tmp_path):
    # Edges that contradict the training ones: their MRR is best early.
    heads, relations, tails = graphs.triples(300, 400, seed=5).T
    (tmp_path / "odd.tsv").write_bytes(
        graphs.lines(np.stack([heads, relations, (tails + 200) % 400], axis=1))
    )
    paths = {"train": lists["train"], "validation": tmp_path / "odd.tsv"}
    saving = {"evaluation": {"everySteps": 25}, "checkpoint": {"everySteps": 25, "keep": 1}}
    result = lockstep.run(graph_run("best", paths, training={"maxSteps": 300}, **saving))
    curve = curve_of(lockstep, result, "validation/mrr")
    kept = [path.name for path in checkpoints_of(lockstep, "best", "step-??????")]
    assert kept == [f"step-{max(curve, key=curve.get):06}", "step-000300"]


def test_offline_evaluation_gives_the_same_curves(lockstep, lists):
    online, offline = (
        lockstep.run(
            graph_run("offline", lists, 1, {"partitions": 3}, {"epochs": 3}, evaluation={"offline": later})
        )
        for later in (False, True)
    )
    assert curve_of(lockstep, offline, "test/mrr") == curve_of(lockstep, online, "test/mrr")
    assert offline["metrics"]["train/loss"] == pytest.approx(online["metrics"]["train/loss"])
    assert not checkpoints_of(lockstep, "offline", "snapshot-*")


def test_a_run_that_diverges_says_so_and_leaves_nothing(lockstep, lists):
    document = graph_run("wild", lists, 2, {"partitions": 4, "initScale": 1000, "operator": "linear"})
    result = lockstep.run(document, "--set=spec.optimizer.learningRate=1e18", status=1)
    assert result["reason"] == "Diverged" and not leftovers_of(lockstep, "wild")


def test_a_run_starts_from_another_of_its_dimension(lockstep, lists):
    source = lockstep.run(graph_run("source", lists, 1, {"partitions": 4}))
    heir = graph_run("heir", lists, 2, training={"maxSteps": 2}, checkpoint={"from": "source"})
    assert lockstep.run(heir)["metrics"]["test/mrr"] == pytest.approx(source["metrics"]["test/mrr"], abs=0.03)
    message = lockstep.run(heir, "--set=spec.model.dimension=32", status=2)["message"]
    assert re.search(r"\b16\b", message) and re.search(r"\b32\b", message) and "dimension" in message


def test_training_goes_on_from_pbgs_checkpoint(lockstep, tmp_path):
    lists, theirs = public_data("codex-s"), 0.2926
    with tarfile.open(public_data("pbg-codex-s/pbg-codex-s.tar.xz")) as archive:
        archive.extractall(tmp_path, (member for member in archive if "/edges_" not in member.name))
    document = manifest(
        "from-pbg",
        data={split: {"path": lists / f"{split[:5]}.txt"} for split in ("train", "validation", "test")},
        model={"type": "graph"},
        training={"epochs": 3, "threads": 1},
        evaluation={"everySteps": 11},
        checkpoint={"from": tmp_path / "pbg-codex-s/checkpoint"},
    )
    result = lockstep.run(document)
    assert min(curve_of(lockstep, result, "test/mrr").values()) > theirs - 0.015
    (before,), (after,) = arrays_of(tmp_path / "pbg-codex-s/checkpoint"), arrays_of(result["checkpoint"])
    assert 0.01 < np.linalg.norm(after - before) / np.linalg.norm(before) < 0.5


@pytest.fixture
def fb15k_237(tmp_path):
    with tarfile.open(public_data("fb15k-237/FB15k-237.tar.gz")) as archive:
        archive.extractall(tmp_path)


@pytest.mark.full
@pytest.mark.timeout(3700)
def test_the_example_reaches_its_mrr_on_fb15k_237(lockstep, tmp_path, fb15k_237):
    example = shutil.copy(ROOT / "manifests/examples/fb15k-237.yaml", tmp_path)
    metrics = json.loads(lockstep("run", example, "--json", timeout=3600).stdout)["metrics"]
    print(f"filtered MRR: {metrics['validation/mrr']:.4f} on validation, {metrics['test/mrr']:.4f} on test")
    assert metrics["test/mrr"] >= 0.34


@pytest.mark.full
@pytest.mark.timeout(3700)
def test_partitions_and_workers_cost_fb15k_237_little(lockstep, tmp_path, fb15k_237):
    negatives = {"batchNegatives": 50, "uniformNegatives": 500}

    def mrr(partitions, workers):
        document = manifest(
            f"fb-{partitions}",
            workers=workers,
            data={
                split: {"path": tmp_path / f"{split[:5]}.txt"} for split in ("train", "validation", "test")
            },
            model={"type": "graph", "partitions": partitions, "regularization": 0.05, **negatives},
            optimizer={"learningRate": 0.1},
            training={"epochs": 6, "threads": 2 // workers},
            evaluation={"everySteps": 1_000_000},
        )
        with started(lockstep, tmp_path, document) as process:
            return outcome_of(process, timeout=1800)["metrics"]["test/mrr"]

    whole, split = mrr(1, 1), mrr(4, 2)
    print(f"filtered test MRR: {whole:.4f} with one partition, {split:.4f} with 4 and 2 workers")
    assert whole > 0.29 and split > whole - 0.02


def peak_of_workers(lockstep):
    peaks = [0]
    for pid, (program, _) in processes_of(lockstep.home).items():
        try:
            status = Path(f"/proc/{pid}/status").read_text() if program == "lockstep-worker" else ""
        except OSError:
            continue
        peaks += [int(kib) << 10 for kib in re.findall(r"VmHWM:\s*(\d+)", status)]
    return max(peaks)


@pytest.mark.full
def test_vectors_of_four_times_a_workers_memory_train_within_it(fresh_lockstep, tmp_path):
    limit, partitions, dimension = 256 << 20, 32, 256
    paths, used = write_pairs(tmp_path / "graph", partitions, 512)
    assert sum(used) * dimension * 4 >= 4 * limit
    held_out, _ = write_pairs(tmp_path / "held-out", partitions, 1)
    document = graph_run(
        "beyond",
        {**paths, "test": held_out["train"]},
        2,
        {**PAIRS, "dimension": dimension},
        {"epochs": 1},
        resources={"limits": {"memory": str(limit)}},
    )
    peak = 0
    with started(fresh_lockstep, tmp_path, document) as process:
        while process.poll() is None:
            peak = max(peak, peak_of_workers(fresh_lockstep))
            time.sleep(0.1)
        result = outcome_of(process)
    print(f"a worker's peak: {peak >> 20} MiB")
    assert count_trained(result["checkpoint"]) == used and "test/mrr" in result["metrics"]
    held = 3 * max(used) * (dimension + 1) * 4
    assert held < peak < held + (100 << 20) < limit

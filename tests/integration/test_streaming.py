"""Training on rows that are read as it goes."""

import json
import os
import signal
from pathlib import Path
from statistics import mean

import numpy as np
import pytest

import arrow_tools
from integration.local_runs import (
    bits_of,
    checkpoints_of,
    forget_the_end,
    outcome_of,
    signal_rank,
    started,
)
from support import manifest, wait_for
from tables import distance, layers_of, make_rows, parameters_of, spread_out, write_csv, write_libsvm

SIZES = [1, 93, 6]
ROWS = sum(SIZES)
TINY = {"limits": {"memory": "1Ki"}}
WRITE_IDS = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
sizes = list(map(int, sys.argv[2:]))
table = pa.table({"x": list(np.eye(sum(sizes), dtype="f")), "label": np.ones(sum(sizes))})
for number, size in enumerate(sizes):
    pq.write_table(table.slice(sum(sizes[:number]), size), f"{sys.argv[1]}/{number}.parquet")
"""


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    """Three row groups of very uneven size. Row i alone has feature i, so weight i shows when it is used."""
    folder = tmp_path_factory.mktemp("ids")
    arrow_tools.run(WRITE_IDS, folder, *SIZES)
    plain = [{"columns": ["x"], "type": "none"}]
    return {"train": {"path": folder}, "transforms": plain, "shuffle": "stream", "shuffleBuffer": 40}


def counting_run(name, data, rate, **spec):
    """Each use of a row takes rate / (the batch's rows) off what its weight lacks of 1."""
    model, optimizer = {"type": "linear", "intercept": False}, {"type": "sgd", "learningRate": rate}
    return manifest(name, data=data, model=model, optimizer=optimizer, **spec)


def weights_of(checkpoint):
    return layers_of(checkpoint)[0][0][:, 0]


def log_of(result):
    return (Path(result["checkpoint"]).parent / "worker-0.log").read_text()


def batches_of(lockstep, data, workers):
    name = f"ids-{workers}"
    training, checkpoint = {"epochs": 2, "batchSize": 30, "threads": 1}, {"everySteps": 1, "keep": 99}
    lockstep.run(counting_run(name, data, 1, workers=workers, training=training, checkpoint=checkpoint))
    weights = [np.zeros(ROWS), *map(weights_of, checkpoints_of(lockstep, name))]
    return [np.flatnonzero(step).tolist() for step in np.diff(weights, axis=0)]


def test_each_epoch_uses_each_row_once_in_the_same_batches_for_1_to_7_workers(lockstep, ids):
    batches = batches_of(lockstep, ids, 1)
    assert list(map(len, batches)) == [30, 30, 30, 10] * 2
    assert sorted(sum(batches[:4], [])) == sorted(sum(batches[4:], [])) == list(range(ROWS))
    assert not any(batch in batches[:4] for batch in batches[4:])
    for workers in range(2, 8):
        assert batches_of(lockstep, ids, workers) == batches, workers


def await_checkpoint(lockstep, name):
    wait_for("a checkpoint", lambda: checkpoints_of(lockstep, name), pause=0.005)


def test_a_kill_changes_no_bit_and_a_resize_no_rows_count(lockstep, tmp_path, ids):
    epochs, share = 400, 0.002
    spec = {
        "workers": 2,
        "training": {"epochs": epochs, "batchSize": 10, "threads": 1},
        "checkpoint": {"everySteps": 203, "keep": 3},
    }
    with started(lockstep, tmp_path, counting_run("ids-killed", ids, 10 * share, **spec)) as process:
        await_checkpoint(lockstep, "ids-killed")
        signal_rank(lockstep, 1, signal.SIGKILL)
        killed = outcome_of(process)
    document = counting_run("ids-resized", ids, 10 * share, **spec)
    calm = lockstep.run(document)
    assert killed["attempts"] == 2 and bits_of(killed) == bits_of(calm)

    forget_the_end(lockstep, calm, keep_step=calm["steps"] - 1)
    resized = lockstep.run(document, "--resume", "--set=spec.workers=5")
    assert "resuming from" in log_of(resized)
    for result in (killed, resized):
        uses = np.log1p(-weights_of(result["checkpoint"]).astype(float)) / np.log1p(-share)
        assert uses == pytest.approx([epochs] * ROWS, abs=0.1)


@pytest.mark.parametrize("kind", ["dense", "keyed", "lbfgs"])
def test_rows_that_do_not_fit_give_the_model_and_figures_of_those_that_do(lockstep, tmp_path, kind):
    rows, held_out = make_rows(classes=2), make_rows(rows=77, classes=2, seed=1)
    if kind == "keyed":
        train, test = (spread_out(tmp_path / n, *r)["train"] for n, r in [("a", rows), ("b", held_out)])
    else:
        train, test = write_csv(tmp_path / "a", *rows), write_csv(tmp_path / "b", *held_out)
    spec = {"workers": 3, "data": {"train": train, "test": test}, "model": {"type": "logistic", "l2": 0.01}}
    if kind != "lbfgs":
        spec.update(optimizer={"type": "adagrad"}, training={"epochs": 2, "batchSize": 20})
        spec["data"]["shuffle"] = "none"
    held = lockstep.run(manifest("held", **spec))
    streamed = lockstep.run(manifest("streamed", resources=TINY, **spec))
    assert "train is held in memory" in log_of(held)
    assert "train is streamed" in log_of(streamed) and "test is streamed" in log_of(streamed)
    assert np.array_equal(parameters_of(streamed["checkpoint"]), parameters_of(held["checkpoint"]))
    for name in ("train/objective", "test/loss", "test/accuracy", "test/auc"):
        assert streamed["metrics"][name] == held["metrics"][name]


def test_the_auc_of_over_a_million_streamed_rows_is_close_to_the_exact_one(lockstep, tmp_path):
    x, y = make_rows(rows=2**20 + 1, features=2, classes=2)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    data = {
        "train": write_libsvm(tmp_path / "a", x[:200], y[:200]),
        "test": {"path": tmp_path / "x.npy", "labels": tmp_path / "y.npy"},
    }
    spec = {"workers": 2, "model": {"type": "logistic"}, "training": {"epochs": 2}, "resources": TINY}
    result = lockstep.run(manifest("binned", data=data, **spec))
    files = ["--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy"]
    exact = json.loads(lockstep("evaluate", result["checkpoint"], *files, "--json").stdout)
    assert result["metrics"]["test/accuracy"] == exact["test/accuracy"]
    assert 0 < abs(result["metrics"]["test/auc"] - exact["test/auc"]) < 1e-5


def test_ranks_agree_on_the_features_of_a_batch_too_large_for_one_exchange(lockstep, tmp_path):
    lines = (f"{row % 2} " + " ".join(f"{(row * 997 + i) * 3}:1" for i in range(1000)) for row in range(300))
    (tmp_path / "a").write_text("\n".join(lines))
    spec = {"workers": 2, "model": {"type": "svm"}, "optimizer": {"type": "sgd"}}
    spec["training"] = {"epochs": 2, "batchSize": 300}
    streamed, held = (
        lockstep.run(manifest("exchange", data={"train": {"path": tmp_path / "a"}, "shuffle": mode}, **spec))
        for mode in ("stream", "global")
    )
    assert distance(parameters_of(streamed["checkpoint"]), parameters_of(held["checkpoint"])) < 1e-5


@pytest.mark.parametrize("first, then", [("1Ki", "1Gi"), ("1Gi", "1Ki")])
def test_a_resume_keeps_the_order_that_the_size_chose(lockstep, tmp_path, first, then):
    document = manifest(
        "chosen",
        data={"train": write_libsvm(tmp_path / "a", *make_rows())},
        model={"type": "mlp"},
        training={"maxSteps": 12, "batchSize": 30},
        checkpoint={"everySteps": 4, "keep": 9},
        resources={"limits": {"memory": first}},
    )
    result = lockstep.run(document)
    expected = parameters_of(result["checkpoint"])
    (choice,) = lockstep.sql(
        f"select value from provenance where run_uid = '{result['uid']}' and name = 'shuffle'"
    )
    assert choice["value"].startswith("stream" if first == "1Ki" else "global")
    forget_the_end(lockstep, result, keep_step=4)
    resumed = lockstep.run(document, "--resume", f"--set=spec.resources.limits.memory={then}")
    assert np.array_equal(parameters_of(resumed["checkpoint"]), expected)


def test_a_file_that_shrinks_during_training_fails_the_run_once(lockstep, tmp_path):
    data = {"train": write_libsvm(tmp_path / "rows.svm", *make_rows()), "shuffle": "stream"}
    spec = {"training": {"epochs": 1000000}, "optimizer": {"type": "sgd"}, "checkpoint": {"everySteps": 50}}
    document = manifest("shrunk", workers=2, data=data, model={"type": "svm"}, **spec)
    with started(lockstep, tmp_path, document) as process:
        await_checkpoint(lockstep, "shrunk")
        os.truncate(tmp_path / "rows.svm", 500)
        result = outcome_of(process, 2)
    assert result["attempts"] == 1 and "spec.data.train" in result["message"]
    assert "rows.svm" in result["message"]


SORT_FASHION = """
import gzip, sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
def read(name, skipped):
    content = gzip.open(f"/usr/share/datasets/fashion-mnist/{name}-ubyte.gz").read()
    return np.frombuffer(content[skipped:], "B")
for split in ("train", "t10k"):
    images, labels = read(f"{split}-images-idx3", 16).reshape(-1, 784), read(f"{split}-labels-idx1", 8)
    order = np.argsort(labels, kind="stable")
    pixels = pa.FixedSizeListArray.from_arrays(images[order].ravel() / np.float32(255), 784)
    table = pa.table({"pixels": pixels, "label": labels[order]})
    pq.write_table(table, f"{sys.argv[1]}/{split}.parquet", row_group_size=1000)
"""


@pytest.mark.full
def test_sorted_fashion_mnist_streams_to_within_a_point_of_a_full_shuffle(lockstep, tmp_path):
    arrow_tools.run(SORT_FASHION, tmp_path)

    def accuracy(seed, **order):
        data = {"train": {"path": tmp_path / "train.parquet"}, "test": {"path": tmp_path / "t10k.parquet"}}
        document = manifest(
            "sorted",
            workers=2,
            seed=seed,
            data={**data, **order},
            model={"type": "mlp", "hidden": [256, 128]},
            optimizer={"type": "adam", "learningRate": 0.001},
            training={"epochs": 5, "batchSize": 256, "threads": 1},
        )
        return lockstep.run(document)["metrics"]["test/accuracy"]

    streamed = [accuracy(seed, shuffle="stream", shuffleBuffer=6000) for seed in range(3)]
    shuffled = [accuracy(seed, shuffle="global") for seed in range(3)]
    print(f"streamed {streamed}, shuffled {shuffled}")
    assert mean(shuffled) > 0.86 and mean(streamed) > mean(shuffled) - 0.01

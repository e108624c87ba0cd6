"""The ways of taking a step that only large models and slow links get must give the plain way's results."""

from pathlib import Path

import numpy as np
import pytest

from support import manifest
from tables import STRETCH, distance, layers_of, make_rows, parameters_of, spread_out, write_csv, write_libsvm


@pytest.mark.parametrize("classes, optimizer", [(2, "sgd"), (3, "adagrad")])
def test_a_wide_model_learns_what_a_narrow_one_does(lockstep, tmp_path, classes, optimizer):
    x, y = make_rows(classes=classes)
    spec = {
        "model": {"type": "logistic"},
        "optimizer": {"type": optimizer},
        "training": {"batchSize": 2, "epochs": 2},
    }
    narrow = lockstep.run(manifest("narrow", data={"train": write_libsvm(tmp_path / "a", x, y)}, **spec))
    wide = lockstep.run(manifest("wide", workers=3, data=spread_out(tmp_path / "b", x, y), **spec))
    ((weights, bias),) = layers_of(wide["checkpoint"])
    assert np.count_nonzero(weights) == weights[::STRETCH].size
    assert distance(np.append(weights[::STRETCH], bias), parameters_of(narrow["checkpoint"])) < 1e-5


def test_a_weight_rests_while_its_feature_is_absent(lockstep, tmp_path):
    (tmp_path / "rows").write_text("1 70000:1\n" + "1 1:1\n" * 20)
    spec = {
        "data": {"train": {"path": tmp_path / "rows"}, "shuffle": "none"},
        "model": {"type": "linear", "intercept": False},
        "optimizer": {"type": "sgd", "momentum": 0.9, "learningRate": 0.125},
        "training": {"batchSize": 1, "epochs": 1},
    }
    assert layers_of(lockstep.run(manifest("resting", **spec))["checkpoint"])[0][0][70000, 0] == 0.125


def test_a_wide_models_penalty_makes_up_for_rare_features(lockstep, tmp_path):
    x, y = make_rows(rows=400, classes=0)
    x *= np.random.default_rng(1).random(x.shape) < np.geomspace(1, 0.1, x.shape[1])
    data, model = spread_out(tmp_path / "rows", x, y), {"type": "linear", "l2": 0.1}
    best = lockstep.run(manifest("exact", data=data, model=model))
    optimizer = {"type": "sgd", "learningRate": 0.01, "schedule": {"type": "cosine"}}
    lazy = lockstep.run(
        manifest(
            "lazy", data=data, model=model, optimizer=optimizer, training={"batchSize": 2, "epochs": 100}
        )
    )
    assert distance(parameters_of(lazy["checkpoint"]), parameters_of(best["checkpoint"])) < 0.02


@pytest.mark.parametrize("kind", ["wide", "deep"])
def test_transports_agree_bit_for_bit(lockstep, tmp_path, kind):
    # Off the mapping, a deep model goes in buckets, on every other early step beside the backward pass.
    x, y = make_rows(rows=202)
    data = spread_out(tmp_path / "a", x, y) if kind == "wide" else {"train": write_csv(tmp_path / "a", x, y)}
    model = {"type": "mlp", "hidden": [4, 5] if kind == "wide" else [520, 520, 520, 520], "l2": 0.001}
    spec = {"workers": 3, "data": data, "model": model, "training": {"batchSize": 50, "maxSteps": 8}}
    results = [lockstep.run(manifest(kind, sync={"transport": name}, **spec)) for name in ("volume", "file")]
    assert len({Path(result["checkpoint"]).read_bytes() for result in results}) == 1
    alone = lockstep.run(manifest(kind, **{**spec, "workers": 1, "optimizer": {"type": "sgd"}}))
    together = lockstep.run(manifest(kind, sync={"transport": "file"}, optimizer={"type": "sgd"}, **spec))
    assert distance(parameters_of(together["checkpoint"]), parameters_of(alone["checkpoint"])) < 1e-5

"""scripts/plot-strategies draws what the database holds."""

import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from support import ROOT
from tables import make_rows, write_csv

EXAMPLES = ROOT / "manifests/examples"


def plot(lockstep, folder, only):
    command = [ROOT / "scripts/plot-strategies", "--only", only, "--output", folder]
    return subprocess.run(command, env=lockstep.environment, capture_output=True, text=True, timeout=120)


def drawn(picture, curve):
    line = ElementTree.parse(picture).find(f".//*[@id='{curve}']/{{*}}path")
    return np.array(re.findall(r"[ML] (\S+) (\S+)", line.get("d")), float)


def stored(lockstep, name, scalar):
    run = f"(select uid from runs where name = '{name}')"
    rows = lockstep.sql(f"select step, value from curves where run_uid = {run} and name = '{scalar}'")
    return np.array(sorted((float(row["step"]), float(row["value"])) for row in rows))


def assert_to_scale(pixels, values):
    """One scale must fit all the curves."""
    pixels, values = np.concatenate(pixels), np.concatenate(values)
    assert len(pixels) == len(values) and len(set(values)) > 2
    assert np.polyval(np.polyfit(values, pixels, 1), values) == pytest.approx(pixels, abs=0.01)


def train(lockstep, example, name, *settings):
    settings = [f"metadata.name={name}", "spec.training.batchSize=20", "spec.training.epochs=2", *settings]
    settings += ["spec.evaluation.everySteps=10", "spec.data.validationFraction=0.3"]
    lockstep("run", EXAMPLES / example, *(f"--set={setting}" for setting in settings))


def test_each_strategy_shows_its_latest_run(team, tmp_path):
    refusal = plot(team, tmp_path, "strategies")
    assert refusal.returncode == 1 and "--run makes them" in refusal.stderr

    table = write_csv(tmp_path / "rows", *make_rows(rows=600))["path"]
    runs = [("old", "allreduce"), ("allreduce", "allreduce"), ("easgd", "easgd")]
    for seed, (name, strategy) in enumerate(runs):
        settings = [f"spec.data.train={{path: {table}}}", f"spec.seed={seed}"]
        train(team, "fashion-strategies.yaml", name, f"spec.sync.strategy={strategy}", *settings)
    result = plot(team, tmp_path, "strategies")
    assert result.returncode == 0 and "no run has spec.sync.strategy=asgd" in result.stderr

    names = ["allreduce", "easgd"]
    for axis, column in [("step", 0), ("seconds", 1)]:
        lines = [drawn(tmp_path / "strategies.svg", f"{name}-by-{axis}") for name in names]
        clocks, scores = ([stored(team, n, s) for n in names] for s in ["time/train", "validation/accuracy"])
        assert_to_scale([line[:, 0] for line in lines], [clock[:, column] for clock in clocks])
        assert_to_scale([line[:, 1] for line in lines], [score[:, 1] for score in scores])


def test_pulled_bytes_are_those_of_all_workers(team, tmp_path):
    rows = "".join(f"{n % 31},{n % 17},{n % 31 % 3 + n % 17 % 2}\n" for n in range(600))
    (tmp_path / "ratings.csv").write_text("user,item,rating\n" + rows)
    pixels, totals = [], []
    for on in ["true", "false"]:
        settings = [f"spec.data.train.path={tmp_path}/ratings.csv", f"spec.sync.cache.enabled={on}"]
        train(team, "ratings-cache.yaml", f"cache-{on}", *settings)
    assert plot(team, tmp_path, "cache").returncode == 0
    for on in ["true", "false"]:
        pulled = stored(team, f"cache-{on}", "sync/pulled_bytes")
        steps = stored(team, f"cache-{on}", "validation/rmse")[:, 0]
        totals.append([pulled[pulled[:, 0] == step, 1].sum() for step in steps])
        pixels.append(drawn(tmp_path / "cache.svg", f"{on}-by-megabytes")[:, 0])
    assert_to_scale(pixels, totals)

"""Logistic regression: against liblinear, on ten times the rows, and on a thousand times the features."""

import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from bench.harness import Bench, Unavailable, need, output
from bench.results import SPEED, Result, Row, ratio

Array = NDArray[np.float64]
COPIES = 20
A9A_COLUMNS = 124  # Indices count from 1.


@dataclass
class Problem:
    """Copies of a file have the mean loss of one, so only one is held."""

    path: Path
    features: Array
    signs: Array

    @property
    def l2(self) -> float:
        return 1 / (COPIES * len(self.signs))

    def objective(self, weights: Array) -> float:
        losses = np.logaddexp(0, -self.signs * (self.features * weights).sum(axis=1))
        return float(losses.mean() + self.l2 / 2 * (weights**2).sum())


def repeated_a9a(bench: Bench) -> Problem:
    source = Path(os.environ.get("LOCKSTEP_TEST_DATA", "")) / "a9a/a9a"
    if not source.is_file():
        raise Unavailable("needs a9a/a9a in the folder that LOCKSTEP_TEST_DATA names")
    lines = source.read_text().splitlines()
    problem = Problem(bench.scratch / "a9a", np.zeros((len(lines), A9A_COLUMNS)), np.zeros(len(lines)))
    for row, (label, *entries) in enumerate(map(str.split, lines)):
        problem.signs[row] = float(label)
        for index, value in (entry.split(":") for entry in entries):
            problem.features[row, int(index)] = float(value)
    problem.path.write_text("".join(f"{line}\n" for line in lines) * COPIES)
    os.sync()  # Or write-back would fall into a timing.
    return problem


def liblinear(problem: Problem, options: list[str]) -> tuple[float, float]:
    """Returns the seconds of the whole command, and the objective of its model."""
    model = problem.path.with_suffix(".model")
    began = time.perf_counter()
    output([need("liblinear-train"), "-q", "-s", "0", "-c", "1", *options, problem.path, model])
    seconds = time.perf_counter() - began
    head, weights = model.read_text().split("\nw\n")
    first_label = float(head.split("\nlabel ")[1].split()[0])  # The weights speak for this one.
    return seconds, problem.objective(first_label * np.array([0, *map(float, weights.split())]))


def lockstep(bench: Bench, problem: Problem, goal: float) -> tuple[float, float]:
    run = bench.train(
        {
            "workers": 2,
            "data": {"train": {"path": problem.path}},
            "model": {"type": "logistic", "intercept": False, "l2": problem.l2},
            "optimizer": {"type": "lbfgs", "tolerance": 0},
            "goal": {"metric": "train/objective", "atMost": goal},
        }
    )
    with h5py.File(run.report["checkpoint"]) as checkpoint:
        return run.seconds, problem.objective(checkpoint["layers/0/weights"][:, 0].astype(np.float64))


def race(bench: Bench, problem: Problem, options: list[str], binding: bool) -> list[Row]:
    _, goal = liblinear(problem, options)
    subjects = {"ours": lambda: lockstep(bench, problem, goal), "theirs": lambda: liblinear(problem, options)}
    runs = bench.in_turn(subjects).values()
    peer, tolerance = "liblinear", " ".join(options) or "default tolerance"
    ours, theirs = ([seconds for seconds, _ in side] for side in runs)
    what = f"a9a × {COPIES}, {tolerance}"
    speed = Row(what, "s", ours, peer, theirs, ratio(theirs, ours), SPEED, at_least=1 if binding else None)
    ours, theirs = ([objective for _, objective in side] for side in runs)
    return [speed, Row("Objective reached", "", ours, peer, theirs, max(ours) - goal, at_most=0, digits=8)]


def against_liblinear(bench: Bench) -> Result:
    problem = repeated_a9a(bench)
    return Result(race(bench, problem, ["-e", "0.0001"], True) + race(bench, problem, [], False))


def generated_rows(rows: int, features: int, entries: int) -> str:
    """LIBSVM text, with entries spread evenly over the features, and labels from a noisy linear rule."""
    random = np.random.default_rng(1)
    band = features // entries
    indices = np.arange(entries) * band + random.integers(1, band + 1, (rows, entries))
    indices[0, -1] = features
    labels = np.sin(indices).sum(axis=1) + random.normal(size=rows) > 0
    line = "%d" + " %d:1" * entries + "\n"
    return "".join(line % tuple(row) for row in np.column_stack([labels, indices]).tolist())


def minibatch(path: Path, optimizer: str, epochs: int) -> dict[str, Any]:
    return {
        "workers": 2,
        "data": {"train": {"path": path}},
        "model": {"type": "logistic"},
        "optimizer": {"type": optimizer},
        "training": {"epochs": epochs, "batchSize": 256},
    }


def more_rows(bench: Bench) -> Result:
    text = generated_rows(400_000, 1000, 20)
    paths = {copies: bench.scratch / f"rows-{copies}" for copies in (10, 1)}
    for copies, path in paths.items():
        with path.open("w") as file:
            file.writelines([text] * copies)
    os.sync()
    runs = bench.in_turn({path: partial(bench.train, minibatch(path, "adam", 5)) for path in paths.values()})
    many, few = ([run.seconds for run in side] for side in runs.values())
    what = "4 million rows, whole command"
    return Result([Row(what, "s", many, "400,000 rows", few, ratio(many, few), "the time", at_most=11)])


def more_features(bench: Bench) -> Result:
    paths = {features: bench.scratch / f"features-{features}" for features in (10_000_000, 10_000)}
    for features, path in paths.items():
        path.write_text(generated_rows(50_000, features, 32))
    result = Result()
    for optimizer in ("adagrad", "adam"):
        subjects = {path: partial(bench.train, minibatch(path, optimizer, 3)) for path in paths.values()}
        wide, narrow = (
            [1e6 * run.report["trainSeconds"] / run.report["steps"] for run in side]
            for side in bench.in_turn(subjects).values()
        )
        what = f"Sparse step, 10 million features, {optimizer}"
        result.rows.append(Row(what, "µs", wide, "10,000 features", narrow, ratio(wide, narrow), "the time"))
    return result

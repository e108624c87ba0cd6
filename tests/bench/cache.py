"""The parameter server with its cache on and off, on keys that follow Zipf's law."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.harness import Bench, Command, Failed, need
from bench.results import Result, Row, ratio

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
STALENESS = 4096  # A factorization's default.
EVALUATIONS = 20  # On the way to the goal.
USERS, ITEMS, RATINGS, TASTES = 20_000, 5_000, 2_000_000, 4
FIELDS, VALUES, CLICKS = 16, 62_500, 1_000_000


@dataclass
class Problem:
    name: str
    spec: dict[str, Any]
    metric: str
    epochs: int  # Without the cache, these set the goal.
    has_targets: bool
    gigabits: int | None = None  # A second, each way. Without it, loopback runs at full speed.


@dataclass
class Race:
    seconds: float
    steps: float
    megabytes: float


def zipf(random: np.random.Generator, keys: int, count: int) -> NDArray[np.int64]:
    """The k-th most common key comes with a chance in proportion to 1 / k."""
    chances = 1 / np.arange(1, keys + 1)
    return random.permutation(keys).take(random.choice(keys, count, p=chances / chances.sum()))


def write_ratings(path: Path, count: int) -> None:
    """Each is two biases, the product of two short vectors, and noise."""
    random = np.random.default_rng(1)
    users, items = zipf(random, USERS, count), zipf(random, ITEMS, count)
    of_user = random.normal(size=(USERS, 1 + TASTES))[users]
    of_item = random.normal(size=(ITEMS, 1 + TASTES))[items]
    ratings = 3 + 0.3 * (of_user[:, 0] + of_item[:, 0] + random.normal(size=count))
    ratings += 0.5 * (of_user[:, 1:] * of_item[:, 1:]).sum(axis=1)
    rows = zip(users.tolist(), items.tolist(), ratings.tolist())
    path.write_text("user,item,rating\n" + "".join("%d,%d,%.2f\n" % row for row in rows))


def write_clicks(path: Path, count: int) -> None:
    """LIBSVM text with one value for each field, and labels from a logistic model."""
    random = np.random.default_rng(1)
    indices = zipf(random, VALUES, count * FIELDS).reshape(count, FIELDS) + np.arange(FIELDS) * VALUES + 1
    scores = 0.5 * random.normal(size=FIELDS * VALUES + 1)[indices].sum(axis=1)
    labels = scores - scores.mean() + random.logistic(size=count) > 0
    line = "%d" + " %d:1" * FIELDS + "\n"
    path.write_text("".join(line % tuple(row) for row in np.column_stack([labels, indices]).tolist()))


def problems(folder: Path) -> list[Problem]:
    write_ratings(folder / "ratings.csv", round(RATINGS * SCALE))
    write_clicks(folder / "clicks.svm", round(CLICKS * SCALE))
    os.sync()
    ratings = {"train": {"path": folder / "ratings.csv"}, "validationFraction": 0.01}
    clicks = {"train": {"path": folder / "clicks.svm"}, "validationFraction": 0.01}
    factorization = {"type": "factorization", "regularization": 0.02}
    logistic = {"data": clicks, "model": {"type": "logistic"}, "optimizer": {"type": "adagrad"}}
    usual = {"data": ratings, "model": factorization}
    linked = [Problem("Ratings, 1 Gbit/s", usual, "validation/rmse", 2, True, 1)] if os.geteuid() == 0 else []
    return [
        Problem("Ratings", usual, "validation/rmse", 2, True),
        *linked,
        Problem(
            "Ratings, dimension 16",
            {"data": ratings, "model": {**factorization, "dimension": 16}},
            "validation/rmse",
            2,
            True,
        ),
        Problem("Clicks", logistic, "validation/loss", 1, False),
    ]


def spec_of(problem: Problem, cached: bool, epochs: int, **more: Any) -> dict[str, Any]:
    sync = {"strategy": "parameter-server", "staleness": STALENESS, "cache": {"enabled": cached}}
    return {**problem.spec, "workers": 2, "sync": sync, "training": {"epochs": epochs}, **more}


def behind_link(gigabits: int | None) -> Command:
    """What follows this runs in a network of its own, whose loopback carries both directions."""
    if gigabits is None:
        return []
    limit = f"{need('tc')} qdisc add dev lo root tbf rate {2 * gigabits}gbit burst 128k latency 50ms"
    return ["unshare", "--net", "sh", "-c", f'ip link set lo up && {limit} && exec "$@"', "sh"]


def race(bench: Bench, spec: dict[str, Any], link: Command) -> Race:
    report = bench.train(spec, link).report
    if report["reason"] != "GoalReached":
        raise Failed(f"with {spec['sync']}, a run ended short of {spec['goal']}")
    pulled = bench.value(
        "select sum(total) from (select max(value) as total from scalars"
        f" where run_uid = '{report['uid']}' and name = 'sync/pulled_bytes' group by rank) as ranks"
    )
    return Race(report["trainSeconds"], report["steps"], pulled / 1e6)


def compare(bench: Bench, problem: Problem) -> list[Row]:
    pilot = bench.train(spec_of(problem, False, problem.epochs)).report
    more = {
        "goal": {"metric": problem.metric, "atMost": pilot["metrics"][problem.metric]},
        "evaluation": {"everySteps": max(pilot["steps"] // EVALUATIONS, 1)},
    }
    specs = {cached: spec_of(problem, cached, 4 * problem.epochs, **more) for cached in (True, False)}
    link = behind_link(problem.gigabits)
    races = bench.in_turn({cached: partial(race, bench, spec, link) for cached, spec in specs.items()})

    def row(what: str, unit: str, field: str, at_most: float | None) -> Row:
        on, off = ([getattr(one, field) for one in races[cached]] for cached in (True, False))
        target = at_most if problem.has_targets else None
        return Row(
            f"{problem.name}: {what}", unit, on, "cache off", off, ratio(on, off), f"the {what}", None, target
        )

    return [
        row("bytes", "MB", "megabytes", 0.2),
        row("time", "s", "seconds", 0.5),
        row("steps", "", "steps", None),
    ]


def on_and_off(bench: Bench) -> Result:
    return Result([row for problem in problems(bench.scratch) for row in compare(bench, problem)])

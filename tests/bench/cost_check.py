"""Fits the cost model to two ranks at four sizes, and checks it against figures that the fit never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench import cost_model
from bench.collectives import KIB, MIB, Times, by_size, here, lab, loop_options, ours
from bench.harness import Bench, Unavailable
from bench.mlp import WIDTHS, fashion
from bench.results import Result, number, size_name, table

CORES = 2
FITTED = [4 * KIB, 64 * KIB, MIB, 16 * MIB]
HELD_OUT = {2: [16 * KIB, 256 * KIB, 4 * MIB], 3: [256 * KIB, 4 * MIB], 4: [256 * KIB, 4 * MIB]}
MAILBOX_BYTES = 8 * KIB
HIDDEN_LAYERS = [[256, 128], [512]]
TRANSPORTS = {"mapped": "volume", "tcp": "tcp", "file": "file"}
CHECKS = ["Fitted sizes", "Other sizes", "3 ranks", "4 ranks", "Training"]

Loop = Callable[[int, Sequence[str]], Times]  # From ranks and the loop's options.


@dataclass
class Point:
    check: str
    name: str
    work: cost_model.Work
    seconds: float


def loop_points(bench: Bench, medium: str, loop: Loop) -> list[Point]:
    """One rank alone gives the cost of the rewrite and the check, which is not the exchange's."""
    plan = {2: sorted(FITTED + HELD_OUT[2]), 3: HELD_OUT[3], 4: HELD_OUT[4]}
    subjects = {str(ranks): partial(loop, ranks, loop_options(sizes, 100)) for ranks, sizes in plan.items()}
    times = by_size(bench, {"1": partial(here, ours("volume", 1), loop_options(plan[2], 50)), **subjects})
    points = []
    for ranks, sizes in plan.items():
        for size in sizes:
            turns = ranks / CORES  # Ranks that share a core do their work one after another.
            seconds = (median(times[str(ranks)][size]) - turns * median(times["1"][size])) / 1e6
            one_round = ranks == 2 and (medium != "mapped" or size <= MAILBOX_BYTES)
            each = cost_model.work(medium, size, ranks, one_round)
            check = f"{ranks} ranks" if ranks > 2 else CHECKS[size not in FITTED]
            work = cost_model.Work(turns * each.transfers, turns * each.bytes)
            points.append(Point(check, f"{ranks} ranks, {size_name(size)}", work, seconds))
    return points


def training_point(bench: Bench, medium: str, hidden: list[int]) -> Point:
    widths = [WIDTHS[0], *hidden, WIDTHS[-1]]
    size = 4 * sum((inputs + 1) * outputs for inputs, outputs in zip(widths, widths[1:]))
    run = bench.train(
        fashion(2, 2, model={"type": "mlp", "hidden": hidden}, sync={"transport": TRANSPORTS[medium]})
    )
    seconds = bench.value(
        "select percentile_cont(0.5) within group (order by value) from (select avg(value) as value "
        f"from scalars where run_uid = '{run.report['uid']}' and name = 'time/sync' group by step) as steps"
    )
    return Point("Training", f"training, {size} bytes", cost_model.work(medium, size, 2), seconds)


def measure(bench: Bench, result: Result) -> dict[str, list[Point]]:
    points = {}
    for medium in ("mapped", "tcp"):
        command = partial(ours, TRANSPORTS[medium])
        points[medium] = loop_points(bench, medium, lambda ranks, options: here(command(ranks), options))
        points[medium] += [training_point(bench, medium, hidden) for hidden in HIDDEN_LAYERS]
    try:
        with lab() as nodes:
            points["file"] = loop_points(
                bench, "file", lambda ranks, options: nodes.across(ours("file", ranks), ranks, options)
            )
    except Unavailable as lack:
        result.notes.append(f"`file` was not measured: it {lack}.")
    return points


def fit_and_check(bench: Bench) -> Result:
    result, rows = Result(), []
    for medium, points in measure(bench, result).items():
        fitted = cost_model.fit([(point.work, point.seconds) for point in points if point.check == CHECKS[0]])
        errors: dict[str, list[str]] = {check: [] for check in CHECKS}
        for point in points:
            predicted = fitted.seconds(point.work)
            errors[point.check].append(f"{100 * (predicted / point.seconds - 1):+.0f}")
            result.raw[f"{medium}, {point.name}: seconds measured and predicted"] = [point.seconds, predicted]
        figures = [f"{number(fitted.latency * 1e6, 2)} µs", f"{number(fitted.bandwidth / 1e9, 2)} GB/s"]
        rows.append([medium, *figures, *(", ".join(each) + "%" if each else "" for each in errors.values())])
    result.notes = [table(["Medium", "Latency", "Bandwidth", *CHECKS], rows), *result.notes]
    result.notes.append(cost_model.predictions())
    return result

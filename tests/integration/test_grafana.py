"""Every query of the Grafana dashboards, on real runs and under a reader's role."""

import functools
import html
import json
import signal
import urllib.parse
from datetime import datetime
from types import SimpleNamespace

import pytest

from integration.grafana import DASHBOARDS, Page, parts_of
from integration.local_runs import checkpoints_of, outcome_of, signal_rank, started
from integration.postgres import Database, record, send
from support import Lockstep, manifest, wait_for
from tables import make_rows, write_csv

RUNS, RUN, COMPARE = "lockstep-runs", "lockstep-run", "lockstep-compare"
BY_STEP, BY_TIME = "${metric:text} by step", "${metric:text} by time"
SWEEP = "lockstep.dev/sweep"
ODD = """it's "a,b" \\ $run ${run:raw} $__timeFrom() [[run]] <b>&é%"""
NAMES = ["loss", ODD, "~" + ODD.encode().hex(), "$__all", "All", "*", "'); SELECT 1 --"]
OLD = datetime.fromisoformat("2020-02-02T00:00:00Z").timestamp()
COVERED = set()


def covers(dashboard, *titles):
    """Claims those queries for a test, which fails unless it has run them."""
    claimed = {(dashboard, title) for title in titles}
    COVERED.update(claimed)

    def decorate(test):
        @functools.wraps(test)
        def checked(*arguments, **fixtures):
            Page.asked.clear()
            test(*arguments, **fixtures)
            assert claimed <= Page.asked

        return checked

    return decorate


def train(lockstep, data, workers):
    goal = {"metric": "test/accuracy", "atLeast": 0.5}
    spec = {"model": {"type": "logistic"}, "training": {"epochs": 50, "batchSize": 4, "threads": 1}}
    document = manifest(
        f"scale-{workers}", workers=workers, data={"train": data, "test": data}, goal=goal, **spec
    )
    document["metadata"]["labels"] = {SWEEP: "scale"}
    return lockstep.run(document)


def fail(lockstep, folder):
    """A trainer of the user's own, with odd names, that diverges and exits."""
    values = [1, "NaN", 3, "Infinity"]
    points = [{"name": "loss", "step": step, "value": value} for step, value in enumerate(values)]
    points += [{"name": name, "step": 7, "value": number} for number, name in enumerate(NAMES) if number]
    reports = {"scalars": points, "params": {ODD: ODD}, "checkpoints": {"step": 2, "path": f"/{ODD}"}}
    script = ""
    for route, body in reports.items():
        (folder / route).write_text(json.dumps(body))
        script += f"curl -fsS --noproxy '*' -d @{folder / route} $LOCKSTEP_METRICS_URL/v1/{route}; "
    return lockstep.run(manifest("failed", command=["sh", "-c", script + "exit 3"], maxRestarts=0), status=1)


def restart(lockstep, folder, data):
    training = {"epochs": 1500, "batchSize": 4, "threads": 1}
    spec = {"model": {"type": "mlp"}, "training": training, "checkpoint": {"everySteps": 10000}}
    with started(lockstep, folder, manifest("restarted", workers=2, data={"train": data}, **spec)) as process:
        wait_for("a checkpoint", lambda: checkpoints_of(lockstep, "restarted"), pause=0.01)
        signal_rank(lockstep, 1, signal.SIGKILL)
        return outcome_of(process)


def record_old_run(database):
    """What a local run cannot have: age, limits, 3,000 points with one NaN, and any text as its names."""
    status = {"phase": "Succeeded", "startedAt": "2020-02-02T00:00:00Z", "finishedAt": "2020-02-02T01:00:00Z"}
    fields = {"namespace": ODD, "labels": {SWEEP: ODD}, "createdAt": status["startedAt"], "status": status}
    uid = database.put_run(ODD, **fields)
    points = [
        (step, int(OLD + step) * 10**6, "nan" if step == 1500 else step, "loss") for step in range(3000)
    ]
    usage = {"cpu_cores": 1.5, "cpu_limit_cores": 2, "memory_bytes": 100, "memory_limit_bytes": 400}
    sample = record("sample", "2020-02-02T00:01:00Z", source="cgroup", **usage)
    send(database.grant(uid), [*points, sample])
    database.tool("event", uid, "key", "Odd", ODD)
    database.rows("UPDATE lockstep_private.events SET time = '2020-02-02T00:02:00Z' WHERE reason = 'Odd'")
    return {"uid": uid}


@pytest.fixture(scope="module")
def world(postgres, tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("grafana"), Database(postgres)
    database.tool("migrate")
    lockstep = Lockstep(folder / "home", LOCKSTEP_DATABASE_URL=database.url)
    data = write_csv(folder / "rows.csv", *make_rows())
    runs = {"old": record_old_run(database)}
    runs |= {f"scale-{workers}": train(lockstep, data, workers) for workers in (1, 2)}
    runs |= {"failed": fail(lockstep, folder), "restarted": restart(lockstep, folder, data)}
    uids = {name: run["uid"] for name, run in runs.items()}
    yield SimpleNamespace(database=database, reader=database.reader("grafana"), runs=runs, uids=uids)
    database.drop()


def visit(url, dashboard, **variables):
    query = urllib.parse.urlencode({f"var-{name}": value for name, value in variables.items()}, doseq=True)
    return Page(url, f"/d/{dashboard}?{query}")


def open_run(world, name):
    """As a user does, from the list."""
    page = visit(world.reader, RUNS)
    (row,) = [row for row in page.rows("Runs") if row["uid"] == world.uids[name]]
    return page.follow_row("Runs", row)


def title_of(world, name):
    return f"local/{name} ({world.uids[name][:8]})"


def column(rows, name):
    return [row[name] for row in rows]


def stored(world, name, columns, view, condition="true"):
    """Numbers, read by the owner."""
    query = f"SELECT {columns} FROM {view} WHERE run_uid = '{world.uids[name]}' AND {condition}"
    return [tuple(map(float, row)) for row in world.database.rows(query)]


def test_every_query_has_a_test():
    assert COVERED == {(uid, title) for uid, dashboard in DASHBOARDS.items() for title in parts_of(dashboard)}


@covers(RUNS, "Runs", "Totals")
def test_all_runs_are_listed_with_their_outcomes(world):
    page = visit(world.reader, RUNS)
    restarted, failed, two, _, old = rows = page.rows("Runs")
    assert column(rows, "Run") == ["restarted", "failed", "scale-2", "scale-1", ODD]
    assert (restarted["Phase"], restarted["Restarts"], restarted["Step"]) == ("Succeeded", 1, 76500)
    assert (failed["Phase"], failed["Goal"], failed["Time to goal"]) == ("Failed", None, None)
    assert (two["Reason"], two["Goal"], two["Workers"]) == ("GoalReached", "test/accuracy ≥ 0.5", 2)
    assert two["Time to goal"] == pytest.approx(world.runs["scale-2"]["secondsToGoal"])
    assert two["CPU-seconds"] > 0 and two["Peak memory"] > 2**20 and two["Sweep"] == "scale"
    assert (old["Created"], old["Duration"]) == (OLD, 3600)
    cpu = pytest.approx(sum(filter(None, column(rows, "CPU-seconds"))))
    counts = {"Running": 0, "Waiting": 0, "Succeeded": 4, "Failed": 1, "Reached the goal": 2}
    assert page.rows("Totals") == [{**counts, "CPU-seconds": cpu}]


@covers(RUNS, "Soonest to the goal", "Fewest CPU-seconds to the goal")
def test_runs_that_reached_their_goal_are_ranked(world):
    page = visit(world.reader, RUNS)
    reached = [row for row in page.rows("Runs") if row["Sweep"] == "scale"]
    for title, cost in ("Soonest to the goal", "Time to goal"), (
        "Fewest CPU-seconds to the goal",
        "CPU-seconds",
    ):
        expected = sorted((row[cost], title_of(world, row["Run"])) for row in reached)
        assert [(row[cost], row["Run"]) for row in page.rows(title)] == expected


@covers(RUNS, "$namespace", "$sweep")
@covers(RUN, "$namespace", "$sweep", "$run")
@covers(COMPARE, "$namespace", "$sweep", "$runs")
def test_filters_take_any_name(world):
    for dashboard, listing in (RUNS, None), (RUN, "run"), (COMPARE, "runs"):

        def found(**variables):
            page = visit(world.reader, dashboard, **variables)
            uids = page.options(listing).values() if listing else column(page.rows("Runs"), "uid")
            return {name for name, uid in world.uids.items() if uid in uids}

        page = visit(world.reader, dashboard)
        namespaces, sweeps = page.options("namespace"), page.options("sweep")
        assert set(namespaces) == {"local", ODD} and list(sweeps) == ["scale", ODD]
        assert found(namespace=namespaces[ODD]) == found(sweep=sweeps[ODD]) == {"old"}
        assert found(sweep=["scale", sweeps[ODD]]) == {"scale-1", "scale-2", "old"}
        assert found(phase=["Failed", "Running"], namespace="local") == {"failed"}
    assert list(visit(world.reader, RUN, namespace="local").options("sweep")) == ["scale"]
    assert column(visit(world.reader, RUNS, search="Scale-").rows("Runs"), "Run") == ["scale-2", "scale-1"]
    assert visit(world.reader, RUNS, search=ODD + NAMES[-1]).rows("Runs") == []


def test_links_keep_the_filters_and_the_data_source(world):
    comparison = visit(world.reader, RUNS, sweep="scale", datasource="other").follow_link(
        "Compare these runs"
    )
    rows = comparison.rows("Runs")
    assert column(rows, "uid") == [world.uids["scale-2"], world.uids["scale-1"]]
    assert column(comparison.follow_link("All runs").rows("Runs"), "Run") == ["scale-2", "scale-1"]
    run = comparison.follow_row("Runs", rows[1])
    assert column(run.rows("Run"), "Run") == ["scale-1"] and run.selection("datasource") == ["other"]
    assert column(run.follow_link("Compare").rows("Runs"), "uid") == [world.uids["scale-1"]]
    assert len(run.follow_link("All runs").rows("Runs")) == 5


@covers(RUN, "Run", "Events", "Settings")
def test_a_failed_run_says_why(world):
    page = open_run(world, "failed")
    (summary,) = page.rows("Run")
    assert (summary["Run"], summary["Phase"]) == ("failed", "Failed") and "status 3" in summary["Message"]
    last = page.rows("Events")[0]
    assert (last["Type"], last["Reason"], last["Message"]) == (
        "Warning",
        summary["Reason"],
        summary["Message"],
    )
    settings = {row["Setting"]: row["Value"] for row in page.rows("Settings")}
    assert (settings["spec.maxRestarts"], settings[f"param {ODD}"]) == ("0", ODD)
    (mark,) = page.rows("Restarts and failures")
    assert mark["text"] == f"{summary['Reason']}: {summary['Message']}"
    assert page.rows("Time in a step") == []


@covers(RUN, "$metric", BY_STEP, BY_TIME)
@covers(COMPARE, "$metric", BY_STEP, BY_TIME)
def test_any_metric_is_drawn_and_nan_is_a_gap(world):
    comparison = visit(world.reader, COMPARE, runs=world.uids["failed"])
    for page, line in (open_run(world, "failed"), "rank 0"), (comparison, title_of(world, "failed")):
        assert list(page.options("metric")) == ["loss", *sorted(NAMES[1:])]
        assert page.series(BY_STEP, "loss") == {line: [(0, 1), (1, None), (2, 3), (3, None)]}
        assert column(page.rows(BY_TIME, "loss"), "value") == [1, None, 3, None]
        for number, name in list(enumerate(NAMES))[1:]:
            assert page.series(BY_STEP, name) == {line: [(7, number)]}
        assert column(page.rows(BY_TIME, ODD), "value") == [1]
    chosen = visit(world.reader, RUN, run=world.uids["failed"], metric=page.options("metric")["All"])
    assert column(chosen.rows(BY_STEP), "value") == [NAMES.index("All")]


def test_a_real_runs_curves_are_whole(world):
    page = open_run(world, "scale-2")
    assert {"train/loss", "test/accuracy", "time/sync"} <= set(page.options("metric"))
    by_step, by_time = page.series(BY_STEP, "train/loss"), page.series(BY_TIME, "train/loss")
    assert list(by_step) == ["rank 0", "rank 1"]
    for rank in 0, 1:
        these = f"name = 'train/loss' AND rank = {rank} ORDER BY step"
        points = stored(world, "scale-2", "step, extract(epoch FROM time), value", "scalars", these)
        assert by_step[f"rank {rank}"] == [(step, value) for step, _, value in points]
        assert by_time[f"rank {rank}"] == [(time, value) for _, time, value in points]
    assert page.rows("Restarts and failures") == []


@covers(RUN, "Restarts and failures", "Checkpoints")
def test_a_restarted_run_has_one_curve_and_its_marks(world):
    page = open_run(world, "restarted")
    assert stored(world, "restarted", "DISTINCT attempt", "curves", "true ORDER BY 1") == [(0,), (1,)]
    curve = page.series(BY_STEP, "train/loss")["rank 0"]
    kept = stored(world, "restarted", "step, value", "curves", "name = 'train/loss' AND rank = 0 ORDER BY 1")
    assert set(curve) <= set(kept) and (curve[0], curve[-1]) == (kept[0], kept[-1])
    assert len(dict(curve)) == len(curve) > 500
    (mark,) = page.rows("Restarts and failures")
    assert "rank 1" in mark["text"]
    times = column(page.rows(BY_TIME, "train/loss"), "time")
    assert times[0] < mark["time"] < times[-1]
    marks = column(page.rows("Checkpoints"), "text")
    assert marks[0] == f"step 76500: {world.runs['restarted']['checkpoint']}"
    assert len(marks) == len(stored(world, "restarted", "step", "checkpoints"))


@covers(RUN, "CPU", "Memory", "Time in a step")
def test_each_rank_has_its_resources_and_its_split(world):
    page = open_run(world, "restarted")
    cpu, memory, split = page.series("CPU"), page.series("Memory"), page.rows("Time in a step")
    assert set(cpu) - {"limit"} == set(memory) - {"limit"} == {"rank 0", "rank 1"}
    assert column(split, "Rank") == ["rank 0", "rank 1"]
    for rank, row in enumerate(split):
        (most,) = stored(world, "restarted", "max(memory_bytes)", "resources", f"rank = {rank}")[0]
        assert max(value for _, value in memory[f"rank {rank}"]) == most
        for part in "data", "compute", "sync":
            newest = f"rank = {rank} AND attempt = 1 AND name = 'time/{part}' ORDER BY ordinal DESC LIMIT 500"
            values = [value for value, in stored(world, "restarted", "value", "scalars", newest)]
            assert row[part] == pytest.approx(sum(values) / len(values))


def test_a_link_shows_an_old_run_with_its_limits_and_a_thinned_curve(world):
    unfitted = visit(world.reader, RUN, run=world.uids["old"])
    assert (
        unfitted.rows(BY_TIME, "loss") == unfitted.rows("CPU") == unfitted.rows("Restarts and failures") == []
    )
    for page in open_run(world, "old"), unfitted.follow_row("Run", *unfitted.rows("Run")):
        assert page.series("CPU") == {"limit": [(OLD + 60, 2)], "rank 0": [(OLD + 60, 1.5)]}
        assert page.series("Memory") == {"limit": [(OLD + 60, 400)], "rank 0": [(OLD + 60, 100)]}
    for source, title, zero in (unfitted, BY_STEP, 0), (page, BY_TIME, OLD):
        curve = source.series(title, "loss")["rank 0"]
        assert len(curve) <= 1000 and {(zero, 0), (zero + 1500, None), (zero + 2999, 2999)} <= set(curve)
    (curve,) = visit(world.reader, COMPARE, runs=world.uids["old"]).series(BY_TIME, "loss").values()
    assert len(curve) <= 300 and {(0, 0), (1500, None), (2999, 2999)} <= set(curve)


def test_annotations_show_markup_as_text(world):
    escaped = html.escape(ODD, quote=False)
    assert column(open_run(world, "old").rows("Restarts and failures"), "text") == [f"Odd: {escaped}"]
    assert column(open_run(world, "failed").rows("Checkpoints"), "text") == [f"step 2: /{escaped}"]


@covers(COMPARE, "Runs", "What differs")
def test_chosen_runs_are_overlaid_with_what_differs(world):
    page = visit(world.reader, COMPARE, sweep="scale")
    one, two = title_of(world, "scale-1"), title_of(world, "scale-2")
    assert [(row["Run"], row["Workers"]) for row in page.rows("Runs")] == [(two, 2), (one, 1)]
    cells = [tuple(row.values()) for row in page.rows("What differs")]
    assert cells == [(two, "spec.workers", "2"), (one, "spec.workers", "1")]
    (_, real) = page.rows("Speed-up against workers")
    seconds = [world.runs[name]["secondsToGoal"] for name in ("scale-1", "scale-2")]
    assert real["to the goal"] == pytest.approx(seconds[0] / seconds[1]) and real["samples a second"] > 0

    page = visit(
        world.reader, COMPARE, runs=[world.uids[name] for name in ("scale-2", "failed", "restarted")]
    )
    curves = page.series(BY_STEP, "train/loss")
    assert set(curves) == {two, title_of(world, "restarted")}
    assert curves[two] == stored(
        world, "scale-2", "step, value", "scalars", "name = 'train/loss' AND rank = 0"
    )
    cells = {
        row["Run"]: row["Value"] for row in page.rows("What differs") if row["Setting"] == f"param {ODD}"
    }
    assert cells == {two: None, title_of(world, "failed"): ODD, title_of(world, "restarted"): None}


@covers(COMPARE, "Speed-up against workers")
def test_speed_up_compares_like_with_like(database):
    def put(workers, seconds, phase="Succeeded", **spec):
        times = {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": f"2026-01-01T00:00:{seconds + 8:02}Z"}
        status = {"phase": phase, "secondsToGoal": seconds, "samples": 100 * workers, "trainSeconds": seconds}
        database.put_run(workers=workers, spec={"workers": workers, **spec}, status={**status, **times})

    for seed, seconds in enumerate([20, 24, 50]):
        put(2, seconds, seed=seed)
    put(8, 8)
    put(8, 1, phase="Failed")
    put(1, 1, optimizer="better")
    rows = visit(database.reader("speed"), COMPARE).rows("Speed-up against workers")
    assert [tuple(row.values()) for row in rows] == [(2, 1, 1, 1, 1), pytest.approx((8, 3, 12, 2, 4))]


def test_a_reader_of_another_namespace_gets_empty_panels_and_no_error(world):
    reader = world.database.reader("elsewhere", "elsewhere")
    for uid in DASHBOARDS:
        page = visit(reader, uid, run=world.uids["restarted"], runs=world.uids["restarted"])
        for title in page.parts:
            assert not any(value for row in page.rows(title) for value in row.values()), title

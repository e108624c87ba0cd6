"""`lockstep compare`, on runs whose results are given."""

import csv
import io
import json
import statistics
import unicodedata

import pytest

from integration.postgres import Database, psql, record, send
from support import Lockstep, manifest

GOAL = {"metric": "test/accuracy", "atLeast": 0.9}
ODD = "=1+1,\x1b[2J\u202e学習率"
# For each worker count and seed: seconds to the goal, or else how the run ended, and CPU-seconds.
GRID = {
    1: [(8, 9), (10, 11), (12, 13)],
    2: [(4, 12), (5, 14), (6, 16)],
    4: [(1, 2), ("Succeeded", 30), ("Failed", 0.5)],
}


def put_grid(database):
    for workers, results in GRID.items():
        for seed, (outcome, cpu) in enumerate(results):
            status = {"phase": "Succeeded", "metrics": {"test/accuracy": 0.9 + seed / 100, "loss": -workers}}
            if outcome == "Failed":
                status.update(phase="Failed", reason="Crashed", message=ODD)
            elif outcome != "Succeeded":
                status["secondsToGoal"] = outcome
            spec = {"workers": workers, "seed": seed, "goal": GOAL}
            labels = {"lockstep.dev/sweep": "grid", "seed": str(seed)}
            uid = database.put_run(
                f"w{workers}-s{seed}", workers=workers, spec=spec, labels=labels, status=status
            )
            send(database.grant(uid), [record("sample", cpu_seconds=cpu, memory_bytes=(seed + 1) << 20)])


@pytest.fixture(scope="module")
def runs(postgres):
    database = Database(postgres)
    database.tool("migrate")
    put_grid(database)
    yield database
    database.drop()


def compare(runs, *arguments, status=0, locale="C.UTF-8", columns=100):
    lockstep = Lockstep(
        runs.lockstep.home, LOCKSTEP_DATABASE_URL=runs.url, LC_ALL=locale, COLUMNS=str(columns)
    )
    result = lockstep("compare", *arguments, status=status)
    return result.stderr if status else result.stdout


def rows(runs, *arguments):
    return json.loads(compare(runs, "--json", *arguments))


def put_with_params(runs, name, metrics=None, **params):
    uid = runs.put_run(name, status={"phase": "Succeeded", "metrics": metrics or {"loss": 1}})
    send(runs.grant(uid), [record("param", name=key, value=value) for key, value in params.items()])
    return uid


def width(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


def test_seeds_share_a_row_that_counts_what_it_leaves_out(runs):
    two, one, four = rows(runs, "--sweep", "grid")
    assert [row["spec.workers"] for row in (two, one, four)] == [2, 1, 4] and "spec.seed" not in two
    assert (two["seconds_to_goal"], two["sd.seconds_to_goal"], two["cpu_seconds"]) == (5, 1, 14)
    assert two["sd.metrics.test/accuracy"] == pytest.approx(statistics.stdev([0.9, 0.91, 0.92]))
    assert [row["speed_up"] for row in (one, two, four)] == [1, 2, None]
    assert [four[key] for key in ("runs", "succeeded", "failed", "reached_goal")] == [3, 2, 1, 1]
    assert (four["n.seconds_to_goal"], four["cpu_seconds"], four["n.cpu_seconds"]) == (1, 16, 2)
    assert four["peak_memory_bytes"] == 3 << 20


def test_the_table_names_the_soonest_and_cheapest_that_always_reach_the_goal(runs):
    text = compare(runs, "--sweep", "grid")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[:2] == [
        "# workers GOAL TO GOAL SPEED-UP CPU MEMORY test/accuracy",
        "1 2 3/3 reached 5.00±1.00 s 2.00× 14.0±2.0 s 3 MiB 0.9100±0.0100",
    ]
    assert lines[3].startswith("3 4 1/3 reached, 1 failed *1.00 s - *16.0±19.8 s")
    assert "#3: w4-s2 failed (Crashed): =1+1,\\u001b[2J\\u202e学習率" in lines
    assert lines[-2:] == [
        "Soonest to the goal: #1 (workers=2), 5.00 s",
        "Cheapest to the goal: #2 (workers=1), 11.0 CPU-seconds",
    ]
    assert "No run reached the goal" in compare(runs, "w4-s1", "w4-s2", "--each")
    assert "5.00+-1.00 s" in compare(runs, "--sweep", "grid", locale="C")


def test_choosing_runs_metrics_and_order(runs):
    def names(*arguments):
        return [name for row in rows(runs, *arguments) for name in row["names"]]

    assert names("-l", "seed=0", "--sort", "-workers") == ["w4-s0", "w2-s0", "w1-s0"]
    assert names("-l", "seed=0", "--sort", "workers") == ["w1-s0", "w2-s0", "w4-s0"]
    assert names("-l", "seed=0", "--sort", "cpu") == ["w4-s0", "w1-s0", "w2-s0"]
    assert names("w1-s0", "w2-s0", "w1-s0", "--sort", "loss") == ["w2-s0", "w1-s0"]
    assert names("w2-s0", "w1-s0", "--sort", "-loss") == ["w1-s0", "w2-s0"]
    each = rows(runs, "--sweep", "grid", "--each", "--metric", "loss")
    assert [row["speed_up"] for row in each[:2]] == [8, 2] and len(each) == 9
    assert [key for key in each[0] if key.startswith("metrics.")] == ["metrics.loss"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "give either"),
        (["w1-s0", "--sweep", "grid"], "give either"),
        (["w1-s0", "w9"], '"w9"'),
        (["grid"], "--sweep grid"),
        (["--sweep", "it's"], "no run has those labels"),
        (["--label", "seed"], "KEY=VALUE"),
        (["--sweep", "grid", "--metric", "los"], '"los"'),
        (["--sweep", "grid", "--sort", "speed"], '"speed"'),
    ],
)
def test_bad_usage(runs, arguments, cause):
    assert cause in compare(runs, *arguments, status=2)


def test_a_param_named_seed_groups_runs_but_never_the_same_seed_twice(runs):
    values = [("1", 1), ("2", "NaN"), ("1", 3)]
    uids = [
        put_with_params(runs, "own", {"loss": loss}, seed=seed, out=f"/o/{loss}") for seed, loss in values
    ]
    assert len(rows(runs, *uids)) == 3
    grouped = rows(runs, *uids, "--ignore", "out")
    assert [(row["uids"], row["metrics.loss"]) for row in grouped] == [(uids[:2], "NaN"), (uids[2:], 3)]
    assert f"own ({uids[2][:8]})" in compare(runs, *uids, "--ignore", "out")


def test_defaults_that_follow_from_a_type_stay_out_of_the_table(runs):
    for kind, beta in ("adam", {"beta1": 0.5}), ("sgd", {}):
        given = manifest(kind, data={"train": {"path": "a"}}, model={"type": "mlp"})
        given["spec"]["optimizer"] = {"type": kind, **beta}
        checked = json.loads(runs.lockstep("validate", "-", "--json", input=json.dumps(given)).stdout)
        runs.put_run(kind, spec=checked["spec"])
    header, *_, note = compare(runs, "adam", "sgd", columns=200).splitlines()
    assert header.split()[:5] == ["#", "RUN", "beta1", "optimizer.type", "OUTCOME"]
    assert "optimizer.learningRate" in note and "optimizer.momentum" in note
    assert [row["spec.optimizer.learningRate"] for row in rows(runs, "adam", "sgd")] == [0.001, 0.05]


def test_switches_that_follow_from_a_strategy_are_shown_only_if_they_are_varied(runs):
    server = {"strategy": "parameter-server"}
    cases = {"asgd": {"strategy": "asgd"}, "server": server, "cached": {**server, "cache": {"enabled": True}}}
    for name, sync in cases.items():
        given = manifest(name, data={"train": {"path": "a"}}, model={"type": "mlp"}, sync=sync)
        checked = json.loads(runs.lockstep("validate", "-", "--json", input=json.dumps(given)).stdout)
        runs.put_run(name, spec=checked["spec"])
    for other, setting in ("asgd", "strategy"), ("cached", "enabled"):
        assert compare(runs, "server", other, columns=200).split()[:4] == ["#", "RUN", setting, "OUTCOME"]


def test_text_stays_text_and_fits(runs):
    many = {f"param{number}": "/data/" + "long/" * 20 for number in range(8)}
    put_with_params(runs, "odd", {ODD: 1}, a=ODD, b="-1", **{key: many[key] + "one" for key in many})
    put_with_params(runs, "plain", {ODD: 2}, a="x", b="-2", **{key: many[key] + "two" for key in many})
    text = compare(runs, "odd", "plain", columns=60)
    header, odd, plain = text.splitlines()[:3]
    assert width(odd[: odd.index("-1")]) == plain.index("-2") == header.index("b")
    assert "\x1b" not in text and "\u202e" not in text and max(map(width, text.splitlines())) <= 60
    assert text.count("…long/long/long/two") == 8
    odd, _ = csv.DictReader(io.StringIO(compare(runs, "odd", "plain", "--csv")))
    assert (odd["params.a"], odd["params.b"], odd[f"metrics.{ODD}"]) == ("'" + ODD, "-1", "1")


def test_a_reader_compares_and_too_many_runs_are_refused(runs):
    reader = Lockstep(runs.lockstep.home, LOCKSTEP_DATABASE_URL=runs.reader("local", "local"))
    assert json.loads(reader("compare", "--sweep", "grid", "--json").stdout) == rows(runs, "--sweep", "grid")
    psql(
        runs.url,
        """INSERT INTO lockstep_private.runs
               (uid, namespace, name, labels, spec, workers, created_at, phase, status)
           SELECT n, 'many', 'many', '{"many": ""}', '{}', 1, now(), 'Pending', '{}'
           FROM generate_series(1, 1001) n""",
    )
    assert "more than 1000 runs" in compare(runs, "-l", "many=", status=2)

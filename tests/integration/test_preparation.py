"""Columns to features, against numpy and SQLite, and real tables trained as they are."""

import csv
import gzip
import json
import random
import sqlite3

import h5py
import numpy as np
import pytest

import arrow_tools
from integration.local_runs import reasons_of
from support import manifest, public_data
from tables import layers_of

ALL_ROWS = ("--rows", 1000000)


def write(path, **columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values())])
    return path


def inspect(lockstep, path, *arguments, status=0, **data):
    changes = (f"--set=spec.data.{name}={json.dumps(value, default=str)}" for name, value in data.items())
    result = lockstep("data", "inspect", path, "--json", *arguments, *changes, status=status)
    return result.stderr if status else json.loads(result.stdout)


def features_of(report):
    return np.array([row["features"] for row in report["sample"]])


def decisions_of(report):
    return {column["name"]: column["decision"] for column in report["columns"]}


def plan_of(checkpoint):
    with h5py.File(checkpoint) as file:
        return json.loads(file.attrs["spec"])["plan"]


def standardised(values):
    values = np.where(np.isfinite(values), values, np.nan)
    return np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))


def cells(values):
    return ["" if np.isnan(value) else value for value in values]


def test_numbers_and_categories_are_what_numpy_makes_them(lockstep, tmp_path):
    rng, rows = np.random.default_rng(0), 3001
    numbers = rng.normal(size=(rows, 6)) * np.logspace(-3, 5, 6) + [0, 1e6, 0, -7, 0, 0]
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    numbers[5, 2], numbers[9, 2] = np.inf, -np.inf
    colour = rng.choice(["red", "grün", "a,b", ""], rows).astype(object)
    colour[:9], colour[9:12] = "rare", "rarer"
    flag, label = rng.random(rows) < 0.3, rng.choice(["no", "yes", "maybe"], rows)
    named = {f"n{i}": cells(column) for i, column in enumerate(numbers.T)}
    path = write(tmp_path / "a.csv", **named, colour=colour, flag=flag, label=label)
    report = inspect(lockstep, path, *ALL_ROWS)
    hot = [
        colour == "a,b",
        colour == "grün",
        colour == "red",
        np.isin(colour, ["rare", "rarer"]),
        colour == "",
    ]
    expected = np.column_stack([standardised(numbers), *hot, flag])
    np.testing.assert_allclose(features_of(report), expected, atol=2e-6)
    assert [["maybe", "no", "yes"][row["target"]] for row in report["sample"]] == list(label)
    assert f"{np.sum(~np.isfinite(numbers[:, 2]))} gaps filled" in decisions_of(report)["n2"]


def test_transforms(lockstep, tmp_path):
    x = np.array([-30, 0, 2, np.nan, 500, 2])
    columns = {name: cells(x) for name in "abcdef"}
    path = write(tmp_path / "a.csv", **columns, zip=["01", "01", "7", "7", "7", "9"], y=[0, 1] * 3)
    transforms = [
        {"columns": ["a"], "type": "log"},
        {"columns": ["b"], "type": "none", "fill": -1},
        {"columns": [2], "fill": 0},
        {"columns": ["d"], "type": "drop"},
        {"columns": ["zip"], "type": "onehot", "maxCategories": 1},
        {"columns": ["e"], "type": "onehot", "minCount": 2},
        {"type": "none"},
    ]
    expected = [
        standardised(np.sign(x) * np.log1p(np.abs(x))),
        np.nan_to_num(x, nan=-1),
        (np.nan_to_num(x) - np.nanmean(x)) / np.nanstd(x),
        *(x == 2, np.isin(x, [-30, 0, 500]), np.isnan(x)),
        np.nan_to_num(x, nan=np.nanmean(x)),
        *([0, 0, 1, 1, 1, 0], [1, 1, 0, 0, 0, 1]),
    ]
    report = inspect(lockstep, path, *ALL_ROWS, transforms=transforms)
    np.testing.assert_allclose(features_of(report).T, expected, rtol=1e-6)


def test_columns_that_teach_nothing_are_left_out_with_a_reason(lockstep, tmp_path):
    rows = range(100)
    columns = {
        "": rows,
        "userId": rows,
        "paid": rows,
        "token": [f"k{i}" for i in rows],
        "essay": ["word " * 60] * 99 + ["short"],
        "same": [0.1] * 100,
        "empty": [""] * 100,
        "y": [0, 1] * 49 + ["", "NA"],
    }
    report = inspect(lockstep, write(tmp_path / "a.csv", **columns))
    reasons = ["row numbers", "of an id", "standardised", "like an id", "long text", "constant", "no values"]
    for decision, reason in zip(decisions_of(report).values(), reasons):
        assert reason in decision
    assert (report["rows"], report["features"], report["splits"]["train"]["unlabelled"]) == (100, 1, 2)
    listed = inspect(lockstep, tmp_path / "a.csv", *ALL_ROWS, features=["userId", "same"])
    assert features_of(listed).tolist() == [[i, 0] for i in range(98)]


def test_held_out_rows_do_not_move_the_statistics(lockstep, tmp_path):
    ids, x = np.arange(4000), np.random.default_rng(1).normal(size=4000)
    kind = np.array(["a", "b"] * 2000)
    data = {"testFraction": 0.2, "validationFraction": 0.1, "features": ["id", "x", "kind"]}
    first = inspect(lockstep, write(tmp_path / "a.csv", id=ids, x=x, kind=kind, y=ids % 3), *ALL_ROWS, **data)
    shares = [first["splits"][split]["rows"] / 4000 for split in ("train", "validation", "test")]
    assert shares == pytest.approx([0.7, 0.1, 0.2], abs=0.025) and sum(shares) == pytest.approx(1)
    trained = np.isin(ids, features_of(first)[:, 0])
    np.testing.assert_allclose(features_of(first)[:, 1], standardised(x[trained]), atol=1e-6)

    x[~trained], kind[~trained] = 1e6, "c"
    (tmp_path / "parts").mkdir()
    for part in np.array_split(ids, 3):
        write(tmp_path / f"parts/{part[0]:04}.csv", id=part, x=x[part], kind=kind[part], y=part % 3)
    second = inspect(lockstep, tmp_path / "parts", *ALL_ROWS, **data)
    np.testing.assert_allclose(features_of(second), features_of(first), atol=1e-6)
    reseeded = inspect(lockstep, tmp_path / "a.csv", *ALL_ROWS, "--set=spec.seed=1", **data)
    assert set(features_of(reseeded)[:, 0]) != set(ids[trained])


def random_condition(draw, depth=3):
    if depth and draw.random() < 0.7:
        left, right = (random_condition(draw, depth - 1) for _ in range(2))
        return draw.choice(
            [f"{left} and {right}", f"{left} OR {right}", f"not ({left})", f"({left}) and ({right})"]
        )
    sign, no = draw.choice(["<", "<=", "=", "!=", "<>", ">", ">="]), draw.choice(["", "not "])
    number, word = draw.randrange(-1, 12), draw.choice(["'a'", "'b''c'", "'d'", "''"])
    name = draw.choice(["n", '"a half"', "year"])
    return draw.choice(
        [
            f"{name} {sign} {number}",
            f"{number}.5 {sign} {name}",
            f"{name} {sign} n",
            f"{draw.choice([name, 'word', 'land'])} is {no}null",
            f"{name} {no}in ({number}, 3)",
            f"{name} {no}between 2 and {number}",
            f"{draw.choice(['word', 'land'])} {sign} {word}",
            f"day {sign} '2024-01-{number + 2:02}'",
            f"{no}flag",
        ]
    )


PARTITIONED = """
import datetime, json, sys
import pyarrow as pa, pyarrow.parquet as pq
rows = json.load(open(sys.argv[1]))
for row in rows:
    row["day"] = datetime.date.fromisoformat(row["day"])
table = pa.Table.from_pylist(rows)
pq.write_to_dataset(table, sys.argv[2], partition_cols=["year", "land"], row_group_size=4, use_threads=False)
"""


@pytest.fixture(scope="module")
def partitioned(tmp_path_factory):
    """Rows with gaps everywhere, in two levels of Hive partitions and small row groups, and in SQLite."""
    draw, folder = random.Random(3), tmp_path_factory.mktemp("filter")
    choices = {
        "n": [None, *range(10)],
        "a half": [None, 0.5, 2.0, 7.5],
        "word": [None, "a", "b'c", "e"],
        "flag": [None, True, False],
        "year": [None, 2, 10],
        "land": [None, "a", "d"],
    }
    rows = [
        {"id": i, "y": i % 2, "day": f"2024-01-{1 + i // 20:02}"}
        | {name: draw.choice(values) for name, values in choices.items()}
        for i in range(200)
    ]
    (folder / "rows.json").write_text(json.dumps(rows))
    arrow_tools.run(PARTITIONED, folder / "rows.json", folder / "set")
    database = sqlite3.connect(":memory:")
    database.execute("create table rows ({})".format(", ".join(f'"{name}"' for name in rows[0])))
    database.executemany(f"insert into rows values (?{', ?' * 8})", [list(row.values()) for row in rows])
    return folder / "set", database


def test_filters_keep_the_rows_that_sqlite_keeps(lockstep, partitioned):
    folder, database = partitioned
    draw = random.Random(4)
    for condition in ["year = 10", "land != 'a'", *(random_condition(draw) for _ in range(50))]:
        expected = [id for (id,) in database.execute(f"select id from rows where {condition} order by id")]
        data = {"filter": condition, "features": ["id"], "label": "y"}
        found = inspect(lockstep, folder, *ALL_ROWS, status=0 if expected else 2, **data)
        assert (
            sorted(features_of(found)[:, 0]) == expected if expected else "pass data.filter" in found
        ), condition


def test_a_filter_does_not_read_the_partitions_that_it_rules_out(lockstep, tmp_path):
    for year, last in [(2023, "1,0\n"), (2024, '1,"never closed\n')]:
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}/a.csv").write_text("x,y\n" + "2,1\n0,1\n" * 100000 + last)
    assert inspect(lockstep, tmp_path, filter="x > 0 and year < 2024")["splits"]["train"]["rows"] == 100001
    assert "year=2024" in inspect(lockstep, tmp_path, filter="x > 0", status=2)


@pytest.mark.parametrize(
    "data, words",
    [
        ({"filter": "x > and"}, "data.filter: character 5: expected a column or a value"),
        ({"filter": "x = null"}, "write `is null`"),
        ({"filter": "(" * 33 + "x = 1"}, "nest 32 deep"),
        ({"filter": 'kind = "a"'}, "text takes single quotes"),
        ({"filter": "z = 1"}, 'no column is named "z"; the columns are x, kind, y'),
        ({"label": "x", "test": {"path": "missing"}}, "missing"),
        ({"features": ["y"]}, "is the label"),
        ({"transforms": [{"columns": ["x", 0], "type": "log"}]}, '"x" has a transform already'),
        (
            {"transforms": [{"columns": ["kind"], "type": "log"}]},
            'line 2: column "kind": "a" is not a number',
        ),
        ({"testFraction": 0.5, "validationFraction": 0.5}, "leave no rows"),
        ({"testFraction": 1e-9}, "falls to the test split"),
    ],
)
def test_mistakes_are_named(lockstep, tmp_path, data, words):
    path = write(tmp_path / "a.csv", x=[1, 2, 3], kind="aba", y=[0, 1, 0])
    assert words in inspect(lockstep, path, status=2, **data)


def test_yaml_s_boolean_y_gets_a_hint(lockstep):
    text = json.dumps(manifest("a", data={"train": {"path": "a"}, "label": "LABEL"}, model={"type": "svm"}))
    assert "in quotes" in lockstep("validate", "-", input=text.replace('"LABEL"', "y"), status=2).stderr


@pytest.mark.parametrize(
    "labels, mapping, classes, targets",
    [
        (["10", "9", "-1.0"], {}, ["-1", "9", "10"], [2, 1, 0]),
        (["TRUE", "false", "true"], {}, ["false", "true"], [1, 0, 1]),
        (["cat", "Cat", "dog"], {"Cat": "cat"}, ["cat", "dog"], [0, 0, 1]),
        (["1.0", "2", "10"], {"1": 10}, ["2", "10"], [1, 0, 1]),
    ],
)
def test_labels_keep_their_names(lockstep, tmp_path, labels, mapping, classes, targets):
    report = inspect(lockstep, write(tmp_path / "a.csv", x=[1, 2, 3], y=labels), *ALL_ROWS, labelMap=mapping)
    assert [each["class"] for each in report["classes"]] == classes
    assert [row["target"] for row in report["sample"]] == targets


def test_two_spellings_of_one_value_are_pointed_out(lockstep, tmp_path):
    path = write(
        tmp_path / "a.csv", city=["New York", "new york", "Oslo"], kind="aab", y=["yes", "yes.", "no"]
    )
    decisions = decisions_of(inspect(lockstep, path))
    assert '"New York" and "new york"' in decisions["city"] and "differ" not in decisions["kind"]
    assert '"yes" and "yes."' in decisions["y"] and "labelMap" in decisions["y"]


def test_lists_and_times(lockstep, tmp_path):
    lists = np.array([[1, 20], [np.nan, 40], [np.nan, np.nan], [5, 90]])
    times = np.array(["2024-01-01T00:00:00", "2024-01-01T00:00:30", "2024-02-01", "1969-12-31"], "M8[s]")
    stored = [[1, 20], [None, 40], None, [5, 90]]
    lines = [json.dumps({"v": v, "t": str(t), "y": i % 2}) for i, (v, t) in enumerate(zip(stored, times))]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    report = inspect(lockstep, tmp_path / "a.jsonl", *ALL_ROWS)
    expected = standardised(np.column_stack([lists, times.astype(float)]))
    np.testing.assert_allclose(features_of(report), expected, atol=1e-6)
    data = {"features": ["t"], "test": {"path": write(tmp_path / "b.csv", t=["", ""], y=[0, 1])}}
    assert inspect(lockstep, tmp_path / "a.jsonl", **data)["splits"]["test"]["rows"] == 2
    (tmp_path / "a.jsonl").write_text("\n".join([*lines, lines[0].replace("20]", "2, 3]")]))
    message = inspect(lockstep, tmp_path / "a.jsonl", "--label", "y", status=2)
    assert 'line 5: column "v": has 3 values, but the first training row has 2' in message


@pytest.mark.parametrize("width, axis", [(300, 0), (4097, None)])
def test_long_lists_are_standardised_by_element_or_as_a_whole(lockstep, tmp_path, width, axis):
    lists = np.random.default_rng(7).integers(0, 50, size=(9, width)) + np.arange(width)
    lines = (json.dumps({"v": row, "y": i % 2}) for i, row in enumerate(lists.tolist()))
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    found = features_of(inspect(lockstep, tmp_path / "a.jsonl", *ALL_ROWS))
    np.testing.assert_allclose(found, (lists - lists.mean(axis)) / lists.std(axis), atol=1e-6)


WRITE_FLOATS = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
x = np.load(sys.argv[1])
pq.write_table(pa.table({"a": x[:, 0], "v": list(x[:, 1:]), "y": np.arange(len(x)) % 2}), sys.argv[2])
"""


def test_stored_floats_are_standardised_with_and_without_gaps_among_them(lockstep, tmp_path):
    x = np.random.default_rng(0).normal(np.arange(300) * 100, np.arange(300) + 1, (700, 300)).astype("f")
    x[0, 2], x[300, 0], x[301, 299] = np.nan, np.nan, np.inf
    np.save(tmp_path / "x.npy", x)
    arrow_tools.run(WRITE_FLOATS, tmp_path / "x.npy", tmp_path / "x.parquet")
    features = features_of(inspect(lockstep, tmp_path / "x.parquet", *ALL_ROWS))
    np.testing.assert_allclose(features, standardised(x.astype(float)), atol=1e-5)


def test_inspect_describes_data_that_cannot_train(lockstep, tmp_path):
    text = lockstep("data", "inspect", write(tmp_path / "a.csv", only=[1, 2, 4])).stdout
    assert "3 rows of 1 column" in text and "no column beside the label" in text


def write_parts(folder, rng):
    folder.mkdir()
    for part, rows in enumerate([700, 3, 1500, 40, 900]):
        x, kind = rng.normal(part, size=rows), rng.choice([f"k{part}", "all", "most"], rows)
        write(
            folder / f"{part}.csv",
            x=x,
            kind=kind,
            y=np.where(x + rng.normal(size=rows) > 2, "hi", f"lo{part % 2}"),
        )
    return {"train": {"path": folder}, "testFraction": 0.2, "validationFraction": 0.1}


@pytest.mark.parametrize(
    "transforms", [[], [{"type": "none", "fill": 0}, {"type": "drop"}]], ids=["plan", "kept"]
)
def test_any_count_of_workers_prepares_the_same_rows(lockstep, tmp_path, transforms):
    data = {**write_parts(tmp_path / "parts", np.random.default_rng(2)), "transforms": transforms}
    document = manifest("parts", data=data, model={"type": "logistic", "l2": 0.01}, training={"epochs": 8})
    (tmp_path / "run.json").write_text(json.dumps(document, default=str))
    seen = inspect(lockstep, tmp_path / "run.json", *ALL_ROWS)
    # With the transport `file` each rank is a node, and loads the parts that others surveyed.
    for changes in (["workers=2", "training.threads=2"], ["workers=3", "sync.transport=file"]):
        result = lockstep.run(document, *(f"--set=spec.{change}" for change in changes))
        assert plan_of(result["checkpoint"]) == seen["plan"]
        ((weights, bias),) = layers_of(result["checkpoint"])
        scores = features_of(seen) @ weights + bias
        right = scores[np.arange(len(scores)), [row["target"] for row in seen["sample"]]]
        loss = np.mean(np.log(np.exp(scores).sum(axis=1)) - right)
        assert result["metrics"]["train/loss"] == pytest.approx(loss, rel=1e-4)
        assert result["metrics"]["test/loss"] == pytest.approx(loss, rel=0.15)


def test_a_stored_plan_is_followed(lockstep, tmp_path):
    rng = np.random.default_rng(6)
    x, kind = rng.normal(size=300), rng.choice(["a", "b"], 300)
    y = 3 * x + (kind == "a")
    write(tmp_path / "a.csv", id=range(300), x=x, kind=kind, y=y)
    spec = {"model": {"type": "linear"}, "data": {"train": {"path": tmp_path / "a.csv"}, "filter": "x < 1"}}
    first = lockstep.run(manifest("first", **spec))
    write(tmp_path / "b.csv", y=np.where(x < 0, y - 15, 99), kind=kind, x=np.where(x < 0, x - 5, 1))
    (tmp_path / "b.gz").write_bytes(gzip.compress((tmp_path / "b.csv").read_bytes()))

    def rmse(*options):
        scored = lockstep("evaluate", first["checkpoint"], "--data", tmp_path / "b.gz", "--json", *options)
        return json.loads(scored.stdout)["test/rmse"]

    assert rmse() < 0.01 and rmse("--set", "spec.data.filter='true'") > 10
    spec["data"]["train"]["path"] = tmp_path / "b.csv"
    heir = lockstep.run(manifest("heir", checkpoint={"from": first["uid"]}, **spec))
    assert plan_of(heir["checkpoint"]) == plan_of(first["checkpoint"])


def test_new_transforms_on_a_stored_plan_are_said_to_be_ignored(lockstep, tmp_path):
    write(tmp_path / "a.csv", x=range(50), y=range(50))

    def reasons(name, transform, **spec):
        data = {"train": {"path": tmp_path / "a.csv"}, "transforms": [{"type": transform}]}
        run = lockstep.run(manifest(name, model={"type": "linear"}, data=data, **spec))
        return reasons_of(lockstep, run["uid"])

    assert "TransformsIgnored" not in reasons("logged", "log")
    assert "TransformsIgnored" not in reasons("same", "log", checkpoint={"from": "logged"})
    assert "TransformsIgnored" in reasons("other", "none", checkpoint={"from": "logged"})


def test_adult_trains_as_it_is_once_its_labels_are_mapped(lockstep):
    folder = public_data("adult")
    data = {"train": {"path": folder / "adult.data"}, "test": {"path": folder / "adult.test"}}
    document = manifest("adult", workers=2, data=data, model={"type": "logistic"})
    message = lockstep.run(document, status=2)["message"]
    assert "adult.test: line " in message
    data["labelMap"] = json.loads(message.split("data.labelMap: ")[1])
    assert data["labelMap"] == {"<=50K.": "<=50K", ">50K.": ">50K"}
    assert lockstep.run(document)["metrics"]["test/accuracy"] >= 0.85


def test_penguins_train_as_they_are_and_the_run_says_how(lockstep):
    data = {
        "train": {"path": public_data("penguins/penguins_raw.csv")},
        "label": "Species",
        "testFraction": 0.25,
    }
    result = lockstep.run(manifest("penguins", data=data, model={"type": "logistic"}))
    assert result["metrics"]["test/accuracy"] > 0.95
    assert plan_of(result["checkpoint"])["label"]["classes"][2] == "Gentoo penguin (Pygoscelis papua)"
    for command in ("show", "logs"):
        lines = lockstep(command, result["uid"]).stdout.splitlines()
        assert any("Individual ID" in line and "left out" in line for line in lines)


def test_wine_reaches_the_least_squares_fit(lockstep):
    path = public_data("wine-quality/winequality-red.csv")
    result = lockstep.run(manifest("wine", data={"train": {"path": path}}, model={"type": "linear"}))
    table = np.loadtxt(path, delimiter=";", skiprows=1)
    x = np.column_stack([standardised(table[:, :-1]), np.ones(len(table))])
    ((weights, bias),) = layers_of(result["checkpoint"])
    assert [*weights[:, 0], *bias] == pytest.approx(np.linalg.lstsq(x, table[:, -1], rcond=None)[0], abs=2e-3)

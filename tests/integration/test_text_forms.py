"""Tables as people save them give the same rows through `lockstep data cat`, or name the cause."""

import csv
import datetime
import gzip
import io
import json
import re

import pytest

from support import manifest, public_data

OWN = [["id", "city", "day", "size", "note", "member"]] + [
    [
        f"{row:04}",
        ["Zürich", "São Paulo", "None"][row % 3],
        str(datetime.date(2024, 1, 1) + datetime.timedelta(row)),
        "NA" if row % 7 == 3 else str(row * 1.25 - 3),
        ['a 5" nail', "one; two, three", "first\nsecond", "€ 5", ""][row % 5],
        ["true", "false"][row % 2],
    ]
    for row in range(40)
]
# Each file's separator, whether it has a header, and how it spells a gap.
SAMPLES = {
    "own": (",", True, "NA"),
    "penguins/penguins_raw.csv": (",", True, "NA"),
    "adult/adult.data": (",", False, "?"),
    "adult/adult.test": (",", False, "?"),
    "wine-quality/winequality-red.csv": (";", True, ""),
}
NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d")


def write(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def respell(rows, pattern, spell):
    return [[spell(cell) if pattern.fullmatch(cell) else cell for cell in row] for row in rows]


def dates(rows, form):
    return write(respell(rows, DATE, lambda cell: datetime.date.fromisoformat(cell).strftime(form)))


def padded(rows, *first):
    return [list(first) + [""] * (len(rows[0]) - len(first))]


SAME = {
    "clean": write,
    "crlf": lambda rows: write(rows).replace("\n", "\r\n"),
    "cr": lambda rows: write(rows).replace("\n", "\r"),
    "mixed ends": lambda rows: write(rows[:9], lineterminator="\r\n") + write(rows[9:]).rstrip("\n"),
    "bom": lambda rows: write(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: write(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda rows: write(rows).encode("utf-16-be"),
    "windows-1252": lambda rows: write(rows).encode("cp1252"),
    "gzip": lambda rows: gzip.compress(write(rows).encode(), 1),
    "bars": lambda rows: write(rows, delimiter="|"),
    "all quoted": lambda rows: write(rows, quoting=csv.QUOTE_ALL),
    "blanks": lambda rows: write([[f" {cell} " for cell in row] for row in rows]),
    "sep line": lambda rows: "sep=;\n" + write(rows, delimiter=";"),
    "decimal commas": lambda rows: write(
        respell(rows, NUMBER, lambda cell: cell.replace(".", ",")), delimiter=";"
    ),
    "exponents": lambda rows: write(respell(rows, NUMBER, lambda cell: f"{float(cell):.18e}")),
    "day first": lambda rows: dates(rows, "%d/%m/%Y"),
    "month first": lambda rows: dates(rows, "%m/%d/%Y"),
    "month names": lambda rows: dates(rows, "%d %b %Y"),
    "title": lambda rows: write(padded(rows, "Yearly report") + padded(rows) + rows),
    "remark": lambda rows: "|1x3 Cross validator\n" + write(rows),
    "comments": lambda rows: "# Exported: 2024-09-08\n# Source: us\n" + write(rows),
    "empty rows": lambda rows: write(rows[:5] + padded(rows) + [[]] + rows[5:] + padded(rows) * 3),
    "trailing separator": lambda rows: write([row + [""] for row in rows]),
}
REFUSED = {
    "short row": (lambda rows: write(rows + [rows[-1][:-1]]), "line {last}: has {less} cells"),
    "long row": (lambda rows: write(rows + [rows[-1] + ["x"]]), "line {last}: has {more} cells"),
    "open quote": (lambda rows: write(rows) + '"x', "line {last}: column 0.*a quote is never closed"),
    "error cell": (
        lambda rows: write(rows + respell(rows[-1:], NUMBER, lambda cell: "#DIV/0!")),
        'line {last}: column .*"#DIV/0!" is not a number.*data.csv.missing',
    ),
}


def value(cell, gap):
    if cell in ("", gap):
        return None
    return float(cell) if NUMBER.fullmatch(cell) else {"true": True, "false": False}.get(cell, cell)


@pytest.fixture(params=SAMPLES)
def sample(request):
    """The cells as Python reads them, and the rows that they stand for."""
    separator, header, gap = SAMPLES[request.param]
    cells = OWN
    if request.param != "own":
        with public_data(request.param).open(newline="") as file:
            cells = [
                row for row in csv.reader(file, delimiter=separator, skipinitialspace=True) if len(row) > 1
            ]
    names = cells[0] if header else [str(index) for index in range(len(cells[0]))]
    rows = [{name: value(cell, gap) for name, cell in zip(names, row)} for row in cells[header:]]
    return request.param, cells[: 400 + header], rows


def cat(lockstep, path, content=None, status=0):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    result = lockstep("data", "cat", path, status=status)
    return result.stderr if status else [json.loads(line) for line in result.stdout.splitlines()]


def test_csv_forms_give_the_same_rows_or_the_cause(lockstep, tmp_path, sample):
    name, cells, rows = sample
    if name != "own":
        assert cat(lockstep, public_data(name)) == rows
    for form, save in SAME.items():
        assert cat(lockstep, tmp_path / "table", save(cells)) == rows[:400], form
    if SAMPLES[name][1]:
        assert cat(lockstep, tmp_path / "table", write(cells) * 2) == rows[:400] * 2
    numbers = {"last": write(cells).count("\n") + 1, "less": len(cells[0]) - 1, "more": len(cells[0]) + 1}
    for save, cause in REFUSED.values():
        assert re.search(cause.format(**numbers), cat(lockstep, tmp_path / "table", save(cells), status=2))


def test_json_lines_forms_give_the_same_rows(lockstep, tmp_path):
    rows = [
        {
            **{name: value(cell, "NA") for name, cell in zip(OWN[0], row)},
            "key": 2**63 - 1 - index,
            "v": [index, 0.5],
        }
        for index, row in enumerate(OWN[1:])
    ]

    def lines(rows, end="\n", **style):
        return end.join(json.dumps(row, **style) for row in rows)

    forms = {
        "escaped": lines(rows),
        "compact": lines(rows, "\r\n\r\n", separators=(",", ":"), ensure_ascii=False).encode("utf-8-sig"),
        "utf-16": lines(rows, ensure_ascii=False).encode("utf-16"),
        "gzip": gzip.compress(lines(rows).encode()),
        "any order": lines(rows[:9]) + "\n" + lines(rows[9:], sort_keys=True),
        "no nulls": lines({key: cell for key, cell in row.items() if cell is not None} for row in rows),
    }
    for form, content in forms.items():
        assert cat(lockstep, tmp_path / "table", content) == rows, form
    assert "line 1: starts a JSON array" in cat(lockstep, tmp_path / "table", json.dumps(rows), status=2)


def test_new_rows_spell_gaps_as_the_training_rows_did(lockstep, tmp_path):
    """Only the training file shows, among its numbers, that NA is a gap."""
    rows = [["NA" if row == 1 else row % 5, ["NA", "a", "b"][row % 3], row % 3 == 0] for row in range(300)]
    (tmp_path / "train.csv").write_text(write([["size", "kind", "label"]] + rows))
    (tmp_path / "test.csv").write_text("size,kind,label\n1,NA,true\n1,a,false\n")
    (tmp_path / "new.csv").write_text("size,kind\n1,NA\n1,\n1,a\n")
    data = {split: {"path": str(tmp_path / f"{split}.csv")} for split in ("train", "test")}
    run = manifest("gap-words", data=data, workers=1, model={"type": "logistic"}, training={"epochs": 5})
    assert lockstep.run(run)["metrics"]["test/loss"] < 0.01
    output = lockstep("predict", "gap-words", "--data", tmp_path / "new.csv", "--probabilities").stdout
    word, gap, other = output.splitlines()[-3:]
    assert word == gap != other


def test_whole_numbers_are_printed_whole(lockstep, tmp_path):
    (tmp_path / "table.csv").write_text("age,size\n39,1.5\n-7,2\n0,1e300\n")
    lines = lockstep("data", "cat", tmp_path / "table.csv").stdout.splitlines()
    assert lines == ['{"age":39,"size":1.5}', '{"age":-7,"size":2}', '{"age":0,"size":1e+300}']


def test_categories_that_training_never_saw_are_counted(lockstep, tmp_path):
    def save(name, cities, kind):
        rows = [[cities[row % 2], f"k{row}" if row < 5 else kind[row % 2], row % 2] for row in range(300)]
        (tmp_path / name).write_text(write([["city", "kind", "label"]] + rows), encoding="utf-8")
        return tmp_path / name

    data = {"train": {"path": str(save("train.csv", ["Zürich", "Bern"], "ab"))}}
    lockstep.run(manifest("unseen", data=data, workers=1, model={"type": "logistic"}, training={"epochs": 1}))
    same = lockstep("evaluate", "unseen", "--data", save("mac.csv", ["Zu\u0308rich", "Bern"], "ab"))
    assert "seen" not in same.stderr
    other = lockstep("evaluate", "unseen", "--data", save("upper.csv", ["Zürich", "BERN"], "AB"))
    assert 'column "city": 150 of 300 values were never seen in training' in other.stderr
    assert 'column "kind": 300 of 300 values were rare or never seen in training' in other.stderr
    predicted = lockstep("predict", "unseen", "--data", tmp_path / "upper.csv")
    assert 'column "city": 150 of 300 values were never seen in training' in predicted.stderr

"""Tensors and images in Parquet's binary cells, against NumPy and Pillow."""

import json
from pathlib import Path

import numpy as np
import pytest

import arrow_tools
from support import public_data

WRITER = Path(__file__).with_name("tensor_cells.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    arrow_tools.run(WRITER, folder)
    return folder


def rows_of(lockstep, path):
    return [json.loads(line) for line in lockstep("data", "cat", path).stdout.splitlines()]


@pytest.mark.parametrize("name", ["varied.parquet", "split"])
def test_cells_read_as_numpy_and_pillow_read_them(lockstep, folder, name):
    expected = json.loads((folder / "varied.json").read_text())
    for found, wanted in zip(rows_of(lockstep, folder / name), expected, strict=True):
        assert [column for column in wanted if found[column] != wanted[column]] == [], wanted["id"]


def test_other_binary_columns_stay_binary(lockstep, folder):
    assert rows_of(lockstep, folder / "blobs.parquet")[0] == {"blob": "YWJj"}


def test_a_bad_cell_is_named_with_its_row_and_spoils_no_other_column(lockstep, folder):
    paths = sorted((folder / "bad").iterdir())
    assert len(paths) == 11
    for path in paths:
        place, _, cause = lockstep("data", "cat", path, status=2).stderr.partition('column "cell": ')
        assert path.name in cause and f"{path}: " in place and "row group 2, row 2" in place
        assert len(lockstep("data", "cat", path, "--columns", "id").stdout.splitlines()) == 4


def test_a_set_that_petastorm_wrote(lockstep, tmp_path):
    source = public_data("petastorm/0.7.6")
    arrow_tools.run(WRITER, tmp_path, source)
    expected = json.loads((tmp_path / "petastorm.json").read_text())
    assert len(expected) == 100 and np.shape(expected[0]["image_png"]) == (32, 16, 3)
    for found, wanted in zip(rows_of(lockstep, source), expected, strict=True):
        for row in (
            found,
            wanted,
        ):  # We print the shortest digits of a 32-bit float, and Python those of a double.
            row.update({name: np.float32(row[name]).tolist() for name in ["matrix", "id_float"]})
        assert found == wanted

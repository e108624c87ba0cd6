"""Files written by numpy, h5py and gzip, read through `lockstep run`."""

import gzip
import json
import struct

import h5py
import numpy as np
import pytest

from support import manifest, public_data
from tables import AS_STORED

RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(200, 6)).astype("f4")
Y = (X @ RANDOM.normal(size=6) + RANDOM.normal(size=200) > 0).astype("u1")
TABLE = np.column_stack([X, Y])


def train(lockstep, data, status=0):
    spec = {"workers": 1, "model": {"type": "logistic"}, "training": {"epochs": 2, "batchSize": 50}}
    data = {**data, "test": data["train"], **AS_STORED}
    return lockstep.run(manifest("data", data=data, **spec), status=status)


def refusal(lockstep, folder, path, **fields):
    """What the user reads when the run fails on its input."""
    file = folder / "run.json"
    data = {"train": {"path": path}, **fields}
    file.write_text(json.dumps(manifest("bad-data", data=data, model={"type": "logistic"})))
    return lockstep("run", file, status=2).stderr


def plain_csv(path):
    np.savetxt(path, TABLE, delimiter=",")


def spreadsheet(path):
    rows = [";".join(f"{value:.9g}".replace(".", ",") for value in row) for row in TABLE]
    path.write_text("\r\n".join(["Export", "", "a;b;c;d;e;f;Class", *rows]), encoding="utf-16")


def gzipped_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for index, rows in enumerate(np.array_split(TABLE, 3)):
        np.savetxt(path / f"part-{index}.csv.gz", rows, delimiter="\t")


def libsvm(path):
    rows = (" ".join(f"{i}:{value:.9g}" for i, value in enumerate(row)) for row in X)
    path.write_text("".join(f"{label} {row}\n" for label, row in zip(Y, rows)))


def idx(path):
    path.write_bytes(struct.pack(">4B2I", 0, 0, 0x0E, 2, *X.shape) + X.astype(">f8").tobytes())
    labels = path.with_name("labels")
    labels.write_bytes(gzip.compress(struct.pack(">4BI", 0, 0, 8, 1, len(Y)) + Y.tobytes()))
    return {"labels": labels}


def hdf5(path):
    with h5py.File(path, "w", libver="latest", userblock_size=512) as file:
        cubes = X.reshape(-1, 2, 3).astype(">f8")
        file.create_dataset("train/cubes", data=cubes, chunks=(7, 1, 2), compression="gzip")
        file["train/sick"] = Y.astype(bool)
        file["names"] = ["no", "yes"]


@pytest.fixture(scope="module")
def reference(lockstep, tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "rows.csv"
    plain_csv(path)
    metrics = train(lockstep, {"train": {"path": path}})["metrics"]
    assert metrics["test/loss"] < np.log(2)
    return metrics["test/loss"]


@pytest.mark.parametrize("write", [spreadsheet, gzipped_parts, libsvm, idx, hdf5])
def test_every_form_trains_the_same_model(lockstep, tmp_path, reference, write):
    source = {"path": tmp_path / "rows", **(write(tmp_path / "rows") or {})}
    result = train(lockstep, {"train": source})
    assert result["samples"] == 2 * len(X)
    assert result["metrics"]["test/loss"] == pytest.approx(reference, rel=1e-5)


def test_a_bad_cell_is_named_with_its_file_and_line(lockstep, tmp_path):
    (tmp_path / "rows.csv").write_text("age,label\n30,0\nold,1\n")
    message = refusal(
        lockstep, tmp_path, "rows.csv", transforms=[{"columns": ["age"], "type": "standardize"}]
    )
    assert 'rows.csv: line 3: column "age": "old" is not a number' in message


def test_hdf5_plugins_are_refused_in_one_line(lockstep, tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("x", data=X, compression="lzf")
        file["y"] = Y
    message = refusal(lockstep, tmp_path, "rows.h5")
    assert 'rows.h5: dataset "x": needs the filter plugin' in message
    assert "HDF5-DIAG" not in message


def test_an_hdf5_file_that_a_writer_holds_is_read_without_locks(lockstep, tmp_path, reference):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["x"], file["y"] = X, Y
        file.flush()
        result = train(lockstep, {"train": {"path": tmp_path / "rows.h5"}})
    assert result["metrics"]["test/loss"] == reference


@pytest.mark.parametrize("name, rows", [("heart_scale/heart_scale", 270), ("cruise-samples/sample_mlr", 540)])
def test_published_libsvm_files(lockstep, name, rows):
    assert train(lockstep, {"train": {"path": public_data(name)}})["samples"] == 2 * rows

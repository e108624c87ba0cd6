"""NumPy's files as tables."""

import gzip
import json
import os
import pickle

import numpy as np
import pytest

TYPES = ["?", "i1", "u1", "S5", "g"] + [
    order + kind for order in "<>" for kind in "i2 i4 i8 u2 u4 u8 f2 f4 f8 U3".split()
]


def sample(dtype, shape):
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    random = np.random.default_rng(1)
    if dtype.kind in "SU":
        words = ["", "a", "é€😀", 'q"'] if dtype.kind == "U" else ["", "a", "abcde"]
        return random.choice(words, shape).astype(dtype)
    if dtype.kind == "b" or dtype.itemsize > 8:
        return random.integers(0, 2, shape).astype(dtype)
    return np.frombuffer(random.bytes(count * dtype.itemsize), dtype).reshape(shape)


def save(path, array, version=None):
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


def rows_of(lockstep, *arguments):
    return [json.loads(line) for line in lockstep("data", "cat", *arguments).stdout.split("\n")[:-1]]


def assert_same(cells, array):
    wide = float if array.dtype.kind == "f" else array.dtype  # For "NaN" and "Infinity".
    found = np.array(cells, dtype=object).astype(wide).astype(array.dtype)
    np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_reads_as_numpy_has_it(lockstep, tmp_path, dtype):
    array = sample(dtype, (7, 2, 3))
    for name, stored in [("c.npy", array), ("f.npy", np.asfortranarray(array))]:
        assert_same([row["features"] for row in rows_of(lockstep, save(tmp_path / name, stored))], array)
    table = rows_of(lockstep, save(tmp_path / "table.npy", array[:, 0]))
    assert_same([[row[name] for name in "012"] for row in table], array[:, 0])


def test_every_half_float_is_exact(lockstep, tmp_path):
    array = np.arange(1 << 16, dtype="u2").view("f2")
    assert_same([row["0"] for row in rows_of(lockstep, save(tmp_path / "a.npy", array))], array.astype("f4"))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(lockstep, tmp_path, version):
    assert rows_of(lockstep, save(tmp_path / "a.npy", np.array([[1, 2]]), version)) == [{"0": 1, "1": 2}]


@pytest.mark.parametrize(
    "order, data, labels", [("C", "", ".gz"), ("F", "", ""), ("C", ".gz", ""), ("F", ".gz", ".gz")]
)
def test_labels_stay_with_their_rows_across_parts(lockstep, tmp_path, order, data, labels):
    array = np.arange(2100 * 512).reshape(2100, 512).copy(order)
    x, y = save(tmp_path / f"x.npy{data}", array), save(tmp_path / f"y.npy{labels}", -array[:, :1])
    rows = rows_of(lockstep, x, "--labels", y, "--columns", "0,511,label")
    assert rows == [{"0": first, "511": first + 511, "label": -first} for first in array[:, 0]]
    assert rows_of(lockstep, x, "--labels", y, "--limit", 1) == [{"features": list(range(512)), "label": 0}]


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def stating(dtype, shape, data=b""):
    return with_header(repr({"descr": dtype, "fortran_order": False, "shape": shape}), data)


def test_objects_are_never_unpickled(lockstep, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "a.npy").write_bytes(stating("|O", (1,), pickle.dumps(Trap())))
    assert "pickled Python objects" in lockstep("data", "cat", tmp_path / "a.npy", status=2).stderr
    assert not (tmp_path / "sprung").exists()


BAD_FILES = {
    "truncated": stating("<f4", (3,), bytes(11)),
    "it is truncated": gzip.compress(stating("<f4", (3,), bytes(11))),
    "its header states": gzip.compress(stating("<f4", (1 << 40,))),
    "something follows": stating("<f4", (3,), bytes(13)),
    "impossibly large": stating("<f4", (1 << 40, 1 << 40)),
    "over the limit of 256 MiB": stating("|u1", (1, 1 << 20, 1 << 20)),
    "limit of 8 axes": stating("|u1", (1,) * 9, b"x"),
    "no values": stating("<f4", (1 << 40, 0)),
    "no rows": stating("<f4", (), bytes(4)),
    "type is <c8": stating("<c8", (1,), bytes(8)),
    "structured": stating([("a", "<f4")], (1,), bytes(4)),
    "malformed": with_header("{'descr': '<f4', 'shape': (1,)}", bytes(4)),
    "version 4": b"\x93NUMPY\x04\x00" + bytes(64),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(lockstep, tmp_path, cause):
    (tmp_path / "bad.npy").write_bytes(BAD_FILES[cause])
    message = lockstep("data", "cat", tmp_path / "bad.npy", status=2).stderr
    assert "bad.npy: " in message and cause in message


@pytest.mark.parametrize("shape, cause", [((3,), "3 labels for 4 rows"), ((4, 2), "2 values a row")])
def test_labels_must_fit_the_rows(lockstep, tmp_path, shape, cause):
    x, y = save(tmp_path / "x.npy", np.ones((4, 2))), save(tmp_path / "y.npy", np.ones(shape))
    message = lockstep("data", "cat", x, "--labels", y, status=2).stderr
    assert "y.npy" in message and cause in message

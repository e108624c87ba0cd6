"""Parquet as old writers left it, and damaged."""

import gzip
import json
import math
import subprocess

import pytest

import parquet_writer as w
from parquet_writer import ONE_TWO_THREE, X, file, leaf, levels, page, plain
from support import BUILD

GOOD = page(3, ONE_TWO_THREE)
AT_PAGE = 'row group 1, column "x", page 1 at byte 4: '
AT_COLUMN = 'row group 1, column "x": '


@pytest.mark.parametrize("name", w.SOUND)
def test_layout(lockstep, tmp_path, name):
    data, expected = w.SOUND[name]
    (tmp_path / "data").write_bytes(data)
    lines = lockstep("data", "cat", tmp_path / "data").stdout.splitlines()
    assert [json.loads(line)["x"] for line in lines] == expected


def bare_lists(rows, *repetitions):
    return file(w.BARE, rows, page(3, levels(1, *repetitions) + levels(1, 1, 1, 1) + ONE_TWO_THREE), 3)


BAD = {
    "truncated": (file(X, 3, GOOD)[:-9], "it is truncated"),
    "only magic": (b"PAR1", "truncated: 4 bytes"),
    "gzipped": (gzip.compress(file(X, 3, GOOD)), "unpack the file first"),
    "huge footer": (file(X, 3, GOOD)[:-8] + b"\xff\xff\xff\x7fPAR1", "cannot fit in the file"),
    "garbled footer": (b"PAR1" + b"\xff" * 9 + plain("I", 9) + b"PAR1", "the footer, at byte 4, is corrupt"),
    "encrypted footer": (b"PARE" + bytes(20) + b"PARE", "the footer is encrypted"),
    "encrypted column": (file(X, 3, GOOD, chunk={8: {1: {}}}), AT_COLUMN + "it is encrypted"),
    "summary": (file(X, 3, GOOD, chunk={1: b"part-0.parquet"}), AT_COLUMN + "its data lies in another file"),
    "lzo": (file(X, 3, GOOD, details={4: w.LZO}), AT_COLUMN + "LZO compression is not supported"),
    "outside": (file(X, 3, GOOD, details={9: 9999}), "lie outside the file's data"),
    "endless rows": (file(X, 2**60, GOOD), "row group 1: its 1152921504606846976 rows exceed the limit"),
    "endless list": (file(w.BARE, 1, GOOD, 2**40), AT_COLUMN + "its lists exceed the limit"),
    "checksum": (
        file(X, 3, page(3, ONE_TWO_THREE, checksum=True)[:-1] + b"\1"),
        AT_PAGE + "corrupt: its checksum is wrong",
    ),
    "huge page": (file(X, 3, page(3, ONE_TWO_THREE, header={2: 2**31 - 1})), "exceed the limit of 1 GiB"),
    "bomb": (
        file(X, 3, page(3, ONE_TWO_THREE, header={2: 2**29}), details={4: w.SNAPPY}),
        AT_PAGE + "corrupt: 12 bytes of Snappy data cannot hold",
    ),
    "not zstd": (file(X, 3, GOOD, details={4: w.ZSTD}), AT_PAGE + "its Zstandard data is corrupt"),
    "short page": (file(X, 4, page(4, ONE_TWO_THREE)), AT_PAGE + "corrupt: its values"),
    "encoding": (file(X, 3, page(3, ONE_TWO_THREE, 77)), AT_PAGE + "encoding 77 is not supported"),
    "index": (
        file(X, 1, w.dictionary(3, ONE_TWO_THREE) + page(1, b"\2" + w.run(2, 3), w.DICTIONARY)),
        "beyond the dictionary's 3 values",
    ),
    "no first row": (bare_lists(1, 1, 1, 0), AT_PAGE + "corrupt: its levels"),
    "too few rows": (bare_lists(3, 0, 1, 0), "fewer rows than its row group"),
    "too many rows": (bare_lists(2, 0, 0, 0), "more rows than its row group"),
    "list of tuples": (
        file([w.LIST_OF, w.group("x_tuple", w.REPEATED), *X], 4, w.LIST_PAGE, 5),
        'column "x": it holds structs',
    ),
    "deep lists": (
        file([w.group("x", w.REPEATED, converted=w.LIST)] * 9 + w.BARE, 3, GOOD),
        "nest more than 8 deep",
    ),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_file(lockstep, tmp_path, name):
    data, message = BAD[name]
    (tmp_path / "x.parquet").write_bytes(data)
    result = lockstep("data", "cat", tmp_path / "x.parquet", status=2)
    assert f"{tmp_path}/x.parquet: " in result.stderr and message in result.stderr
    assert result.stdout == ""


def test_a_csv_header_is_not_taken_for_the_signature(lockstep, tmp_path):
    (tmp_path / "data").write_text("PARENT,y\n1,2\n")
    assert json.loads(lockstep("data", "cat", tmp_path / "data").stdout) == {"PARENT": 1, "y": 2}


def modern(code, least, greatest):
    return {6: plain(code, least), 5: plain(code, greatest)}


def legacy(code, least, greatest):
    return {2: plain(code, least), 1: plain(code, greatest)}


UNSIGNED, REAL = leaf("x", w.INT32, converted=w.UINT_32), leaf("x", w.FLOAT)
DECIMAL = leaf("x", w.FIXED, converted=w.DECIMAL, more={2: 1, 7: 0, 8: 2})
RANGES = {
    "legacy signed": (X[0], legacy("i", -1, 3), None, (-1, 3)),
    "legacy unsigned": (UNSIGNED, legacy("i", 1, 3), None, None),
    "legacy text": (leaf("x", w.BYTES, converted=w.UTF8), {2: b"a", 1: b"b"}, None, None),
    "unsigned": (UNSIGNED, modern("i", 3, -1), None, (3, 2**32 - 1)),
    "unknown order": (X[0], modern("i", 1, 3), {7: [{9: {}}]}, None),
    "no order": (UNSIGNED, modern("i", 1, 3), {7: None}, None),
    "unknown type": (leaf("x", w.BYTES, more={10: {99: {}}}), {6: b"a", 5: b"b"}, None, None),
    "reversed": (X[0], modern("i", 3, 1), None, None),
    "wrong width": (X[0], modern("h", 1, 3), None, None),
    "nan": (REAL, modern("f", 1, math.nan), None, None),
    "zeros": (REAL, modern("f", 0.0, -0.0), None, (-0.0, 0.0)),
    "beyond doubles": (leaf("x", w.INT64), modern("q", 0, 2**53 + 1), None, (-0.0, 2**53 + 2)),
    "old arrow's decimals": (DECIMAL, modern("b", 1, 3), {6: b"parquet-cpp version 1.5.1-SNAPSHOT"}, None),
}


@pytest.mark.parametrize("name", RANGES)
def test_only_sound_statistics_become_bounds(tmp_path, name):
    node, statistics, footer, expected = RANGES[name]
    (tmp_path / "x.parquet").write_bytes(w.with_statistics(node, statistics, footer))
    command = [BUILD / "tests/table_tool/table_tool", "bounds", tmp_path / "x.parquet"]
    (bounds,) = json.loads(subprocess.check_output(command, timeout=60))
    got = [float.fromhex(bounds[end]).hex() for end in ("least", "greatest") if end in bounds]
    assert got == [float(end).hex() for end in expected or ()] and "first" not in bounds

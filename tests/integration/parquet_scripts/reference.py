"""Runs with pyarrow. Writes what it reads in each file to OUT/NAME.json, in the spelling of `data cat`.

reference.py OUT describe FILE...
reference.py OUT generate FIRST_SEED COUNT    also writes the files, of random types, layouts and values
"""

import base64
import decimal
import json
import random
import sys
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

T = pa.types
DIGITS = {"ms": 3, "us": 6, "ns": 9}


def is_list(kind):
    return T.is_list(kind) or T.is_large_list(kind) or T.is_fixed_size_list(kind)


def innermost(kind):
    return innermost(kind.value_type) if is_list(kind) else kind


def as_stored(kind):
    """Python's own dates and times lack the range and the precision."""
    if is_list(kind):
        return pa.list_(as_stored(kind.value_type))
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def spell_time(value, kind):
    if T.is_date(kind):
        return str(np.datetime64(value, "D"))
    whole, fraction = str(np.datetime64(value, kind.unit)).split(".")
    whole = whole.split("T")[1] if T.is_time(kind) else whole
    return (whole + "." + fraction).rstrip("0").rstrip(".") + ("Z" if getattr(kind, "tz", None) else "")


def spell(value, kind):
    if isinstance(value, list):
        return [spell(item, kind) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if T.is_temporal(kind):
        return spell_time(value, kind)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return format(value, "f") if isinstance(value, decimal.Decimal) else str(value)


def describe(path, out, written=None):
    """Takes the values from the table that was written, if known: pyarrow cannot read all its own files."""
    file, columns = pq.ParquetFile(path), []
    for field in file.schema_arrow:
        kind = innermost(field.type)
        columns.append({"name": field.name, "type": str(kind), "refused": T.is_nested(kind)})
        if not T.is_nested(kind):
            array = (file.read([field.name]) if written is None else written)[field.name]
            if T.is_temporal(kind):
                array = array.cast(field.type).cast(as_stored(field.type))
            stored = array.to_pylist()
            columns[-1]["values"] = spell(stored, kind)
            if T.is_temporal(kind):
                columns[-1]["stored"] = stored
    groups = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
    (out / f"{path.stem}.json").write_text(json.dumps({"columns": columns, "groups": groups}))


def integers(low, high):
    def draw(rng):
        near = rng.getrandbits(rng.randint(1, high.bit_length())) * rng.choice([-1, 1])
        return rng.choice([low, high]) if rng.random() < 0.03 else min(high, max(low, near))

    return draw


def reals(dtype):
    def draw(rng):
        if rng.random() < 0.1:
            return dtype(rng.choice([0.0, -0.0, np.nan, np.inf, -np.inf]))
        return np.frombuffer(rng.randbytes(dtype().nbytes), dtype)[0]

    return draw


def decimals(digits, scale):
    whole = integers(1 - 10**digits, 10**digits - 1)
    kind = (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)
    return kind, lambda rng: decimal.Decimal(f"{whole(rng)}e-{scale}"), FIXED if digits > 18 else ["PLAIN"]


def text(rng):
    length = rng.choice([0, 1, 3, 8, 8, 8, 90])
    return rng.choice(["", "shared/start/"]) + "".join(rng.choices('ab"\\\n\0é日🚀', k=length))


WHOLE = ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
REAL = ["PLAIN", "BYTE_STREAM_SPLIT"]
BYTES = ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
FIXED = ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]
# A type, how to draw a value, and the encodings that it may have besides a dictionary.
KINDS = [
    (pa.bool_(), lambda rng: rng.random() < 0.5, ["PLAIN", "RLE"]),
    (pa.null(), lambda rng: None, ["PLAIN"]),
    *[
        (pa.type_for_alias(f"int{n}"), integers(-(2 ** (n - 1)), 2 ** (n - 1) - 1), WHOLE)
        for n in (8, 16, 32, 64)
    ],
    *[(pa.type_for_alias(f"uint{n}"), integers(0, 2**n - 1), WHOLE) for n in (8, 16, 32, 64)],
    (pa.float16(), reals(np.float16), FIXED),
    (pa.float32(), reals(np.float32), REAL),
    (pa.float64(), reals(np.float64), REAL),
    (pa.string(), text, BYTES),
    (pa.json_(), lambda rng: json.dumps([text(rng)]), BYTES),
    (pa.binary(), lambda rng: b"\xfe" * rng.randint(0, 3) + rng.randbytes(rng.randint(0, 1)), BYTES),
    (pa.binary(5), lambda rng: b"ab" + rng.randbytes(3), FIXED),
    (pa.uuid(), lambda rng: uuid.UUID(int=rng.getrandbits(128)).bytes, FIXED),
    *[decimals(digits, scale) for digits, scale in [(3, 3), (9, 2), (18, 0), (38, 10), (76, 30)]],
    (pa.date32(), integers(-700_000, 2_900_000), WHOLE),
    *[
        ((pa.time32 if n == 3 else pa.time64)(unit), integers(0, 86400 * 10**n - 1), WHOLE)
        for unit, n in DIGITS.items()
    ],
    (pa.timestamp("ms"), integers(-(10**12), 10**12), ["PLAIN"]),
    (pa.timestamp("us", "UTC"), integers(-(10**15), 10**15), ["PLAIN"]),
    (pa.timestamp("ns"), integers(-(10**18), 9 * 10**18), ["PLAIN"]),
]


def draw_column(rng, kind, draw, rows):
    """Returns the array, its field's nullability and its depth of lists."""
    depth = 0 if isinstance(kind, pa.BaseExtensionType) else rng.choice([0, 0, 0, 1, 1, 2, 3])
    gaps = [rng.choice([None, 0, 0, 0.02, 0.5, 1]) for _ in range(depth + 1)]  # None: required.
    gaps[0] = 1 if T.is_null(kind) else gaps[0]
    pool = [draw(rng) for _ in range(rng.choice([1, 2, 40, 600]))]
    longest = rng.choice([1, 4, 4, 9000 // max(rows, 1) + 1]) if depth == 1 else 3

    def value(level):
        if rng.random() < (gaps[level] or 0):
            return None
        return [value(level - 1) for _ in range(rng.randint(0, longest))] if level else rng.choice(pool)

    for level in range(depth):
        kind = pa.list_(pa.field("item", kind, gaps[level] is not None))
    return pa.array([value(depth) for _ in range(rows)], kind), gaps[depth] is not None, depth


def generate(seed, path):
    rng = random.Random(seed)
    rows = rng.choice([0, 1, 9, 130, 130, 700, 700, 5000])
    fields, arrays, encodings, indexed = [], [], {}, []
    for index, (kind, draw, allowed) in enumerate(rng.sample(KINDS, 3 if rows > 1000 else 10)):
        array, nullable, depth = draw_column(rng, kind, draw, rows)
        fields.append(pa.field(f"c{index}", array.type, nullable))
        arrays.append(array)
        leaf = f"c{index}" + ".list.element" * depth
        if rng.random() < 0.3:
            indexed.append(leaf)
        else:
            encodings[leaf] = rng.choice(allowed)
    table = pa.table(arrays, pa.schema(fields))
    pq.write_table(
        table,
        path,
        compression=["none", "snappy", "gzip", "brotli", "zstd", "lz4"][seed % 6],
        data_page_version=["1.0", "2.0"][seed // 6 % 2],
        use_dictionary=indexed,
        column_encoding=encodings,
        row_group_size=rng.choice([rows // 3 + 1, 10**6]),
        data_page_size=rng.choice([1, 300, 2**20]),
        write_batch_size=rng.choice([5, 100, 1024]),
        dictionary_pagesize_limit=rng.choice([100, 2**20]),
        write_page_checksum=rng.random() < 0.5,
        write_page_index=rng.random() < 0.3,
        store_decimal_as_integer=rng.random() < 0.5,
        use_deprecated_int96_timestamps=rng.random() < 0.4,
        store_schema=False,
    )
    return table


def main(out, command, *arguments):
    paths = map(Path, arguments)
    if command == "generate":
        first, count = map(int, arguments)
        paths = [Path(out) / f"{seed}.parquet" for seed in range(first, first + count)]
    for path in paths:
        describe(path, Path(out), generate(int(path.stem), path) if command == "generate" else None)


main(*sys.argv[1:])

"""Usage: tensor_cells.py FOLDER [PETASTORM]. Runs where pyarrow and Pillow are.

Writes Parquet files of tensors and images, and beside each what NumPy and Pillow read from it."""

import io
import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

random = np.random.default_rng(0)


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def picture(mode, size, kind="PNG", **options):
    if mode == "I;16":
        image = Image.fromarray(random.integers(0, 1 << 16, size, dtype="u2"))
    else:
        pixels = Image.fromarray(random.integers(0, 256, (*size, 4), dtype="u1"))
        image = pixels.convert(mode) if "A" in mode else pixels.convert("RGB").convert(mode)
    return saved(image.save, kind, **options)


def decoded(cell):
    if cell is None:
        return None
    if cell.startswith((b"\x89PNG", b"\xff\xd8")):
        image = Image.open(io.BytesIO(cell))
        return np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode))).tolist()
    array = np.load(io.BytesIO(cell))
    array = array["arr"] if cell.startswith(b"PK") else array
    return (array.astype(str) if array.dtype.kind == "S" else array).tolist()


def expect(path, table):
    binary = [field.name for field in table.schema if field.type == pa.binary()]
    rows = [{**row, **{name: decoded(row[name]) for name in binary}} for row in table.to_pylist()]
    path.write_text(json.dumps(rows, default=float))


def varied_row(i):
    size = (9, 16) if i % 2 else (16, 9)
    return {
        "id": i,
        "list": [i] * i,
        "npy": saved(np.save, np.asfortranarray(random.normal(size=(2, 3, 2)))),
        "large": saved(np.savez_compressed, arr=np.full(70_000, i, ">i2")),
        "npz": saved(np.savez, arr=random.random((i, 2)) < 0.5),
        "late": saved(np.save, np.arange(i)) if i > 4 else None,
        "words": saved(np.save, np.array(["é", "", "two words"][:i])),
        "scalar": saved(np.save, np.float32(i / 2)) if i != 1 else None,
        **{mode: picture(mode, size) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]},
        "jpeg": picture("RGB", size, "JPEG", quality=80, progressive=i % 2),
        "grey": picture("L", size, "JPEG"),
    }


def with_size(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def write_bad_cells(folder):
    png, jpeg = picture("RGB", (40, 40)), picture("RGB", (40, 40), "JPEG")
    npy, npz = saved(np.save, np.ones(3)), saved(np.savez, arr=np.ones(3))
    size = jpeg.index(b"\xff\xc0") + 5
    for cause, good, bad in [
        ("PNG image is damaged", png, png[:200]),
        ("Premature end", jpeg, jpeg[:-200]),
        ("(900000, 900000, 3) is over the limit", png, with_size(png, 900_000, 900_000)),
        ("(60000, 60000, 3) is over the limit", jpeg, jpeg[:size] + b"\xea\x60" * 2 + jpeg[size + 4 :]),
        ("4 channels", jpeg, picture("CMYK", (8, 8), "JPEG")),
        ("pickled", npy, saved(np.save, np.array([{}]))),
        ("truncated", npy, npy[:-1]),
        ("holds npy <i8", npy, saved(np.save, np.arange(3))),
        ("are not .npy", npy, b"something"),
        ("holds 2 arrays", npz, saved(np.savez, a=[1], b=[2])),
        ("checksum", npz, npz.replace(b"\xf0\x3f", b"\xf1\x3f")),
    ]:
        pq.write_table(
            pa.table({"id": range(4), "cell": [good, None, good, bad]}), folder / cause, row_group_size=2
        )


def main(folder, petastorm=None):
    if petastorm:
        return expect(folder / "petastorm.json", pq.read_table(petastorm))
    table = pa.Table.from_pylist([varied_row(i) for i in range(8)])
    expect(folder / "varied.json", table)
    pq.write_table(table, folder / "varied.parquet", row_group_size=5)
    (folder / "split").mkdir()
    for index, (first, count) in enumerate([(0, 0), (0, 2), (2, 2), (4, 4)]):
        pq.write_table(table.slice(first, count), folder / f"split/{index}.parquet")
    pq.write_table(pa.table({"blob": [b"abc", saved(np.save, [1])]}), folder / "blobs.parquet")
    (folder / "bad").mkdir()
    write_bad_cells(folder / "bad")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

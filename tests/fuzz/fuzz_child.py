"""Usage: fuzz_child.py FOLDER. Writes sound answers, laid out as the C structs, for fuzz_child."""

import struct
import sys
from pathlib import Path

DATA, ENDED, CRASHED = range(3)
BYTE, FLOAT = 0, 3
FLOAT32, INT64 = 1, 4


def message(content: bytes = b"", kind: int = DATA, status: int = 0) -> bytes:
    return struct.pack("iiN", kind, status, len(content)) + content


def column(name: bytes, element: int, width: int, shape: list[int]) -> bytes:
    padded = shape + [0] * (8 - len(shape))
    layout = struct.pack("iI4N8N16s", element, not shape, 3, width, 2, len(shape), *padded, b"stored")
    return message(layout + name + b"\0")


def array(kind: int, chunk_values: int = 0, unpacked: bool = False) -> bytes:
    return message(struct.pack("2I6Q", kind, 2, 3, 2, 0, 8, chunk_values, unpacked))


def main(folder: Path) -> None:
    schema = column(b"y", FLOAT, 1, []) + message() + column(b"x", BYTE, 4, [2, 2]) + message(kind=ENDED)
    seeds = [
        b"t" + schema + b"<job>" + message(struct.pack("3f", 0, 1, 0)) + message(bytes(range(12))),
        b"t" + schema + b"<job>" + message(kind=CRASHED),
        b"t" + message(b"it has no such dataset".ljust(1280, b"\0"), ENDED, 1),
        b"g" + array(FLOAT32) + array(INT64, chunk_values=4) + message(struct.pack("2Q", 0, 64)),
        b"g" + array(FLOAT32, unpacked=True) + message(bytes(16)) + message(bytes(8)) + array(0),
    ]
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

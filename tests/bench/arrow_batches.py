"""Writes the Parquet files of the streaming benchmarks, and turns one into shuffled batches with pyarrow."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

Floats = NDArray[np.float32]
GROUP_ROWS = 10_000
FILE_GROUPS = 16


def write(folder: Path, kind: str, width: int, groups: int) -> None:
    """With pyarrow's defaults, but for the row groups' size. The label is the first feature's sign."""
    rng = np.random.default_rng(0)
    for first in range(0, groups, FILE_GROUPS):
        x = rng.standard_normal((width, min(FILE_GROUPS, groups - first) * GROUP_ROWS), dtype=np.float32)
        if kind == "wide":
            columns = {f"x{i}": column for i, column in enumerate(x)}
        else:
            columns = {"x": pa.ListArray.from_arrays(np.arange(0, x.size + 1, width), x.T.ravel())}
        table = pa.table({**columns, "label": (x[0] > 0).astype(np.int64)})
        pq.write_table(table, folder / f"part-{first:05}.parquet", row_group_size=GROUP_ROWS)


def by_tensor(features: pa.Table, out: Floats) -> None:
    out[:] = np.asarray(features.combine_chunks().to_batches()[0].to_tensor(row_major=False))


def by_stacking(features: pa.Table, out: Floats) -> None:
    out[:] = np.stack([column.to_numpy() for column in features.columns]).T


def by_reshaping(features: pa.Table, out: Floats) -> None:
    out[:] = features.column(0).chunk(0).values.to_numpy().reshape(out.shape)


WAYS: dict[str, Callable[[pa.Table, Floats], None]] = {
    "to_tensor": by_tensor,
    "stack": by_stacking,
    "reshape": by_reshaping,
}


def batches(folder: Path, way: str, x: Floats, y: Floats, size: int) -> Iterator[tuple[Floats, Floats]]:
    """Fills the buffer from row groups in random order, and empties it in random order."""
    rng = np.random.default_rng(0)
    files = [pq.ParquetFile(path, memory_map=True) for path in sorted(folder.iterdir())]
    groups = [(file, group) for file in files for group in range(file.num_row_groups)]
    held = 0
    for done, index in enumerate(rng.permutation(len(groups)), 1):
        file, group = groups[index]
        table = file.read_row_group(group, use_threads=False)
        WAYS[way](table.drop_columns("label"), x[held : held + len(table)])
        y[held : held + len(table)] = table["label"].to_numpy()
        held += len(table)
        if held + GROUP_ROWS > len(x) or done == len(groups):
            order = rng.permutation(held)
            for first in range(0, held, size):
                rows = order[first : first + size]
                yield x.take(rows, axis=0), y.take(rows)
            held = 0


def measure(folder: Path, way: str, width: int, buffer_rows: int, size: int) -> None:
    pa.set_cpu_count(1)
    began, rows, positives = time.perf_counter(), 0, 0
    x, y = np.empty((buffer_rows, width), np.float32), np.empty(buffer_rows, np.float32)
    for _, labels in batches(folder, way, x, y, size):
        rows += len(labels)
        positives += np.count_nonzero(labels)
    print(json.dumps({"rows": rows, "positives": int(positives), "seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    command, path, choice, *numbers = sys.argv[1:]
    if command == "write":
        write(Path(path), choice, *map(int, numbers))
    else:
        measure(Path(path), choice, *map(int, numbers))

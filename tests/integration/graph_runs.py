"""Manifests and data for runs that train a graph, and a reader of their checkpoints."""

import json
from pathlib import Path

import h5py
import numpy as np

from support import manifest


def graph_run(name, paths, workers=1, model=(), training=(), **spec):
    return manifest(
        name,
        workers=workers,
        data={key: path if key == "entities" else {"path": path} for key, path in paths.items()},
        model={"type": "graph", "dimension": 16, "batchNegatives": 20, "uniformNegatives": 20, **dict(model)},
        training={"epochs": 10, "batchSize": 100, "threads": 1, **dict(training)},
        **spec,
    )


def write_pairs(folder, partitions, edges, other_sizes=(), spare=0):
    """In PyTorch-BigGraph's files, `edges` edges in each bucket that `other_sizes` lacks. No two share an
    entity, so without uniform negatives an entity's Adagrad sum shows that its edge was trained, and
    that this was kept.

    Returns the paths, and how many entities of each partition have an edge. `spare` more come after those."""
    (folder / "entities").mkdir(parents=True)
    (folder / "train").mkdir()
    used = [0] * partitions
    for bucket in np.ndindex(partitions, partitions):
        count = dict(other_sizes).get(bucket, edges)
        with h5py.File(folder / "train/edges_{}_{}.h5".format(*bucket), "w") as file:
            file.attrs["format_version"] = 1
            file["rel"] = np.zeros(count, "i8")
            for side, partition in zip(("lhs", "rhs"), bucket):
                file[side] = used[partition] + np.arange(count)
                used[partition] += count
    for partition, count in enumerate(used):
        (folder / f"entities/entity_count_all_{partition}.txt").write_text(f"{count + spare}\n")
    (folder / "entities/dynamic_rel_count.txt").write_text("1\n")
    return {"train": folder / "train", "entities": folder / "entities"}, used


def arrays_of(checkpoint, dataset="embeddings", kind="all"):
    """Each partition's."""
    folder = Path(checkpoint)
    version = int((folder / "checkpoint_version.txt").read_text())
    partitions = json.loads((folder / "config.json").read_text())["entities"][kind]["num_partitions"]
    arrays = []
    for partition in range(partitions):
        with h5py.File(folder / f"embeddings_{kind}_{partition}.v{version}.h5", "r") as file:
            arrays.append(file[dataset][...])
    return arrays


def count_trained(checkpoint):
    return [int((sums > 0).sum()) for sums in arrays_of(checkpoint, "adagrad/embeddings")]


def leftovers_of(lockstep, name):
    """What the run's attempts have left besides logs, records and checkpoints."""
    folders = [path for path in lockstep.home.glob(f"runs/{name}/*/attempt-*/*") if path.is_dir()]
    return [path for path in folders if not (path / "lockstep_files.json").exists() and any(path.iterdir())]


def curve_of(lockstep, result, name, rank=0):
    rows = lockstep.sql(
        f"select step, value from curves where run_uid = '{result['uid']}' and name = '{name}'"
        f" and rank = {rank} order by step"
    )
    return {int(row["step"]): float(row["value"]) for row in rows}

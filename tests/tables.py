"""Small generated data sets, and the weights in a checkpoint."""

import h5py
import numpy as np

STRETCH = 7001
AS_STORED = {"transforms": [{"type": "none"}]}


def make_rows(rows=203, features=12, classes=3, seed=0):
    """Features, half of them zero, and labels that are mostly linear in them. 0 classes is regression."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, features)) * (rng.random((rows, features)) < 0.5)).astype(np.float32)
    scores = x @ np.random.default_rng(99).normal(size=(features, max(classes, 1)))
    scores += rng.normal(size=scores.shape)
    return x, (scores.argmax(axis=1) if classes else scores[:, 0]).astype(np.float32)


def write_csv(path, x, y):
    np.savetxt(path, np.column_stack([x, y]), delimiter=",", fmt="%.9g")
    return {"path": str(path)}


def write_libsvm(path, x, y):
    lines = (
        f"{label:.9g} " + " ".join(f"{i}:{row[i]:.9g}" for i in np.flatnonzero(row))
        for row, label in zip(x, y)
    )
    path.write_text("\n".join(lines) + "\n")
    return {"path": str(path)}


def spread_out(path, x, y):
    """Renumbers feature i as i * STRETCH, which makes the model wide and changes nothing else."""
    lines = (
        f"{label:g} " + " ".join(f"{i * STRETCH}:{row[i]:.9g}" for i in np.flatnonzero(row))
        for row, label in zip(x, y)
    )
    path.write_text("\n".join(lines))
    return {"train": {"path": path}}


def layers_of(checkpoint):
    with h5py.File(checkpoint) as file:
        layers = [file["layers"][str(i)] for i in range(len(file["layers"]))]
        return [(layer["weights"][:], layer["bias"][:]) for layer in layers]


def parameters_of(checkpoint):
    return np.concatenate([part.ravel() for layer in layers_of(checkpoint) for part in layer])


def distance(a, b):
    """In relative norm."""
    return np.linalg.norm(a - b) / np.linalg.norm(b)

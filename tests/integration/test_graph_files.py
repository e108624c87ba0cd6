"""A graph's HDF5 files as other programs write them, and as they get damaged."""

import json
import shutil

import h5py
import numpy as np
import pytest

from integration.graph_models import Model

VECTORS, PARAMETERS, BUCKET = (
    "checkpoint/embeddings_user_1.v1.h5",
    "checkpoint/model.v1.h5",
    "test/edges_1_0.h5",
)


@pytest.fixture
def model(tmp_path):
    """Saved in tmp_path. Its numbers are exact in half precision."""
    model = Model()
    model.vectors = {kind: values.astype("f2").astype("f4") for kind, values in model.vectors.items()}
    model.test = model.draw_edges(200)
    model.save(tmp_path, partitions=2, test=model.test)
    return model


def rewrite(path, change=dict, version=1, opening=(), **storage):
    """`change` turns the old arrays, by name, into the new."""
    arrays = {}
    with h5py.File(path, "r") as file:
        file.visititems(lambda name, item: arrays.update({name: item[...]} if hasattr(item, "shape") else {}))
    with h5py.File(path, "w", **dict(opening)) as file:
        if version:
            file.attrs["format_version"] = version
        for name, values in change(arrays).items():
            rows = storage.get("chunks")
            chunks = {"chunks": (rows, *values.shape[1:]), "maxshape": (None, *values.shape[1:])}
            file.create_dataset(name, data=values, **{**storage, **(chunks if rows else {})})


def evaluate(lockstep, folder, checkpoint="checkpoint", **options):
    paths = ["--data", folder / "test", "--entities", folder / "entities"]
    return lockstep("evaluate", folder / checkpoint, *paths, "--json", **options)


def assert_scores_alike(result, model):
    expected = model.figures(model.test)
    assert {name: json.loads(result.stdout)[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "floats, integers, storage",
    [
        ("f4", "i8", {"chunks": 1000}),  # As PyTorch-BigGraph's: one chunk, mostly empty.
        ("f8", "i4", {"chunks": 3, "opening": {"libver": "latest"}}),
        ("f4", "i8", {"chunks": 7, "compression": "gzip", "shuffle": True, "fletcher32": True}),
        ("f4", "i8", {"opening": {"userblock_size": 512}}),
        ("f4", "i8", {"chunks": 7, "opening": {"userblock_size": 512}}),
        ("f2", "u1", {}),
        (">f4", ">i8", {}),
    ],
    ids=str,
)
def test_any_storage_gives_the_same_figures(lockstep, tmp_path, model, floats, integers, storage):
    for pattern, kind in [("*/embeddings_*", floats), ("*/edges_*", integers), ("*/model.*", "f8")]:
        for path in tmp_path.glob(pattern):
            rewrite(path, lambda arrays: {name: x.astype(kind) for name, x in arrays.items()}, **storage)
    assert_scores_alike(evaluate(lockstep, tmp_path), model)


def changed(name, change):
    return lambda path: rewrite(path, lambda arrays: {**arrays, name: change(arrays[name])})


def without(name):
    return lambda path: rewrite(path, lambda arrays: {key: x for key, x in arrays.items() if key != name})


def with_value(place, value):
    return lambda values: np.where(np.arange(len(values)) == place, value, values)


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def unlink(path):
    path.unlink()


def write(text):
    return lambda path: path.write_text(text)


REAL = "model/relations/0/operator/rhs/real"
FAULTS = [
    (VECTORS, changed("embeddings", lambda x: x[:, :4]), "has the dimension 4, but the model has 6"),
    (VECTORS, changed("embeddings", np.ravel), "has the shape [210]"),
    (VECTORS, changed("embeddings", lambda x: x[1:]), "has 34 vectors"),
    (VECTORS, without("embeddings"), 'has no dataset "embeddings"'),
    (VECTORS, cut, "truncated"),
    (VECTORS, unlink, "No such file"),
    (VECTORS, write(""), "HDF5"),
    (VECTORS, write("version https://git-lfs.github.com/spec/v1\n"), "HDF5"),
    (
        PARAMETERS,
        changed(REAL, lambda x: x[:, :2]),
        f'{REAL}" has the shape [3, 2], but the model needs [3, 3]',
    ),
    (PARAMETERS, without(REAL), f'has no dataset "{REAL}"'),
    (PARAMETERS, cut, "truncated"),
    (PARAMETERS, unlink, "No such file"),
    (
        BUCKET,
        changed("lhs", with_value(7, 35)),
        'edge 7: lhs is 35, but partition 1 of "user" has 35 entities',
    ),
    (BUCKET, changed("rhs", with_value(8, -1)), "edge 8: rhs is -1"),
    (BUCKET, changed("rhs", with_value(8, 1 << 32)), "edge 8: rhs is 4294967296"),
    (BUCKET, changed("rel", with_value(9, 3)), "edge 9: rel is 3, but there are 3 relations"),
    (BUCKET, changed("rel", lambda x: x[:5]), '"rel" has 5 values'),
    (BUCKET, changed("lhs", lambda x: x + 0.5), '"lhs" must hold integers'),
    (BUCKET, without("rel"), 'has no dataset "rel"'),
    (BUCKET, cut, "truncated"),
    (BUCKET, lambda path: rewrite(path, version=2), "format_version 2"),
    (BUCKET, lambda path: rewrite(path, version=None), "no attribute format_version"),
    ("test/edges_2_0.h5", write(""), "outside the model's 2 by 2 buckets"),
    ("checkpoint/config.json", cut, "JSON"),
    ("checkpoint/config.json", unlink, "No such file"),
    ("checkpoint/checkpoint_version.txt", write(""), "one whole number"),
]


def test_each_fault_is_named_with_its_file_and_place(lockstep, tmp_path, model):
    for number, (name, damage, cause) in enumerate(FAULTS):
        copy = tmp_path / f"copy{number}"
        for part in ("checkpoint", "entities", "test"):
            shutil.copytree(tmp_path / part, copy / part)
        damage(copy / name)
        message = evaluate(lockstep, copy, status=2).stderr
        assert str(copy / name) in message and cause in message, (number, message)


def test_an_epoch_that_pbg_has_preserved_is_a_checkpoint(lockstep, tmp_path, model):
    checkpoint = tmp_path / "checkpoint"
    (checkpoint / "epoch_1").mkdir()
    for path in [*checkpoint.glob("*.h5")]:
        (checkpoint / "epoch_1" / path.name).symlink_to(path)
    shutil.copy(checkpoint / "checkpoint_version.txt", checkpoint / "epoch_1")
    (checkpoint / "checkpoint_version.txt").write_text("2\n")
    assert_scores_alike(evaluate(lockstep, tmp_path, "checkpoint/epoch_1"), model)


def test_a_file_of_ours_may_be_edited_with_h5py(lockstep, tmp_path, model):
    edges = model.write_list(tmp_path / "edges.tsv", model.test)
    shutil.rmtree(tmp_path / "test")
    config = tmp_path / "checkpoint/config.json"
    sources = ["--config", config, "--entities", tmp_path / "entities"]
    lockstep("graph", "import", edges, *sources, "--output", tmp_path / "ours")
    (tmp_path / "ours/train").rename(tmp_path / "test")
    with h5py.File(tmp_path / BUCKET, "r+") as file:
        file["rel"][...] = 0
    model.test = [(h, 0 if (h % 2, t % 2) == (1, 0) else r, t) for h, r, t in model.test]
    assert_scores_alike(evaluate(lockstep, tmp_path), model)

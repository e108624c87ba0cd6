"""What the users of PyTorch-BigGraph have reported."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from integration.graph_models import Model
from integration.local_runs import checkpoints_of, outcome_of, reasons_of, started
from processes import find_process
from support import BUILD, Lockstep, manifest, wait_for


def continued(name, folder, checkpoint=(), **spec):
    """A run that goes on from the Model in `folder`."""
    defaults = {
        "workers": 2,
        "data": {"train": {"path": folder / "train"}},
        "model": {"type": "graph"},
        "training": {"epochs": 1, "threads": 1},
        "checkpoint": {"from": folder / "checkpoint", **dict(checkpoint)},
    }
    return manifest(name, **{**defaults, **spec})


def test_two_workers_need_no_file_locks(lockstep, tmp_path):
    """https://github.com/h5py/h5py/issues/1082
    https://github.com/facebookresearch/PyTorch-BigGraph/issues/207"""
    preload = {"LD_PRELOAD": str(BUILD / "tests/no_locks/libno_locks.so")}
    script = "import h5py; h5py.File('plain.h5', 'w')"
    plain = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | preload, capture_output=True, text=True
    )
    assert "No locks available" in plain.stderr
    lockstep = Lockstep(lockstep.home, **preload)
    model = Model()
    model.save(tmp_path, partitions=4, train=model.draw_edges(2000))  # These are read through the library.
    result = lockstep.run(continued("unlocked", tmp_path, {"everySteps": 5}))
    assert result["attempts"] == 1
    assert not any("Checkpoint" in reason for reason in reasons_of(lockstep, result["uid"]))
    assert not list(lockstep.home.glob("runs/unlocked/**/*.draft"))
    lockstep("evaluate", result["checkpoint"], "--data", tmp_path / "train")


def test_no_vector_is_in_shared_memory(lockstep, tmp_path):
    """https://github.com/facebookresearch/PyTorch-BigGraph/issues/33"""
    model = Model(users=40_000, dimension=128)
    model.save(tmp_path, partitions=4, train=model.draw_edges(200))
    partition_bytes = model.vectors["user"].nbytes // 4
    document = continued("unshared-memory", tmp_path, training={"epochs": 100000, "threads": 2})
    with started(lockstep, tmp_path, document) as process:
        wait_for("a swap", lambda: checkpoints_of(lockstep, "unshared-memory", "partitions/*.h5"))
        for rank in range(2):
            maps = Path(f"/proc/{find_process(lockstep.home, 'lockstep-worker', rank)}/maps").read_text()
            shared = re.findall(r"^(\w+)-(\w+) rw-s", maps, re.MULTILINE)
            assert 0 < sum(int(end, 16) - int(start, 16) for start, end in shared) < partition_bytes / 4
        os.killpg(process.pid, signal.SIGINT)
        assert outcome_of(process, status=1)["attempts"] == 1


def test_a_runs_figures_are_those_of_its_vectors_at_any_number_of_partitions(lockstep, tmp_path):
    """https://github.com/facebookresearch/PyTorch-BigGraph/issues/94"""
    model = Model(users=200)
    edges = {"train": model.draw_edges(600), "test": model.draw_edges(100)}
    expected = model.figures(edges["test"], edges["train"])
    for partitions, workers in [(1, 1), (8, 2)]:
        folder = tmp_path / str(partitions)
        model.save(folder, partitions, **edges)
        data = {split: {"path": folder / split} for split in edges}
        still = {"learningRate": 1e-20}  # Too small to change a number.
        document = continued(f"candidates-{partitions}", folder, workers=workers, data=data, optimizer=still)
        metrics = lockstep.run(document)["metrics"]
        assert {name: metrics[name] for name in expected} == pytest.approx(expected)

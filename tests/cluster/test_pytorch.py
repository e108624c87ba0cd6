"""The PyTorch example on a cluster."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from cluster import lab
from cluster.harness import SYSTEM
from pytorch_example import MANIFEST, TROUBLED, installation
from support import unavailable, wait_for

# MKL falls back to its portable kernels without those for newer processors.
UNUSED = shutil.ignore_patterns(
    *"*.a *.bak cmake include test tests pip setuptools networkx idlelib ensurepip tcl* tk*".split(),
    *"libtcl* libtk* libprotoc* libompd* libpython* libxml2* libicu*".split(),
    *(f"libmkl_*{part}*" for part in "avx mc3 ilp64 scalapack blacs gf_ tbb sequential".split()),
)


def copy_stripped(source, target):
    if os.path.getsize(source) < 16 << 20:
        return shutil.copy2(source, target)
    return lab.call("strip", "-o", target, source)


def make_root(script, root):
    """Python and PyTorch alone: it names no user, and has no shell and no passwd file."""
    source, target = installation(), root / "usr/local"
    shutil.copytree(source / "lib", target / "lib", symlinks=True, ignore=UNUSED, copy_function=copy_stripped)
    (target / "bin").mkdir()
    for program in ["python", "torch_shm_manager"]:
        copy_stripped(source / "bin" / program, target / "bin" / program)
    system = subprocess.run(["ldd", "/bin/true"], capture_output=True, text=True, check=True).stdout.split()
    libc = Path(system[system.index("libc.so.6") + 2])
    parts = ["m.so.6", "dl.so.2", "rt.so.1", "util.so.1", "pthread.so.0"]
    lab.call(script, "copy", root, "/bin/true", *(libc.with_name(f"lib{part}") for part in parts))


@pytest.fixture
def image(cluster, tmp_path):
    if cluster.image:
        return os.environ.get("LOCKSTEP_TEST_PYTORCH_IMAGE") or unavailable(
            "needs LOCKSTEP_TEST_PYTORCH_IMAGE"
        )
    script, root, name = cluster.prefix[0], tmp_path / "image", "pytorch:test"
    make_root(script, root)
    subprocess.run([script, "image", f"docker.io/library/{name}", root], check=True, timeout=600)
    shutil.rmtree(root)
    return name


def logs(cluster, *arguments):
    command = ["exec", "deploy/lockstep-operator", "--", "lockstep", "logs", *arguments]
    return cluster.kubectl(*command, namespace=SYSTEM).stdout


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_pytorch_resumes_after_a_pod_is_deleted_and_keeps_its_traceback(cluster, image):
    run, files = yaml.safe_load_all(MANIFEST.read_text())
    run["spec"].update(image=image, command=["python", "-c", TROUBLED])
    name, uid = run["metadata"]["name"], cluster.apply(run)
    cluster.apply(files)

    def steps(attempt):
        where = f"run_uid = '{uid}' and attempt = {attempt} and name = 'train/loss'"
        rows = cluster.sql(f"select min(step), max(step) from scalars where {where} group by rank")
        return [(int(row["min"]), int(row["max"])) for row in rows]

    status = cluster.wait(name, 400, phase="Running", attempt=1)
    assert "a bad batch" in status["lastFailure"]["message"]
    wait_for("both ranks to train again", lambda: len(steps(1)) == 2, 300, pause=1)
    victim = f"lockstep.dev/uid={uid},lockstep.dev/rank=1,lockstep.dev/attempt=1"
    cluster.kubectl("delete", "pod", "-l", victim, "--wait=false")
    status = cluster.wait(name, 400, phase="Succeeded")
    assert (status["attempt"], status["restarts"]) == (2, 1)
    cluster.wait_settled(name)
    cluster.kubectl("delete", "trainingrun", name)

    (first, stopped), _ = steps(1)
    assert first == 201 and steps(2) == [(stopped + 1, 1000)] * 2
    (row,) = cluster.sql(f"select min(value) from scalars where run_uid = '{uid}' and name = 'test/accuracy'")
    assert float(row["min"]) > 0.95
    traceback = logs(cluster, name, "--attempt", "0", "--rank", "1")
    assert "Traceback (most recent call last)" in traceback and "ValueError: a bad batch" in traceback

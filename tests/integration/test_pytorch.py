"""The PyTorch example on this machine."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
import yaml

from pytorch_example import MANIFEST, TROUBLED, installation
from support import ROOT, Lockstep, wait_for


@pytest.fixture
def with_pytorch(tmp_path):
    return Lockstep(tmp_path / "home", PATH=f"{installation()}/bin:{os.environ['PATH']}")


def values(lockstep, uid, name):
    where = f"run_uid = '{uid}' and rank = 0 and name = '{name}'"
    return [
        float(row["value"]) for row in lockstep.sql(f"select value from curves where {where} order by step")
    ]


def test_the_manifest_is_valid_and_holds_the_script(lockstep):
    lockstep("validate", MANIFEST)
    _, files = yaml.safe_load_all(MANIFEST.read_text())
    assert files["data"] == {"train.py": (ROOT / "examples/pytorch/train.py").read_text()}


def terminate_rank(uid, rank):
    wanted = {f"LOCKSTEP_RUN_UID={uid}".encode(), f"RANK={rank}".encode()}
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if wanted <= set(path.read_bytes().split(b"\0")):
                return os.kill(int(path.parent.name), signal.SIGTERM)
        except OSError:
            continue
    pytest.fail(f"rank {rank} is not running")


@pytest.mark.full
def test_it_resumes_after_an_exception_and_a_signal_to_the_same_curve(with_pytorch):
    calm = json.loads(with_pytorch("run", MANIFEST, "--json").stdout)
    assert (calm["phase"], calm["attempts"]) == ("Succeeded", 1)
    assert values(with_pytorch, calm["uid"], "test/accuracy")[0] > 0.95

    troubled = f"--set=spec.command={json.dumps(['python', '-c', TROUBLED])}"
    with with_pytorch.start("run", MANIFEST, "--json", troubled) as command:
        try:
            query = "select run_uid from scalars where attempt = 1 limit 1"
            uid = wait_for("attempt 1", lambda: with_pytorch.sql(query), 120, pause=0.3)[0]["run_uid"]
            assert "resuming from step 200" in with_pytorch("logs", uid, "--attempt", 1).stdout
            terminate_rank(uid, 1)
            result = json.loads(command.communicate(timeout=120)[0])
        finally:
            command.kill()
    assert (result["phase"], result["attempts"]) == ("Succeeded", 3)
    assert "ValueError: a bad batch" in with_pytorch("logs", uid, "--attempt", 0, "--rank", 1).stdout
    (last,) = with_pytorch.sql("select max(step) from scalars where attempt = 1")
    assert re.search(
        f"resuming from step {last['max']}$", with_pytorch("logs", uid, "--attempt", 2).stdout, re.M
    )
    assert values(with_pytorch, uid, "train/loss") == values(with_pytorch, calm["uid"], "train/loss")


@pytest.mark.full
def test_it_runs_under_torchrun(with_pytorch):
    def losses(program, processes):
        command = json.dumps([program, "train.py", "--steps", "50"])
        settings = [f"--set=spec.command={command}", f"--set=spec.processesPerWorker={processes}"]
        result = json.loads(with_pytorch("run", MANIFEST, "--json", *settings).stdout)
        assert (result["phase"], result["attempts"]) == ("Succeeded", 1)
        return values(with_pytorch, result["uid"], "train/loss")

    four = losses("torchrun", 2)
    assert len(four) == 50 and four == pytest.approx(losses("python", 1), rel=1e-3)

"""The PyTorch example, and the PyTorch that scripts/setup installs."""

import os
from pathlib import Path

from support import ROOT, unavailable

MANIFEST = ROOT / "manifests/examples/pytorch-ddp.yaml"

# Runs the script as it is. Attempt 0 breaks on rank 1, and attempt 1 is slow enough to be disturbed.
TROUBLED = """
import os, runpy, time
from torch.optim.optimizer import register_optimizer_step_post_hook

attempt, steps = os.environ["LOCKSTEP_ATTEMPT"], []

def after_step(*_):
    steps.append(None)
    if (attempt, os.environ["RANK"], len(steps)) == ("0", "1", 250):
        raise ValueError("a bad batch")
    if attempt == "1":
        time.sleep(0.3)

register_optimizer_step_post_hook(after_step)
runpy.run_path("train.py", run_name="__main__")
"""


def installation():
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/pytorch"
    if not (folder / "bin/python").exists():
        unavailable("needs PyTorch, from `scripts/setup pytorch`")
    return folder

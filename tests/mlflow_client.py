"""The stock MLflow client that scripts/setup installs."""

import os
from pathlib import Path

from support import unavailable

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true"}


def python():
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/mlflow-client"
    if not (folder / "bin/python").exists():
        unavailable("needs MLflow's client, from `scripts/setup mlflow`")
    return folder / "bin/python"

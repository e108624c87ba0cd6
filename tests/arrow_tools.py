"""The Python that scripts/setup installs with pyarrow, pandas, Pillow, onnx and onnxruntime."""

import os
import subprocess
from pathlib import Path

from support import unavailable


def python():
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/arrow"
    if not (folder / "bin/python").exists():
        unavailable("needs pyarrow and onnxruntime, from `scripts/setup arrow`")
    return folder / "bin/python"


def run(script, *arguments, timeout=150):
    """Runs a script, given as a Path or as source text, and returns what it printed."""
    source = [script] if isinstance(script, Path) else ["-c", script]
    command = [python(), "-B", *source, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert result.returncode == 0, result.stderr
    return result.stdout

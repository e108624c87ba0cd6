"""Real PyTorch-BigGraph, in the Python that LOCKSTEP_TEST_PBG names. A `config` is PBG's own, as a dict."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Config = dict[str, Any]


def lack() -> str | None:
    """Why it cannot be run, or None."""
    if Path(os.environ.get("LOCKSTEP_TEST_PBG", "")).is_file():
        return None
    return "needs PyTorch-BigGraph, in the Python that LOCKSTEP_TEST_PBG names (see docs/testing.md)"


def require() -> None:
    """Skips a test without it. Mark such a test `full`."""
    if reason := lack():
        from support import unavailable

        unavailable(reason)


def _call(
    action: str, config: Config, timeout: float, variables: Mapping[str, str] | None = None, **arguments: Any
) -> tuple[Any, str]:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer.json"
        request = {"action": action, "config": config, "arguments": arguments, "answer": answer}
        with subprocess.Popen(
            [os.environ["LOCKSTEP_TEST_PBG"], "-B", Path(__file__).with_name("pbg_runner.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
        ) as process:
            try:
                log, _ = process.communicate(json.dumps(request, default=str), timeout=timeout)
            finally:
                with contextlib.suppress(ProcessLookupError):  # Its workers outlive a failure.
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            raise RuntimeError(f"PyTorch-BigGraph failed:\n{log[-4000:]}")
        return json.loads(answer.read_text()), log


def config_for(
    folder: Path, partitions: int = 1, operator: str = "complex_diagonal", **settings: Any
) -> Config:
    """Dynamic relations over one type, with FOLDER/entities, FOLDER/train and FOLDER/checkpoint."""
    return {
        "entity_path": folder / "entities",
        "edge_paths": [folder / "train"],
        "checkpoint_path": folder / "checkpoint",
        "entities": {"all": {"num_partitions": partitions}},
        "relations": [{"name": "all_edges", "lhs": "all", "rhs": "all", "operator": operator}],
        "dynamic_relations": True,
        "global_emb": False,
        "dimension": 32,
        "comparator": "dot",
        "loss_fn": "softmax",
        "lr": 0.1,
        "eval_fraction": 0,
        "hogwild_delay": 0,
        "workers": 1,
        **settings,
    }


def config_of(checkpoint: Path, entities: Path | None = None) -> Config:
    """A checkpoint's own config, wherever the checkpoint has been moved to."""
    config = json.loads((checkpoint / "config.json").read_text())
    return {**config, "checkpoint_path": checkpoint, "entity_path": entities or checkpoint / "entities"}


def import_edges(
    config: Config,
    lists: Mapping[Path, Path],
    columns: Sequence[int | None] = (0, 1, 2, None),
    timeout: float = 600,
) -> None:
    """Makes each folder of `lists` from its TSV file. `columns` are head, relation, tail and weight."""
    named = {str(folder): source for folder, source in lists.items()}
    _call("import_edges", config, timeout, lists=named, columns=columns)


def train(config: Config, timeout: float = 600, variables: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Returns the `seconds` without Python's start, the `log`, and the lines of its `stats` file."""
    answer, log = _call("train_model", config, timeout, variables)
    stats = Path(config["checkpoint_path"]) / "training_stats.json"
    lines = stats.read_text().splitlines() if stats.exists() else []
    return {**answer, "log": log, "stats": [json.loads(line) for line in lines]}


def evaluate(
    config: Config, edges: Path, known: Iterable[Path] | None = None, timeout: float = 600
) -> dict[str, float]:
    """Ranks among all entities of a partition, and returns mrr, r1, r10, r50, pos_rank and edges.

    With `known`, those folders and `edges` are filtered out. That needs one partition and relation entry.
    """
    everything = {
        **config,
        "edge_paths": [edges],
        "relations": [{**relation, "all_negs": True} for relation in config["relations"]],
        "num_batch_negs": 0,
        "num_uniform_negs": 0,
        "workers": 1,
    }
    figures: dict[str, float]
    figures, _ = _call("evaluate", everything, timeout, known=None if known is None else [edges, *known])
    return figures


def export(config: Config, entities: Path, relations: Path, timeout: float = 600) -> None:
    _call("export", config, timeout, entities=entities, relations=relations)

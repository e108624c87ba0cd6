"""Graph embeddings against PyTorch-BigGraph on FB15k-237: edges a second, and the time to its MRR."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

import pbg

from bench.harness import BUILD, Bench, Command, Failed, Unavailable, output
from bench.results import SPEED, Result, Row, ratio

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
PEER = "PBG at its best"
SPLITS = ("train", "valid", "test")
ITS_MRR = 0.304


@dataclass(frozen=True)
class Settings:
    """Of ComplEx with dynamic relations and the softmax loss."""

    dimension: int
    batch_negatives: int
    uniform_negatives: int
    epochs: int
    regularization: float = 0
    rate: float = 0.1
    batch: int = 1000
    schedule: str = "constant"  # The peer has no other.


LIGHT = Settings(100, 50, 50, epochs=4)
THOROUGH = Settings(200, 50, 500, epochs=6, regularization=0.05)
TUNED = Settings(200, 0, 240, epochs=6, regularization=0.05, rate=0.3, schedule="cosine")


@dataclass
class Outcome:
    seconds: float
    rate: float
    checkpoint: Path


@dataclass
class PeerSetup:
    batch: int = 1000
    variables: dict[str, str] = field(default_factory=dict)
    aids: str = "its usual environment"


@contextlib.contextmanager
def peer_failures() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, subprocess.TimeoutExpired) as failure:
        raise Failed(str(failure)) from None


def import_graph(bench: Bench) -> Path:
    """The peer imports it, and both train on its files."""
    archive = Path(os.environ.get("LOCKSTEP_TEST_DATA", "")) / "fb15k-237/FB15k-237.tar.gz"
    if not archive.is_file():
        raise Unavailable("needs fb15k-237/FB15k-237.tar.gz in the folder that LOCKSTEP_TEST_DATA names")
    if reason := pbg.lack():
        raise Unavailable(reason)
    folder = bench.scratch / "fb15k-237"
    folder.mkdir()
    with tarfile.open(archive) as members:
        for split in SPLITS:
            if not (member := members.extractfile(f"{split}.txt")):
                raise Failed(f"{split}.txt in {archive} is not a file")
            lines = member.readlines()
            (folder / f"{split}.txt").write_bytes(b"".join(lines[: max(1, int(SCALE * len(lines)))]))
    with peer_failures():
        pbg.import_edges(
            pbg.config_for(folder), {folder / split: folder / f"{split}.txt" for split in SPLITS}
        )
    return folder


def train_ours(bench: Bench, folder: Path, settings: Settings) -> Outcome:
    run = bench.train(
        {
            "workers": 1,
            "data": {"train": {"path": folder / "train"}, "entities": folder / "entities"},
            "model": {
                "type": "graph",
                "operator": "complex_diagonal",
                "comparator": "dot",
                "loss": "softmax",
                "dimension": settings.dimension,
                "batchNegatives": settings.batch_negatives,
                "uniformNegatives": settings.uniform_negatives,
                "regularization": settings.regularization,
            },
            "optimizer": {"learningRate": settings.rate, "schedule": {"type": settings.schedule}},
            "training": {"epochs": settings.epochs, "batchSize": settings.batch, "threads": 2},
        }
    )
    return Outcome(run.seconds, run.rate, Path(run.report["checkpoint"]))


def train_theirs(folder: Path, settings: Settings, variables: dict[str, str]) -> Outcome:
    """Its rate is that of its own log, which leaves out loading and saving, after the first epoch."""
    config = pbg.config_for(
        folder,
        workers=2,
        dimension=settings.dimension,
        num_batch_negs=settings.batch_negatives,
        num_uniform_negs=settings.uniform_negatives,
        regularization_coef=settings.regularization,
        lr=settings.rate,
        num_epochs=settings.epochs,
        batch_size=settings.batch,
    )
    shutil.rmtree(config["checkpoint_path"], ignore_errors=True)
    with peer_failures():
        report = pbg.train(config, variables=variables)
    epochs = re.findall(r"Trained (\d+) edges in ([\d.]+) s", report["log"])[1:]
    rate = sum(int(edges) for edges, _ in epochs) / sum(float(seconds) for _, seconds in epochs)
    return Outcome(report["seconds"], rate, config["checkpoint_path"])


def best_peer_setup(folder: Path) -> PeerSetup:
    """Starts from the best that we know. A change must gain more than an epoch's noise to replace it."""
    aids, variables = "glibc keeping freed memory", dict.fromkeys(
        ["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], str(2**30)
    )
    if "AuthenticAMD" in Path("/proc/cpuinfo").read_text():
        aids += " and MKL's kernels for Intel CPUs"
        variables["LD_PRELOAD"] = str(BUILD / "tests/bench/mkl_any_vendor/libmkl_any_vendor.so")
    setups = [PeerSetup(batch, variables, aids) for batch in (1000, 3000, 10000)] + [PeerSetup()]
    rates = [
        train_theirs(folder, replace(LIGHT, epochs=2, batch=setup.batch), setup.variables).rate
        for setup in setups
    ]
    rates[0] *= 1.05
    return setups[rates.index(max(rates))]


def edges_a_second(bench: Bench, folder: Path, setup: PeerSetup, peer: str) -> Row:
    settings = replace(LIGHT, batch=setup.batch)
    runs = bench.in_turn(
        {
            "ours": partial(train_ours, bench, folder, settings),
            "theirs": partial(train_theirs, folder, settings, setup.variables),
        }
    )
    ours, theirs = ([run.rate for run in side] for side in runs.values())
    what = f"Graph, batches of {setup.batch:,}"
    return Row(what, "edges/s", ours, peer, theirs, ratio(ours, theirs), SPEED, at_least=5)


def time_to_mrr(bench: Bench, folder: Path, setup: PeerSetup) -> list[Row]:
    def scored(train: Callable[[], Outcome]) -> tuple[float, float]:
        outcome = train()
        known = [part for split in SPLITS for part in ("--known", str(folder / split))]
        arguments: Command = [
            outcome.checkpoint,
            "--data",
            folder / "test",
            "--entities",
            folder / "entities",
            *known,
        ]
        return (
            outcome.seconds,
            json.loads(output(bench.lockstep("evaluate", *arguments, "--json")))["test/mrr"],
        )

    runs = bench.in_turn(
        {
            "tuned": partial(scored, partial(train_ours, bench, folder, TUNED)),
            "same": partial(scored, partial(train_ours, bench, folder, THOROUGH)),
            "theirs": partial(scored, partial(train_theirs, folder, THOROUGH, setup.variables)),
        }
    )
    tuned, same, theirs = ([seconds for seconds, _ in side] for side in runs.values())
    tuned_mrr, same_mrr, their_mrr = ([mrr for _, mrr in side] for side in runs.values())
    return [
        Row(f"Graph to MRR {ITS_MRR}", "s", tuned, PEER, theirs, ratio(theirs, tuned), SPEED, at_least=3),
        Row(
            f"Test MRR; lowest less {ITS_MRR}",
            "",
            tuned_mrr,
            PEER,
            their_mrr,
            min(tuned_mrr) - ITS_MRR,
            at_least=0,
        ),
        Row("Graph, PBG's settings", "s", same, PEER, theirs, ratio(theirs, same), SPEED),
        Row("Test MRR", "", same_mrr, PEER, their_mrr, median(same_mrr) - median(their_mrr)),
    ]


def against_pbg(bench: Bench) -> Result:
    folder = import_graph(bench)
    setup = best_peer_setup(folder)
    rows = [
        edges_a_second(bench, folder, PeerSetup(), "PBG as installed"),
        edges_a_second(bench, folder, setup, PEER),
        *time_to_mrr(bench, folder, setup),
    ]
    return Result(rows, [f"At its best, PBG runs with {setup.aids}."])

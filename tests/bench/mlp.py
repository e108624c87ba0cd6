"""The Fashion-MNIST MLP: against PyTorch DDP, against its own matrix products, and on too few cores."""

import itertools
import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from bench import memory
from bench.harness import BUILD, Bench, Command, need, output
from bench.results import SPEED, Result, Row, ratio

FASHION = Path("/usr/share/datasets/fashion-mnist")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"
PROGRAMS = BUILD / "tests/bench"
WIDTHS = [784, 256, 128, 10]
BATCH = 256
EPOCHS = 5


def fashion(workers: int, epochs: int, seed: int = 0, **more: Any) -> dict[str, Any]:
    def split(name: str) -> dict[str, Path]:
        return {
            "path": FASHION / f"{name}-images-idx3-ubyte.gz",
            "labels": FASHION / f"{name}-labels-idx1-ubyte.gz",
        }

    return {
        "workers": workers,
        "seed": seed,
        "data": {"train": split("train"), "test": split("t10k")},
        "model": {"type": "mlp", "hidden": WIDTHS[1:-1]},
        "optimizer": {"type": "adam", "learningRate": 0.001},
        "training": {"epochs": epochs, "batchSize": BATCH, "threads": 1},
        **more,
    }


@dataclass
class TorchSetup:
    flags: list[str]
    any_vendor: bool = False

    def __str__(self) -> str:
        return f"`{' '.join(self.flags)}`" + ", with MKL's kernels for Intel CPUs" * self.any_vendor

    @property
    def variables(self) -> dict[str, str]:
        preload = str(PROGRAMS / "mkl_any_vendor/libmkl_any_vendor.so") if self.any_vendor else ""
        return {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "LD_PRELOAD": preload}

    def command(self, epochs: int, seed: int = 0) -> Command:
        python, script = need(CACHE / "pytorch/bin/python"), Path(__file__).with_name("torch_mlp.py")
        return [python, "-I", script, FASHION, f"--epochs={epochs}", f"--seed={seed}", *self.flags]

    def train(self, epochs: int, seed: int = 0) -> Any:
        return json.loads(output(self.command(epochs, seed), **self.variables).splitlines()[-1])


def best_torch_setup() -> TorchSetup:
    """Starts from the best that we know. A change must gain more than an epoch's noise to replace it."""
    usual = ["--bind", "--batch-policy"]
    amd = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    changes = [[*usual, "--static-graph"], [*usual, "--bucket-mb=0.1"], ["--bind"]]
    setups = [TorchSetup(flags, amd) for flags in [usual, *changes]] + [TorchSetup(usual)] * amd
    rates = [setup.train(1)["rate"] for setup in setups]
    rates[0] *= 1.1
    return setups[rates.index(max(rates))]


def against_torch(bench: Bench) -> Result:
    setup = best_torch_setup()
    our_seeds, their_seeds = itertools.count(), itertools.count()

    def train_ours() -> Any:
        run = bench.train(fashion(2, EPOCHS, next(our_seeds)))
        return {"rate": run.rate, "accuracy": run.report["metrics"]["test/accuracy"]}

    runs = bench.in_turn({"ours": train_ours, "theirs": lambda: setup.train(EPOCHS, next(their_seeds))})
    peer = f"PyTorch {runs['theirs'][0]['version']} DDP"
    ours, theirs = ([run["rate"] for run in side] for side in runs.values())
    speed = Row("MLP, 2 ranks", "samples/s", ours, peer, theirs, ratio(ours, theirs), SPEED, at_least=3)
    ours, theirs = ([100 * run["accuracy"] for run in side] for side in runs.values())
    what = f"Test accuracy, {EPOCHS} epochs"
    accuracy = Row(what, "%", ours, peer, theirs, mean(ours) - mean(theirs), at_least=-0.5)
    return Result([speed, accuracy, *memory_rows(bench, setup, peer)], [f"PyTorch's setup: {setup}."])


def memory_rows(bench: Bench, setup: TorchSetup, peer: str) -> list[Row]:
    peak = memory.peak(bench.run_command(fashion(2, EPOCHS)))
    bench.await_database_stop()
    ours, theirs = [peak.programs_mib], [memory.peak(setup.command(1), **setup.variables).programs_mib]
    return [
        Row("Peak memory", "MiB", ours, peer, theirs, ratio(ours, theirs), "the memory", at_most=0.2),
        Row("The private Postgres, apart", "MiB", [peak.postgres_mib]),
    ]


def products_rate() -> float:
    """On the best kernel, since OpenBLAS picks a generic one on a CPU that it does not know."""
    flags = Path("/proc/cpuinfo").read_text().split()
    kernels = [name for name, flag in [("Haswell", "avx2"), ("SkylakeX", "avx512vl")] if flag in flags]
    command = [need(PROGRAMS / "matrix_products/matrix_products"), str(BATCH), *map(str, WIDTHS)]
    return max(map(float, [output(command), *(output(command, OPENBLAS_CORETYPE=name) for name in kernels)]))


def against_products(bench: Bench) -> Result:
    subjects = {"ours": lambda: bench.train(fashion(1, 3)).rate, "theirs": products_rate}
    ours, theirs = bench.in_turn(subjects).values()
    peer = "its products alone, OpenBLAS"
    return Result([Row("MLP, 1 rank", "samples/s", ours, peer, theirs, ratio(ours, theirs), SPEED, 0.8)])


def crowded(bench: Bench) -> Result:
    runs = bench.in_turn({workers: partial(bench.train, fashion(workers, 3)) for workers in (4, 2)})
    four, two = ([run.rate for run in side] for side in runs.values())
    what = "MLP, 4 ranks on 2 cores"
    return Result([Row(what, "samples/s", four, "2 ranks", two, ratio(four, two), "the rate", at_least=0.7)])


def first_step(bench: Bench) -> Result:
    def measure() -> float:
        run = bench.train(fashion(2, 1))
        query = f"select extract(epoch from min(time)) from scalars where run_uid = '{run.report['uid']}'"
        return bench.value(query) - run.began

    seconds = [measure() for _ in range(bench.repeats)]
    return Result([Row("Command to first step, MLP", "s", seconds, value=ratio(seconds, [1]), at_most=1)])

"""How long training stops for a checkpoint."""

import shutil

from bench.harness import Bench
from bench.mlp import fashion
from bench.results import Result, Row, ratio

HIDDEN = [15500, 15500]  # 253 million weights.
STEP = 2


def pause_against_write(bench: Bench) -> Result:
    spec = fashion(2, 1)
    spec["data"] = {"train": spec["data"]["test"]}
    spec["model"]["hidden"] = HIDDEN
    spec["training"].update(batchSize=32, maxSteps=STEP + 1)
    spec["checkpoint"] = {"everySteps": STEP}

    def measure() -> list[float]:
        mine = f"run_uid = '{bench.train(spec).report['uid']}' and step = {STEP}"
        shutil.rmtree(bench.home / "runs")
        query = "select value from scalars where {} and name = 'time/checkpoint_{}'"
        return [bench.value(query.format(mine, part)) for part in ("pause", "write")]

    pauses, writes = (list(side) for side in zip(*(measure() for _ in range(bench.repeats))))
    what = "Pause to save 1 GB of weights and Adam's 2 GB"
    return Result(
        [Row(what, "s", pauses, "the write", writes, ratio(pauses, writes), "the time", at_most=0.2)]
    )

"""What holds for every strategy."""

import os
import signal

import pytest
import yaml

from integration.local_runs import await_step, checkpoints_of, outcome_of, signal_rank, started
from support import ROOT, manifest, wait_for
from tables import make_rows, write_csv

STRATEGIES = ["allreduce", "local-sgd", "easgd", "asgd", "downpour", "parameter-server"]


@pytest.mark.full
@pytest.mark.parametrize("settings", ["defaults", "example"])
@pytest.mark.parametrize("workers", [2, 4])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_fashion_mnist_reaches_87_percent(lockstep, strategy, workers, settings):
    """With nothing but the data and the model's type, and with one line of the first example changed."""
    document = yaml.safe_load((ROOT / "manifests/examples/fashion-mlp.yaml").read_text())
    if settings == "defaults":
        document["spec"] = {"data": document["spec"]["data"], "model": {"type": "mlp"}}
    else:
        document["spec"]["goal"]["atLeast"] = 0.87
    document["spec"].update(workers=workers, sync={"strategy": strategy})
    result = lockstep.run(document)
    print(strategy, workers, settings, result["metrics"]["test/accuracy"], "at step", result["steps"])
    assert result["metrics"]["test/accuracy"] >= 0.87 and result["attempts"] == 1


@pytest.mark.full
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_run_goes_on_after_a_stall_a_crash_and_a_suspension(lockstep, tmp_path, strategy):
    name = f"troubled-{strategy}"
    document = manifest(
        name,
        workers=3,
        data={"train": write_csv(tmp_path / "rows", *make_rows(rows=204))},
        model={"type": "mlp", "hidden": [16]},
        training={"epochs": 1000000, "batchSize": 6, "threads": 1},
        checkpoint={"everySteps": 500, "keep": 1000},
        sync={"strategy": strategy},
        stallSeconds=4,
    )

    def await_checkpoint(attempt):
        wait_for(
            "a checkpoint", lambda: list(lockstep.home.glob(f"runs/{name}/*/attempt-{attempt}/*.h5")), 60
        )

    def suspend(process, attempt):
        await_checkpoint(attempt)
        os.killpg(process.pid, signal.SIGINT)
        result = outcome_of(process, status=1)
        assert result["reason"] == "Interrupted" and result["checkpoint"].endswith(f"{result['steps']}.h5")
        return result

    with started(lockstep, tmp_path, document) as process:
        for attempt, (rank, number) in enumerate([(2, signal.SIGSTOP), (0, signal.SIGKILL)]):
            await_checkpoint(attempt)
            signal_rank(lockstep, rank, number, attempt)
        suspend(process, 2)
    with started(lockstep, tmp_path, document, "--resume") as process:
        result = suspend(process, 3)

    events = lockstep.sql(f"select reason, message from events where run_uid = '{result['uid']}'")
    blamed = {event["reason"]: event["message"][:7] for event in events}
    assert (blamed["Stalled"], blamed["Crashed"]) == ("rank 2 ", "rank 0 ")
    # An attempt that began anew would have saved the early steps again.
    names = [path.name for path in checkpoints_of(lockstep, name)]
    assert names == sorted(set(names)) and result["samples"] == 6 * result["steps"]


@pytest.mark.full
@pytest.mark.parametrize("frozen", [0, 1, 2])
@pytest.mark.parametrize("strategy", ["asgd", "parameter-server"])
def test_a_timeout_names_the_frozen_rank_among_constant_meetings(lockstep, tmp_path, strategy, frozen):
    """Its peers then wait in different places: some for its server, and some for those."""
    rows = write_csv(tmp_path / "rows", *make_rows())
    document = manifest(
        "frozen-meeting",
        workers=3,
        data={"train": rows, "test": rows},
        model={"type": "mlp", "hidden": [300]},
        training={"epochs": 1000000, "batchSize": 6, "threads": 1},
        evaluation={"everySteps": 1},
        sync={"strategy": strategy, "timeoutSeconds": 3},
        maxRestarts=0,
    )
    with started(lockstep, tmp_path, document) as process:
        await_step(process)
        signal_rank(lockstep, frozen, signal.SIGSTOP)
        result = outcome_of(process, status=1)
    assert result["reason"] == "PeerLost" and f"rank {frozen} did not arrive" in result["message"]

"""Local runs that tests disturb while they go on."""

import json
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

from processes import find_process
from support import wait_for

POINT = '{"name": "loss", "value": 0.5, "step": 1}'
REPORT = f"curl -fsS --noproxy '*' -o /dev/null -d '{POINT}' $LOCKSTEP_METRICS_URL/v1/scalars"


@contextmanager
def started(lockstep, folder, document, *arguments):
    path = folder / f"{document['metadata']['name']}.json"
    path.write_text(json.dumps(document, default=str))
    process = lockstep.start("run", path, "--json", *arguments, start_new_session=True)
    try:
        yield process
    finally:
        process.kill()
        process.communicate(timeout=60)


def await_step(process):
    assert any(" step " in line for line in iter(process.stderr.readline, ""))


def outcome_of(process, status=0, timeout=180):
    output, errors = process.communicate(timeout=timeout)
    assert process.returncode == status, errors
    return json.loads(output)


def checkpoints_of(lockstep, name, pattern="*.h5"):
    return sorted(lockstep.home.glob(f"runs/{name}/*/attempt-*/{pattern}"))


def signal_rank(lockstep, rank, number, attempt=0, program="lockstep-worker"):
    os.kill(wait_for(program, lambda: find_process(lockstep.home, program, rank, attempt)), number)


def reasons_of(lockstep, uid):
    return [
        row["reason"]
        for row in lockstep.sql(f"select reason from events where run_uid = '{uid}' order by time")
    ]


def bits_of(result):
    return Path(result["checkpoint"]).read_bytes()


def forget_the_end(lockstep, result, keep_step):
    """Makes a finished run look as if its command had been killed after the checkpoint at `keep_step`."""
    folder = Path(result["checkpoint"]).parent
    for path in folder.glob("step-*"):
        if int(path.stem.split("-")[1]) > keep_step:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    resource = json.loads((folder.parent / "run.json").read_text())
    resource["status"]["phase"] = "Running"
    (folder.parent / "run.json").write_text(json.dumps(resource))


def blame_for_freezing(lockstep, folder, document, rank):
    """Freezes that rank until the run restarts. Gives the message of the event Stalled."""
    with started(lockstep, folder, document) as process:
        await_step(process)
        signal_rank(lockstep, rank, signal.SIGSTOP)
        signal_rank(lockstep, rank, 0, attempt=1)  # Only waits for it.
        process.terminate()
        result = outcome_of(process, status=1)
    assert result["attempts"] >= 2
    events = lockstep.sql(
        f"select message from events where run_uid = '{result['uid']}' and reason = 'Stalled'"
    )
    return events[0]["message"]

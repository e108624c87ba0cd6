"""Two ranks share rank 0's run. Attempt 0 says FINISHED and then dies; attempt 1 takes the run up again."""

import os
import time
from pathlib import Path

import mlflow

rank, attempt = int(os.environ["RANK"]), int(os.environ["LOCKSTEP_ATTEMPT"])
shared = Path(os.environ["LOCKSTEP_CHECKPOINT_DIR"])


def wait_for(name):
    deadline = time.monotonic() + 60
    while not (shared / name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


mlflow.set_experiment("ranks")
if (rank, attempt) == (0, 0):
    mlflow.start_run()
    (shared / "draft").write_text(mlflow.active_run().info.run_id)
    (shared / "draft").rename(shared / "id")
else:
    wait_for("id")
    mlflow.start_run(run_id=(shared / "id").read_text())

assert mlflow.active_run().data.params == ({"rank": str(rank)} if attempt else {})
mlflow.log_param("rank", rank)
mlflow.log_metric("loss", rank, step=attempt)
mlflow.log_text("x", f"{attempt}-{rank}.txt")
(shared / f"logged-{attempt}-{rank}").touch()
wait_for(f"logged-{attempt}-{1 - rank}")
if rank == 0:
    mlflow.end_run()
os._exit(3 if attempt == 0 else 0)

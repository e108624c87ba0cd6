"""Logs with the stock client to $MLFLOW_TRACKING_URI, and prints points a second: singly, and in batches."""

import importlib
import random
import sys
import time

mlflow = importlib.import_module("mlflow")  # It is not installed where the types are checked.
SERIES, BATCH_POINTS = 100, 1000


def main(singles: int, batches: int) -> None:
    client = mlflow.MlflowClient()
    with mlflow.start_run() as run:
        mlflow.log_metric("warm-up", 0)
        began = time.perf_counter()
        for step in range(singles):
            mlflow.log_metric("single", random.random(), step=step)
        between = time.perf_counter()
        for first in range(0, batches * BATCH_POINTS, BATCH_POINTS):
            now = int(time.time() * 1000)
            numbers = range(first, first + BATCH_POINTS)
            points = [
                mlflow.entities.Metric(f"series{n % SERIES}", random.random(), now, n // SERIES)
                for n in numbers
            ]
            client.log_batch(run.info.run_id, points)
        print(singles / (between - began), batches * BATCH_POINTS / (time.perf_counter() - between))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

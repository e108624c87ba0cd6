"""PyTorch DDP on made-up rows. It reports to Lockstep, saves as it goes and on SIGTERM, and resumes."""

import argparse
import collections
import contextlib
import http.client
import json
import os
import signal
import sys
import threading
import time
import uuid
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

FEATURES, CLASSES, BATCH = 32, 10, 256
TEACHER = torch.randn(FEATURES, CLASSES, generator=torch.Generator().manual_seed(0))


class Reporter:
    """Posts to the agent from a thread. While the agent is away it keeps the newest reports."""

    def __init__(self, enabled):
        self.address = os.environ.get("LOCKSTEP_METRICS_URL", "").removeprefix("http://") if enabled else ""
        self.points, self.checkpoints = collections.deque(maxlen=100_000), collections.deque(maxlen=100)
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self.deliver, daemon=True)
        if self.address:
            self.thread.start()

    def scalar(self, name, step, value):
        self.points.append({"name": name, "step": step, "value": float(value), "time": time.time()})

    def checkpoint(self, step, path):
        self.checkpoints.append({"step": step, "path": str(path), "bytes": path.stat().st_size})

    def close(self):
        self.closing.set()
        if self.address:
            self.thread.join(5)

    def deliver(self):
        last = False
        while not last:
            last = self.closing.wait(0.2)
            while self.checkpoints:
                self.post("checkpoints", self.checkpoints.popleft())
            while count := min(len(self.points), 5000):
                self.post("scalars", [self.points.popleft() for _ in range(count)])

    def post(self, route, body):
        headers = {"Idempotency-Key": uuid.uuid4().hex}  # So that trying again adds nothing twice.
        while True:
            agent = http.client.HTTPConnection(self.address, timeout=5)
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(agent):
                agent.request("POST", f"/v1/{route}", json.dumps(body), headers)
                if agent.getresponse().status < 500:
                    return
            time.sleep(0.5)


def rows(seed, count):
    """They depend on the seed alone, so the step is all that a checkpoint needs of the data."""
    features = torch.randn(count, FEATURES, generator=torch.Generator().manual_seed(seed))
    return features, (features @ TEACHER).argmax(1)


def save(path, step, model, optimizer):
    """The rename makes it atomic: a crash leaves the old checkpoint or the new one."""
    draft = path.with_suffix(f".draft{os.environ.get('LOCKSTEP_ATTEMPT', '')}")
    with open(draft, "wb") as file:
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def resume(path, model, optimizer):
    """Returns the step. One rank reads, so that all start alike whatever the volume shows each."""
    saved = [torch.load(path) if dist.get_rank() == 0 and path.exists() else None]
    dist.broadcast_object_list(saved)
    if not saved[0]:
        return 0
    model.load_state_dict(saved[0]["model"])
    optimizer.load_state_dict(saved[0]["optimizer"])
    print(f"resuming from step {saved[0]['step']}")
    return saved[0]["step"]


def take_step(step, parallel, optimizer, told_to_stop):
    """Returns the whole batch's loss, and whether any rank was told to stop: all must stop at one step."""
    rank, size = dist.get_rank(), dist.get_world_size()
    features, labels = (part[rank::size] for part in rows(step, BATCH))
    loss = torch.nn.functional.cross_entropy(parallel(features), labels, reduction="sum") / BATCH
    optimizer.zero_grad()
    (loss * size).backward()  # DDP takes the mean over ranks.
    optimizer.step()
    totals = torch.tensor([loss.item(), float(told_to_stop)])
    dist.all_reduce(totals)
    return totals[0].item(), totals[1].item() > 0


def train(options, reporter):
    """Returns whether it reached the last step."""
    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 128), torch.nn.ReLU(), torch.nn.Linear(128, CLASSES)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    path = Path(os.environ.get("LOCKSTEP_CHECKPOINT_DIR", "."), "latest.pt").absolute()
    step, stopping = resume(path, model, optimizer), False
    parallel = DistributedDataParallel(model)
    while step < options.steps and not stopping:
        step += 1
        loss, stopping = take_step(step, parallel, optimizer, bool(signals))
        reporter.scalar("train/loss", step, loss)
        if dist.get_rank() == 0 and (stopping or step == options.steps or step % options.save_every == 0):
            save(path, step, model, optimizer)
            reporter.checkpoint(step, path)
    if step >= options.steps:
        features, labels = rows(2**32 - 1, 10_000)
        reporter.scalar("test/accuracy", step, (model(features).argmax(1) == labels).float().mean())
    return step >= options.steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--save-every", type=int, default=200)
    options = parser.parse_args()
    dist.init_process_group("gloo")
    # Each worker has an agent, which takes its scalars as the sign that it is at work. One process tells it.
    reporter = Reporter(enabled=os.environ.get("LOCAL_RANK", "0") == "0")
    with contextlib.closing(reporter):
        finished = train(options, reporter)
    dist.barrier()  # So that no rank's exit cuts rank 0's last save short.
    dist.destroy_process_group()
    return 0 if finished else 128 + signal.SIGTERM


if __name__ == "__main__":
    sys.exit(main())

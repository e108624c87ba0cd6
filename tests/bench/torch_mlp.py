"""The Fashion-MNIST MLP on PyTorch DDP, as fast and as small as we can make it. Prints one JSON object.

The second rank is forked after the imports and the data, so that the two share those pages, and there is no
launcher process. Pixels stay bytes until a batch is drawn.
"""

import argparse
import gzip
import json
import os
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn

RANKS, BATCH, WARM_UP_STEPS = 2, 256, 30


def read_idx(path, header, *shape):
    with gzip.open(path) as file:
        count = int.from_bytes(file.read(header)[4:8], "big")
        values = torch.empty(count, *shape, dtype=torch.uint8)
        view = memoryview(values.numpy()).cast("B")
        for at in range(0, len(view), 1 << 20):  # In pieces, so that there is never a second copy.
            file.readinto(view[at : at + (1 << 20)])
    return values


def read_split(folder, name):
    images = read_idx(f"{folder}/{name}-images-idx3-ubyte.gz", 16, 784)
    return images, read_idx(f"{folder}/{name}-labels-idx1-ubyte.gz", 8).long()


def make_network():
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 128), nn.ReLU(True), nn.Linear(128, 10)
    )


def batches(rows, rank, options):
    order = torch.Generator().manual_seed(options.seed)
    for _ in range(options.epochs):
        for batch in torch.randperm(rows, generator=order).split(BATCH):
            yield batch.chunk(RANKS)[rank]


def train(network, images, labels, rank, options):
    """Returns the samples a second of all ranks."""
    model = nn.parallel.DistributedDataParallel(
        network,
        gradient_as_bucket_view=True,
        static_graph=options.static_graph,
        broadcast_buffers=False,
        bucket_cap_mb=options.bucket_mb,
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001, fused=True)
    for step, batch in enumerate(batches(len(labels), rank, options)):
        if step in (0, WARM_UP_STEPS):
            began, samples = time.perf_counter(), 0
        inputs = images.index_select(0, batch).float().mul_(1 / 255)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels.index_select(0, batch)).backward()
        optimizer.step()
        samples += RANKS * len(batch)
    return samples / (time.perf_counter() - began)


@torch.inference_mode()
def accuracy(network, images, labels):
    guesses = torch.cat([network(part.float() / 255).argmax(1) for part in images.split(BATCH)])
    return (guesses == labels).double().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bucket-mb", type=float, default=25)
    parser.add_argument("--static-graph", action="store_true")
    parser.add_argument("--bind", action="store_true", help="keep each rank on a core of its own")
    parser.add_argument("--batch-policy", action="store_true", help="keep Gloo's threads from preempting")
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    training, test = read_split(options.folder, "train"), read_split(options.folder, "t10k")
    network = make_network()
    torch.optim.Adam(network.parameters())  # Its first use imports much of PyTorch: share that too.
    with tempfile.TemporaryDirectory() as folder:
        child = os.fork()
        rank = 0 if child else 1
        if options.bind:
            os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
        if options.batch_policy:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
        rate = train(network, *training, rank, options)
        dist.barrier()
        if not child:
            os._exit(0)
        os.waitpid(child, 0)
    print(json.dumps({"rate": rate, "accuracy": accuracy(network, *test), "version": torch.__version__}))


if __name__ == "__main__":
    main()

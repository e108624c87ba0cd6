"""The time of one step's exchange: transfers × latency + bytes ÷ bandwidth. See docs/performance.md."""

import math
from dataclasses import dataclass

import numpy as np

from bench.results import number, table

FILE_ROUND_BYTES = 8 * 2**20


@dataclass
class Work:
    """What one member of an exchange does."""

    transfers: float
    bytes: float


@dataclass
class Medium:
    latency: float  # Seconds a transfer.
    bandwidth: float  # Bytes a second, for one member.

    def seconds(self, work: Work) -> float:
        return work.transfers * self.latency + work.bytes / self.bandwidth


def work(medium: str, size: int, members: int, one_round: bool = False) -> Work:
    """A step has two rounds. A plain all-reduce on two ranks moves the same bytes in one."""
    if members == 1:
        return Work(0, 0)
    rounds, fetched = 1 if one_round else 2, 2 * size * (members - 1) / members
    if medium == "file":
        return Work(rounds * members * math.ceil(size / FILE_ROUND_BYTES), fetched + size)
    return Work(rounds * (members - 1), fetched)


def fit(points: list[tuple[Work, float]]) -> Medium:
    """Least squares on the relative error, since the times span four orders of magnitude."""
    terms = np.array([[done.transfers / seconds, done.bytes / seconds] for done, seconds in points])
    latency, seconds_a_byte = np.linalg.lstsq(terms, np.ones(len(points)), rcond=None)[0]
    return Medium(float(latency), float(1 / seconds_a_byte))


# Assumptions, not measurements: a cluster with 25 Gbit/s Ethernet and a good file server.
MAPPED, TCP, FILE = Medium(0.3e-6, 8e9), Medium(20e-6, 2e9), Medium(500e-6, 1e9)
NODE_BANDWIDTH, SERVER_BANDWIDTH = 3e9, 5e9


def through_files(size: int, members: int, nodes: int) -> float:
    bandwidth = min(FILE.bandwidth, NODE_BANDWIDTH * nodes / members, SERVER_BANDWIDTH / members)
    return Medium(FILE.latency, bandwidth).seconds(work("file", size, members))


def predict(size: int, workers: int, nodes: int) -> dict[str, float]:
    neighbours = workers // nodes
    share_off_node = (workers - neighbours) / (workers - 1)
    bandwidth = min(TCP.bandwidth, NODE_BANDWIDTH / neighbours / share_off_node if nodes > 1 else math.inf)
    return {
        "volume": MAPPED.seconds(work("mapped", size, neighbours)) + through_files(size, nodes, nodes),
        "file": through_files(size, workers, nodes),
        "tcp": Medium(TCP.latency, bandwidth).seconds(work("tcp", size, workers)),
    }


def predictions() -> str:
    rows = []
    for megabytes in (1, 100):
        for workers, nodes in [(8, 1), (8, 8), (64, 8), (512, 64)]:
            seconds = predict(megabytes * 10**6, workers, nodes)
            best = min(seconds, key=seconds.__getitem__)
            times = [f"{number(1000 * time, 2)} ms" for time in seconds.values()]
            rows.append([f"{megabytes} MB", str(workers), str(nodes), *times, f"`{best}`"])
    assumed = (
        f"Predicted, not measured. Assumed for one rank: a mapping of {describe(MAPPED)}, TCP of "
        f"{describe(TCP)} and a volume of {describe(FILE)}. A node's network carries "
        f"{NODE_BANDWIDTH / 1e9:g} GB/s, and the file server {SERVER_BANDWIDTH / 1e9:g} GB/s in all."
    )
    header = ["Model", "Workers", "Nodes", "`volume`", "`file`", "`tcp`", "Fastest"]
    return f"{assumed}\n\n{table(header, rows)}"


def describe(medium: Medium) -> str:
    return f"{medium.latency * 1e6:g} µs and {medium.bandwidth / 1e9:g} GB/s"

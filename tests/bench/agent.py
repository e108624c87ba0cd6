"""The agent, from HTTP through its spool into a Postgres that syncs and allows 100 connections."""

import contextlib
import json
import os
import random
import re
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from bench.harness import BUILD, LOCKSTEP, Bench, Failed, output
from bench.mlp import fashion
from bench.results import Result, Row, Samples, ratio
from integration.agents import Agent, point
from integration.postgres import Database, Postgres, psql

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
POINTS, REQUEST_POINTS, WRITERS = int(3_000_000 * SCALE), 1000, 2
STEADY_SECONDS, CROWD_SECONDS = max(20 * SCALE, 2), max(int(40 * SCALE), 8)


def request(points: list[Any], key: str) -> bytes:
    body = json.dumps(points).encode()
    head = f"POST /v1/scalars HTTP/1.1\r\nIdempotency-Key: {key}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def await_acknowledgement(connection: socket.socket) -> None:
    if not (reply := connection.recv(4096)).startswith(b"HTTP/1.1 200"):
        raise Failed(f"the agent answered {reply!r}")


def connect(agent: Any) -> socket.socket:
    return socket.create_connection(("127.0.0.1", agent.port), timeout=60)


def peak_megabytes(agent: Any) -> float:
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def cpu_seconds(agent: Any) -> float:
    threads = Path(f"/proc/{agent.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextlib.contextmanager
def lone_agent(database: Any) -> Iterator[tuple[Any, str]]:
    """It samples this process. Also gives the run's UID."""
    uid = database.put_run()
    with Agent(database.grant(uid), uid) as agent:
        agent.follow(os.getpid())
        yield agent, uid


def await_points(database: Any, uid: str, count: int) -> None:
    deadline, query = time.monotonic() + 300, f"SELECT sum(points) FROM series WHERE run_uid = '{uid}'"
    while database.rows(query) != [(str(count),)]:
        if time.monotonic() > deadline:
            raise Failed(f"{count} points did not arrive")
        time.sleep(0.2)


def flood(database: Any, outage: bool) -> list[float]:
    """Points a second, from the first request to the last point in Postgres, and the peak of memory."""
    template = request(
        [point(n // 100, f"series/{n % 100}", random.random()) for n in range(REQUEST_POINTS)], "KEY"
    )
    each = POINTS // REQUEST_POINTS // WRITERS
    with lone_agent(database) as (agent, uid):

        def write(writer: int) -> None:
            with connect(agent) as connection:
                for number in range(each):
                    connection.sendall(template.replace(b"KEY", b"%d/%d" % (writer, number), 1))
                    await_acknowledgement(connection)

        began, total = time.perf_counter(), each * WRITERS * REQUEST_POINTS
        with database.server.stopped() if outage else contextlib.nullcontext():
            with ThreadPoolExecutor(WRITERS) as pool:
                list(pool.map(write, range(WRITERS)))
        await_points(database, uid, total)
        return [total / (time.perf_counter() - began), peak_megabytes(agent)]


def steady(database: Any, requests_a_second: int, size: int) -> list[float]:
    """Percent of a core, and the peak of memory."""
    with lone_agent(database) as (agent, uid), connect(agent) as connection:
        connection.sendall(request([point(0)], "first"))
        await_acknowledgement(connection)
        await_points(database, uid, 1)
        began, used = time.monotonic(), cpu_seconds(agent)
        for step in range(int(STEADY_SECONDS * requests_a_second)):
            time.sleep(max(began + (step + 1) / requests_a_second - time.monotonic(), 0))
            if size:
                connection.sendall(request([point(step, f"series/{n}") for n in range(size)], str(step)))
                await_acknowledgement(connection)
        return [100 * (cpu_seconds(agent) - used) / (time.monotonic() - began), peak_megabytes(agent)]


def report_each_second(connections: list[socket.socket], sent: list[list[float]]) -> None:
    began = time.monotonic()
    for step in range(CROWD_SECONDS):
        for rank, connection in enumerate(connections):
            time.sleep(max(began + step + rank / len(connections) - time.monotonic(), 0))
            if step:
                await_acknowledgement(connection)
            sent[rank].append(time.monotonic())
            connection.sendall(request([point(step)], str(step)))


def crowd(database: Any, count: int) -> list[float]:
    """The longest wait until a reader saw a point, and how often that reader could not connect."""
    uid = database.put_run(workers=count)
    url, query = database.grant(uid), f"SELECT rank, points FROM lockstep.series WHERE run_uid = '{uid}'"
    sent: list[list[float]] = [[] for _ in range(count)]
    seen, longest, refusals = [0] * count, 0.0, 0
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        ranks = {"LOCKSTEP_WORKERS": str(count)}
        agents = [stack.enter_context(Agent(url, uid, rank=rank, env=ranks)) for rank in range(count)]
        writer = pool.submit(report_each_second, [stack.enter_context(connect(a)) for a in agents], sent)
        deadline = time.monotonic() + CROWD_SECONDS + 120
        while min(seen) < CROWD_SECONDS:
            time.sleep(0.2)
            answer = psql(database.url, query, check=False)
            refusals += answer.returncode != 0
            for rank, points in (map(int, line.split(",")) for line in answer.stdout.split()[1:]):
                if points > seen[rank]:
                    longest, seen[rank] = max(longest, time.monotonic() - sent[rank][seen[rank]]), points
            if (writer.done() and writer.exception()) or time.monotonic() > deadline:
                raise Failed(f"not all points arrived: {writer.exception()}")
    return [longest, refusals]


def training(bench: Bench, database: Any, outage: bool) -> float:
    head = {"apiVersion": "lockstep.dev/v1alpha1", "kind": "TrainingRun", "metadata": {"name": "outage"}}
    path = bench.scratch / "outage.json"
    path.write_text(json.dumps({**head, "spec": fashion(2, max(int(10 * SCALE), 1))}, default=str))
    variables = {
        "LOCKSTEP_HOME": str(bench.scratch / "outage"),
        "LOCKSTEP_DATABASE_URL": database.url,
        "LOCKSTEP_SYNC_SECONDS": "0",
    }
    with database.server.stopped() if outage else contextlib.nullcontext():
        report = json.loads(output([LOCKSTEP, "run", path, "--json"], **variables))
    output([LOCKSTEP, "sync"], **variables)
    if not database.rows(f"SELECT 1 FROM series WHERE run_uid = '{report['uid']}'"):
        raise Failed("the run's points did not arrive")
    return float(report["samplesPerSecond"])


def bounded(what: str, unit: str, samples: Samples, **target: Any) -> Row:
    return Row(what, unit, samples, value=median(samples), **target)


def columns(samples: list[list[float]]) -> list[Samples]:
    return [list(column) for column in zip(*samples)]


def one_agent(bench: Bench, database: Any) -> list[Row]:
    samples = bench.in_turn(
        {
            "flood": lambda: flood(database, outage=False),
            "outage": lambda: flood(database, outage=True),
            "idle": lambda: steady(database, 1, 0),
            "single": lambda: steady(database, 100, 1),
            "batched": lambda: steady(database, 5, 20),
            "bare": lambda: [float(output([BUILD / "tests/bench/bare_sync", bench.scratch / "synced"]))],
        }
    )
    flooded, outage, idle, single, batched, bare = (columns(each) for each in samples.values())
    return [
        bounded("through one agent into Postgres", "points/s", flooded[0], at_least=100_000),
        bounded("CPU, sampling only", "% of a core", idle[0], at_most=1),
        bounded("CPU, 100 points a second in 5 requests", "% of a core", batched[0], at_most=1),
        bounded("CPU, 100 points a second in 100 requests", "% of a core", single[0], at_most=1),
        Row("CPU of a bare loop of 100 syncs a second", "% of a core", bare[0]),
        bounded("memory, sampling only", "MB", idle[1], at_most=16),
        bounded("memory, 100 points a second", "MB", single[1], at_most=16),
        bounded("memory, at full speed", "MB", flooded[1], at_most=16),
        bounded(f"memory, {POINTS:,} points in an outage", "MB", outage[1], at_most=16),
    ]


def many_agents(bench: Bench, database: Any) -> list[Row]:
    samples = bench.in_turn({50: lambda: crowd(database, 50), 500: lambda: crowd(database, 500)})
    few, many = columns(samples[50]), columns(samples[500])
    return [
        bounded("slowest point to show, 50 agents", "s", few[0], at_most=2),
        bounded("slowest point to show, 500 agents", "s", many[0], at_most=10),
        bounded("a reader's refused logins meanwhile", "", many[1], at_most=0),
    ]


def during_outage(bench: Bench, database: Any) -> list[Row]:
    rates = bench.in_turn(
        {False: lambda: training(bench, database, False), True: lambda: training(bench, database, True)}
    )
    what, share = "training with Postgres down", ratio(rates[True], rates[False])
    return [Row(what, "samples/s", rates[True], "up", rates[False], share, "the rate", at_least=0.97)]


def delivery(bench: Bench) -> Result:
    server = Postgres(durable=True)
    try:
        database = Database(server)
        database.tool("migrate")
        return Result(
            [row for part in (one_agent, many_agents, during_outage) for row in part(bench, database)]
        )
    finally:
        server.remove()

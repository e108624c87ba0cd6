"""Eight writers send numbered points while Postgres and the agents are mistreated."""

import contextlib
import http.client
import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from integration.agents import Agent, point
from integration.postgres import Database, Postgres

WRITERS, AGENTS, SECONDS = 8, 4, 600
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))


def post(port, body, key, read_reply):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        with contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("POST", "/v1/scalars", body, {"Idempotency-Key": key})
            return read_reply and connection.getresponse().status == 200
    return False


def write(writer, port, count, pace):
    """Sends each request until it is acknowledged. Some replies are lost, and some requests come again."""
    chance, sent, step = random.Random(f"{SEED}/{writer}"), [], 0
    deadline = time.monotonic() + SECONDS
    while step < count:
        size = min(chance.choice([1, 10, 100, 400]), count - step)
        body = json.dumps([point(n, f"writer/{writer}", n) for n in range(step, step + size)])
        sent.append((body, f"{writer}/{step}"))
        for request in [sent[-1], *(chance.choices(sent) if chance.random() < 0.2 else [])]:
            while not post(port, *request, read_reply=chance.random() > 0.2):
                assert time.monotonic() < deadline
                time.sleep(0.005)
        step += size
        pace(step / count)


def signal_server(server, number):
    """The postmaster, and its children, which are in process groups of their own."""
    pid = server.process.pid
    os.kill(pid, signal.SIGSTOP)
    for each in [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, number)


def start_after_kill(server):
    """A new server refuses to start until the old one's children have gone."""
    signal_server(server, signal.SIGKILL)
    server.process.wait(60)
    time.sleep(0.3)
    server.start()


def freeze(server):
    signal_server(server, signal.SIGSTOP)
    time.sleep(0.7)
    signal_server(server, signal.SIGCONT)


def restart(server):
    with server.stopped():
        pass


@pytest.fixture
def server():
    """Its own, since a killed one may not come back."""
    server = Postgres()
    yield server
    server.remove()


@pytest.mark.parametrize("points, rounds", [(40000, 3), pytest.param(1000000, 24, marks=pytest.mark.full)])
def test_every_acknowledged_point_is_stored_exactly_once(server, tmp_path, points, rounds):
    database = Database(server)
    database.tool("migrate")
    uid = database.put_run(workers=AGENTS)
    url, chance, each = database.grant(uid), random.Random(SEED), points // WRITERS
    allowed = 0.0

    def pace(share):
        """Keeps the writers busy through all rounds, however fast the machine is."""
        while share > allowed:
            time.sleep(0.005)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(WRITERS) as pool:

        def start(rank, port=None):
            small_segments = {"LOCKSTEP_SPOOL_LIMIT_BYTES": str(points * 10)}
            return stack.enter_context(
                Agent(url, uid, folder=tmp_path, rank=rank, port=port, env=small_segments)
            )

        agents = [start(rank) for rank in range(AGENTS)]
        writers = [pool.submit(write, n, agents[n % AGENTS].port, each, pace) for n in range(WRITERS)]
        try:
            for turn in range(rounds):
                for rank in chance.sample(range(AGENTS), 3):
                    allowed += 1 / (4 * rounds)
                    time.sleep(chance.uniform(0.005, 0.3) ** 2 * 3)
                    agents[rank].kill()
                    agents[rank] = start(rank, agents[rank].port)
                allowed += 1 / (4 * rounds)
                time.sleep(chance.uniform(0.2, 0.6))
                [start_after_kill, freeze, restart][turn % 3](server)
        finally:
            allowed = 1
        for writer in writers:
            writer.result(SECONDS)
        for agent in agents:
            agent.stop()
            assert agent.undelivered() == 0
    query = (
        "SELECT count(*), count(DISTINCT step), max(step) + 1 FROM scalars WHERE value = step GROUP BY name"
    )
    assert database.rows(query) == [(str(each),) * 3] * WRITERS
    assert (
        database.rows("SELECT reason FROM events WHERE reason IN ('SpoolDamaged', 'MetricsRejected')") == []
    )
    assert list(tmp_path.glob("*/*")) == []

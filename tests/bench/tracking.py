"""MLflow's stock client against the agent, and against MLflow's own server on the same Postgres."""

import contextlib
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.harness import BUILD, Bench, Failed, need, output, started
from bench.many_runs import postgres
from bench.memory import sample
from bench.results import SPEED, Result, Row, ratio
from bench.store import SCALE, STORE_TOOL, Database

SERVER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/mlflow-server/bin"
SINGLES, BATCHES = max(int(1000 * SCALE), 1), max(int(50 * SCALE), 1)
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}


@dataclass
class Tracker:
    port: int
    pid: int

    def log(self) -> list[float]:
        command = [need(SERVER / "python"), str(Path(__file__).with_name("mlflow_logger.py"))]
        variables = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{self.port}", **QUIET}
        return list(map(float, output([*command, str(SINGLES), str(BATCHES)], **variables).split()))


@contextlib.contextmanager
def mlflow_server(bench: Bench, socket_folder: str) -> Iterator[Tracker]:
    """One worker and no job runner: for one client, that is both its fastest and its smallest."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [need(SERVER / "mlflow"), "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri=postgresql+psycopg2://postgres@/mlflow?host={socket_folder}"]
    command += [f"--artifacts-destination={bench.scratch}/mlflow", "--uvicorn-opts=--no-access-log"]
    log = bench.scratch / "mlflow.log"  # A pipe that nobody reads would fill, and stall the server.
    command = ["sh", "-c", 'exec "$@" >"$0" 2>&1', str(log), *command]
    with started(command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", **QUIET) as server:
        deadline = time.monotonic() + 120
        while server.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        else:
            raise Failed(f"MLflow's server did not start:\n{log.read_text()[-2000:]}")
        yield Tracker(port, server.pid)


@contextlib.contextmanager
def agent(bench: Bench, database: Database) -> Iterator[Tracker]:
    """Has delivered everything once the block ends."""
    own = {"RUN_UID": "mlflow", "RUN_NAME": "mlflow", "ATTEMPT": "0", "RANK": "0", "WORKERS": "1"}
    own |= {"RUN_DIR": str(bench.scratch / "tracked"), "DATABASE_URL": database.add_run("mlflow")}
    variables = os.environ | {f"LOCKSTEP_{name}": value for name, value in own.items()}
    command, pipe = [str(BUILD / "bin/lockstep-agent"), "--local"], subprocess.PIPE
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe) as process:
        try:
            if not (ports := process.stdout and process.stdout.readline().split()):
                raise Failed("the agent did not start")
            yield Tracker(int(ports[0]), process.pid)
            process.communicate(timeout=60)
        finally:
            process.kill()


def peak_resident_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def against_mlflow(bench: Bench) -> Result:
    points = bench.repeats * (1 + SINGLES + 1000 * BATCHES)
    with postgres() as url:
        ours, theirs = Database(url), Database(f"{url} dbname=mlflow")
        output([STORE_TOOL, url, "migrate"])
        ours.psql("CREATE DATABASE mlflow")
        their_size = "SELECT pg_total_relation_size('public.metrics')"
        with mlflow_server(bench, re.findall(r"host=(\S+)", url)[0]) as peer, agent(bench, ours) as own:
            empty = ours.stored_bytes(), int(theirs.psql(their_size))
            rates = bench.in_turn({"ours": own.log, "theirs": peer.log})
            memory = [sample(own.pid).programs_mib], [sample(peer.pid).programs_mib]
            peak = peak_resident_mb(own.pid)
        stored = ours.psql("SELECT count(*) FROM scalars"), theirs.psql("SELECT count(*) FROM public.metrics")
        if list(map(int, stored)) != [points, points]:
            raise Failed(f"{points} points were logged to each, but Lockstep and MLflow have {stored}")
        sizes = [(ours.stored_bytes() - empty[0]) / points], [
            (int(theirs.psql(their_size)) - empty[1]) / points
        ]

    def row(what: str, unit: str, own: list[float], peer: list[float], ratio_of: str) -> Row:
        return Row(what, unit, own, "MLflow 3.10", peer, ratio(own, peer), ratio_of)

    own_singly, own_batched = ([turn[kind] for turn in rates["ours"]] for kind in (0, 1))
    peer_singly, peer_batched = ([turn[kind] for turn in rates["theirs"]] for kind in (0, 1))
    return Result(
        [
            row("log_metric", "points/s", own_singly, peer_singly, SPEED),
            row("log_batch of 1,000", "points/s", own_batched, peer_batched, SPEED),
            row("on disk", "bytes a point", *sizes, "the size"),
            row("memory (PSS)", "MiB", *memory, "the memory"),
            Row("the agent's peak resident memory", "MB", [peak], value=peak, at_most=16),
        ]
    )

"""Starting programs, and taking turns."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()
LOCKSTEP = BUILD / "bin/lockstep"
TIMEOUT_SECONDS = 300

Command = Sequence[str | Path]
Key = TypeVar("Key")
Value = TypeVar("Value")


class Unavailable(Exception):
    """This machine lacks something that a section needs."""


class Failed(Exception):
    """A program under measurement failed."""


def need(program: str | Path) -> str:
    if not (found := shutil.which(program)):
        raise Unavailable(f"needs {program}")
    return str(found)


@contextlib.contextmanager
def started(command: Command, **variables: str) -> Iterator["subprocess.Popen[str]"]:
    """Whatever is still running on the way out is stopped, with its process group."""
    pipe, environment = subprocess.PIPE, os.environ | variables
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        text=True,
        env=environment,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            for stop in (signal.SIGTERM, signal.SIGKILL):
                if process.poll() is None:
                    os.killpg(process.pid, stop)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(10)


def finish(process: "subprocess.Popen[str]", seconds: float = TIMEOUT_SECONDS) -> str:
    try:
        out, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired as late:
        raise Failed(str(late)) from None
    if process.returncode != 0:
        raise Failed(f"{process.args!r} ended with status {process.returncode}:\n{(out + errors)[-2000:]}")
    return out


def output(command: Command, **variables: str) -> str:
    with started(command, **variables) as process:
        return finish(process)


@dataclass
class Run:
    """One whole `lockstep run`."""

    began: float  # Seconds since 1970.
    seconds: float
    report: dict[str, Any]

    @property
    def rate(self) -> float:
        return float(self.report["samplesPerSecond"])


class Bench:
    def __init__(self, scratch: Path, repeats: int) -> None:
        self.scratch = scratch
        self.repeats = repeats
        self.home = scratch / "home"

    def in_turn(self, subjects: Mapping[Key, Callable[[], Value]]) -> dict[Key, list[Value]]:
        """Goes round the subjects, forwards and then backwards, so that drift favours none."""
        samples: dict[Key, list[Value]] = {key: [] for key in subjects}
        for repeat in range(self.repeats):
            for key in list(subjects)[:: -1 if repeat % 2 else 1]:
                samples[key].append(subjects[key]())
        return samples

    def lockstep(self, *arguments: str | Path) -> Command:
        return ["env", "-u", "LOCKSTEP_DATABASE_URL", f"LOCKSTEP_HOME={self.home}", LOCKSTEP, *arguments]

    def run_command(self, spec: Mapping[str, Any]) -> Command:
        """Also makes the database if need be, and leaves it stopped, as a user's next command finds it."""
        if not self.home.exists():
            self.value("select 1")
        path = self.scratch / "run.json"
        head = {"apiVersion": "lockstep.dev/v1alpha1", "kind": "TrainingRun", "metadata": {"name": "bench"}}
        path.write_text(json.dumps({**head, "spec": spec}, default=str))
        return self.lockstep("run", path, "--json")

    def train(self, spec: Mapping[str, Any], wrapper: Command = ()) -> Run:
        command = [*wrapper, *self.run_command(spec)]
        began, clock = time.time(), time.perf_counter()
        report = output(command)
        run = Run(began, time.perf_counter() - clock, json.loads(report))
        self.await_database_stop()
        return run

    def value(self, query: str) -> float:
        text = output(self.lockstep("sql", query)).splitlines()[1]
        self.await_database_stop()
        return float(text)

    def await_database_stop(self) -> None:
        """The server outlives its last command by a moment, which must not fall into the next timing."""
        deadline = time.monotonic() + 60
        while (self.home / "postgres/server/data/postmaster.pid").exists():
            if time.monotonic() > deadline:
                raise Failed(f"the database in {self.home} did not stop")
            time.sleep(0.02)

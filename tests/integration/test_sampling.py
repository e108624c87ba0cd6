"""The agent's CPU and memory, against what the kernel gave a worker that burns a known amount."""

import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from integration.agents import Agent, identity
from support import unavailable, wait_for

MEBIBYTE = 2**20

# After a line on stdin: 300 MiB, of which a child shares 200 and owns 100, and 1.5 s of CPU over three
# processes, of which one ends early. Then it prints the CPU time that the kernel charged, and waits.
BURNER = """
import os, sys, time

def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass

sys.stdin.readline()
idle = time.process_time()
shared = b"x" * (200 << 20)
read, write = os.pipe()
if not os.fork():
    own = b"y" * (100 << 20)
    burn(0.5)
    os.write(write, str(time.process_time()).encode())
    sys.stdin.read()
    os._exit(0)
if not os.fork():
    burn(0.5)
    os._exit(0)
burn(0.5)
brief = os.wait3(0)[2]
lasting = float(os.read(read, 99))
print(idle, time.process_time() + lasting + brief.ru_utime + brief.ru_stime, flush=True)
sys.stdin.read()
os.wait()
"""


@contextmanager
def worker(code, environment=None, prefix=(), **options):
    if prefix and environment:  # As in a container, it is in its cgroup before it looks like a worker.
        prefix, environment = [*prefix, "env", *(f"{k}={v}" for k, v in environment.items())], {}
    command = [*prefix, sys.executable, "-S", "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes, **options) as process:
        yield process


def check_burn(database, agent, burner, source):
    def count_rows():
        return int(database.rows("SELECT count(*) FROM resources")[0][0])

    wait_for("a first row", count_rows, pause=0.2)
    print("go", file=burner.stdin, flush=True)
    idle_seconds, total_seconds = map(float, burner.stdout.readline().split())
    burnt_at = database.rows("SELECT now()")[0][0]
    query = f"SELECT count(*) >= 2 FROM resources WHERE time > '{burnt_at}'"
    wait_for("a row at rest", lambda: database.rows(query) == [("t",)], pause=0.2)
    assert agent.stop() == ""

    columns = (
        "cpu_cores, extract(epoch FROM time - lag(time) OVER (ORDER BY time)), cpu_seconds, memory_bytes"
    )
    rows = [
        list(map(float, row)) for row in database.rows(f"SELECT {columns} FROM resources ORDER BY time")[1:]
    ]
    burnt_seconds = sum(cores * seconds for cores, seconds, _, _ in rows)
    assert burnt_seconds == pytest.approx(total_seconds - idle_seconds, rel=0.1)
    assert rows[-1][2] == pytest.approx(total_seconds, rel=0.1)
    assert rows[-1][0] < 0.05
    assert rows[-1][3] == pytest.approx(300 * MEBIBYTE, rel=0.1)
    assert database.rows("SELECT DISTINCT rank, source FROM resources") == [("1", source)]


def test_a_process_tree(database):
    uid = database.put_run()
    with Agent(database.grant(uid), uid, rank=1) as agent, worker(BURNER) as burner:
        agent.follow(burner.pid)
        check_burn(database, agent, burner, "processes")


@pytest.fixture
def cgroup():
    """New cgroup v1 folders below this process's own."""
    folders = {}
    try:
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            leaf = f"{path}/lockstep-test-{uuid.uuid4().hex}"
            for name in {"cpu", "cpuacct", "memory"} & set(controllers.split(",")):
                folder = Path(f"/sys/fs/cgroup/{name}{leaf}").resolve()
                if os.access(folder.parent, os.W_OK):
                    folder.mkdir(exist_ok=True)
                    folders[name] = folder
        if len(folders) != 3:
            pytest.skip("needs a writable cgroup v1")
        yield folders
    finally:
        for folder in set(folders.values()):
            wait_for("an empty cgroup", lambda: not (folder / "cgroup.procs").read_text())
            folder.rmdir()


def entering(cgroup):
    script = 'for group in "$1" "$2" "$3"; do echo $$ > "$group"/cgroup.procs; done; shift 3; exec "$@"'
    return ["sh", "-c", script, "sh", *cgroup.values()]


def worker_environment(uid, rank):
    return {**identity(uid, rank=rank), "LOCKSTEP_METRICS_URL": "http://127.0.0.1:7570"}


def test_a_container_is_found_and_read_from_its_cgroup(database, cgroup):
    uid = database.put_run()
    with (
        Agent(database.grant(uid), uid, pod=True, rank=1) as agent,
        worker("import sys; sys.stdin.read()", worker_environment(uid, 0)),
        worker(BURNER, worker_environment(uid, 1), entering(cgroup)) as burner,
    ):
        check_burn(database, agent, burner, "cgroup1")


def test_a_container_that_meets_its_limits(database, cgroup, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_SAMPLE_SECONDS", "0.2")
    (cgroup["cpu"] / "cpu.cfs_quota_us").write_text("10000")
    for name in ("limit_in_bytes", "memsw.limit_in_bytes"):
        if (cgroup["memory"] / f"memory.{name}").exists():
            (cgroup["memory"] / f"memory.{name}").write_text(str(32 * MEBIBYTE))
    uid = database.put_run()
    glutton = f"""
import sys
while "throttled_time 0" in open("{cgroup['cpu']}/cpu.stat").read():
    pass
sys.stdin.readline()
b"x" * (200 << 20)
"""
    with Agent(database.grant(uid), uid, pod=True) as agent:
        with worker(glutton, worker_environment(uid, 0), entering(cgroup)) as victim:
            wait_for("a row", lambda: database.rows("SELECT 1 FROM resources"), pause=0.2)
            print("go", file=victim.stdin, flush=True)
            assert victim.wait(timeout=30) == -9
        agent.stop()
    columns = "cpu_limit_cores, throttled_seconds > 0, memory_limit_bytes, oom_kills, memory_peak_bytes"
    ((*last, peak),) = database.rows(f"SELECT {columns} FROM resources ORDER BY time DESC LIMIT 1")
    assert last == ["0.1", "t", str(32 * MEBIBYTE), "1"]
    assert int(peak) == pytest.approx(32 * MEBIBYTE, rel=0.05)


def test_a_local_worker_gives_its_own_totals_and_none_of_the_hosts(database, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_SAMPLE_SECONDS", "0.2")
    uid = database.put_run()
    writer = """
import os, sys, tempfile
b"x" * (100 << 20)
with tempfile.TemporaryFile(dir="/var/tmp") as file:
    file.write(b"x" * (8 << 20))
    os.fsync(file.fileno())
print(dict(line.split() for line in open("/proc/self/io"))["write_bytes:"], flush=True)
sys.stdin.read()
"""
    with Agent(database.grant(uid), uid) as agent, worker(writer) as process:
        written = process.stdout.readline().strip()
        agent.follow(process.pid)
        agent.stop()
    own = "disk_written_bytes, memory_peak_bytes > 1e8, memory_bytes < 5e7"
    hosts = "cpu_limit_cores, throttled_seconds, memory_limit_bytes, oom_kills, network_sent_bytes"
    query = f"SELECT DISTINCT {own}, num_nonnulls({hosts}) FROM resources"
    assert database.rows(query) == [(written, "t", "t", "0")]


def test_a_worker_of_another_user_gives_nulls_and_an_event(database):
    if os.geteuid() != 0:
        unavailable("needs root")
    uid = database.put_run()
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    with (
        Agent(database.grant(uid), uid, pod=True, prefix=powerless) as agent,
        worker("import sys; sys.stdin.read()", worker_environment(uid, 0), user=65534, cwd="/"),
    ):
        wait_for("a row", lambda: database.rows("SELECT rank FROM resources"), pause=0.3)
        assert "same user" in agent.status()["notices"][0]["message"]
        agent.stop()
    assert database.rows("SELECT DISTINCT cpu_cores, memory_bytes FROM resources") == [("", "")]
    assert database.rows("SELECT reason FROM events") == [("ResourcesUnreadable",)]


def test_a_worker_that_lives_a_moment_gets_a_row(database):
    uid = database.put_run()
    with Agent(database.grant(uid), uid) as agent:
        with worker("import time\nwhile time.process_time() < 0.2: pass") as brief:
            agent.follow(brief.pid)
        agent.stop()
    assert database.rows("SELECT max(cpu_cores) > 0, max(memory_bytes) > 1e6 FROM resources") == [("t", "t")]

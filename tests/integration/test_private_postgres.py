"""The Postgres that commands start by themselves."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import BIN, Lockstep, wait_for

STARTED = "SELECT pg_postmaster_start_time()"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A home that only its owner can enter, with an awkward name that is too long for a socket."""
    home = tmp_path_factory.mktemp("closed") / ("it's a, home " * 9)
    home.parent.chmod(0o700)
    return Lockstep(home)


def holders(home):
    """The keeper and every process of the server: they all have server.lock open."""
    lock, found = str(home / "postgres/server.lock"), set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "fd/3") == lock:
                found.add(int(process.name))
        except OSError:
            continue
    return found


def server_pid(home):
    return int((home / "postgres/server/data/postmaster.pid").read_text().split()[0])


@contextmanager
def busy(lockstep):
    """A command that is using the database, because nobody reads its output."""
    with lockstep.start("sql", "SELECT generate_series(1, 100000000)", start_new_session=True) as command:
        try:
            assert command.stdout.readline(), command.stderr.read()
            yield command
        finally:
            command.kill()


@pytest.fixture(autouse=True)
def nothing_is_left(private):
    yield
    wait_for("the server to stop", lambda: not holders(private.home))


def test_commands_that_start_together_leave_nothing_running(private):
    for _ in range(3):
        commands = [private.start("sql", "SELECT count(*) FROM runs") for _ in range(8)]
        assert [command.communicate(timeout=120) for command in commands] == [("count\n0\n", "")] * 8
        assert not holders(private.home)


def test_it_is_shared_and_stops_after_its_last_user_is_killed(private):
    with busy(private):
        assert server_pid(private.home) in holders(private.home)
        assert private.sql(STARTED) == private.sql(STARTED)
    wait_for("the server to stop", lambda: not holders(private.home))


def test_it_outlives_a_ctrl_c_of_the_command_that_started_it(private):
    with busy(private) as first:
        server = server_pid(private.home)
        with busy(private):
            os.killpg(first.pid, signal.SIGINT)
            first.wait(30)
            private("runs")
            assert server_pid(private.home) == server


@pytest.mark.parametrize("victim", ["server", "keeper"])
def test_it_comes_back_after_a_kill(private, victim):
    with busy(private):
        before, server = private.sql(STARTED), server_pid(private.home)
        keeper = int(Path(f"/proc/{server}/stat").read_text().rsplit(")")[-1].split()[1])
        assert keeper in holders(private.home)
        os.kill(server if victim == "server" else keeper, signal.SIGKILL)
        wait_for("the old server to go", lambda: server not in holders(private.home))
        assert private.sql(STARTED) != before


def test_it_is_closed_to_others(private):
    settings = "SELECT current_setting('listen_addresses') AS tcp, current_setting('is_superuser') AS super"
    assert private.sql(settings) == [{"tcp": "", "super": "off"}]
    assert (private.home / "postgres").stat().st_mode & 0o077 == 0


def test_the_users_own_postgres_settings_do_not_reach_it(private):
    settings = {
        "PGHOSTADDR": "127.0.0.1",
        "PGPORT": "1",
        "PGUSER": "x",
        "PGDATA": "/none",
        "PGSSLMODE": "require",
    }
    Lockstep(private.home, PGOPTIONS="-c nonsense=1", **settings)("runs")
    assert '"missing"' in Lockstep(private.home, PGSERVICE="missing")("runs", status=1).stderr


def test_a_server_that_cannot_start_says_why(private):
    private("runs")
    settings = private.home / "postgres/server/data/postgresql.auto.conf"
    settings.write_text("nonsense = 1\n")
    try:
        assert '"nonsense"' in private("runs", status=1).stderr
    finally:
        settings.write_text("")
    private("runs")


def test_an_ordinary_user_gets_one_in_the_xdg_folder():
    with tempfile.TemporaryDirectory() as folder:
        program = shutil.copy(BIN / "lockstep", folder)
        user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        if user:
            os.chown(folder, 65534, 65534)
        subprocess.run([program, "runs"], env={"HOME": folder}, check=True, timeout=120, **user)
        assert Path(folder, ".local/share/lockstep/postgres/server/data/PG_VERSION").exists()

"""`lockstep track` records any program, and changes nothing for it."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import mlflow_client
from integration.local_runs import REPORT
from processes import processes_of
from support import BIN, wait_for

# Prints the name of each signal. After SIGUSR1, which is the last to be sent, it ends with status 0.
LISTENER = """
import signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigtimedwait(wanted, 60).si_signo) != signal.SIGUSR1:
    print(signal.Signals(number).name, flush=True)
while late := signal.sigtimedwait(wanted, 0.1):
    print(signal.Signals(late.si_signo).name, flush=True)
"""


def outcome(database):
    (row,) = database.rows("select phase, reason from runs")
    return row


@contextmanager
def tracked(lockstep, *command, **options):
    with lockstep.start("track", "job", "--", *command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_script_gets_a_run_with_its_provenance(team, database, tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=30).strip()

    script = tmp_path / "train.sh"
    script.write_text("")
    git("init", "-qb", "trunk")
    git("add", "train.sh")
    git("commit", "-qm", "Start")
    script.write_text(f"{REPORT}; echo out; echo errors >&2; sleep 0.3")
    options = ["--label", "team=vision", "--param", "note=a='é'", "--namespace", "lab"]
    command = ["sh", "train.sh", "it's", "mysql://me:hidden@host/db"]
    with open(tmp_path / "output", "a") as output:
        print("earlier", file=output, flush=True)
        process = team.start(
            "track", "job", *options, "--", *command, cwd=tmp_path, stdout=output, stderr=output
        )
        assert process.wait(60) == 0
    assert (tmp_path / "output").read_text() == "earlier\nout\nerrors\n"
    assert database.rows("select namespace, labels ->> 'team', phase from runs") == [
        ("lab", "vision", "Succeeded")
    ]
    assert database.rows("select name, value from scalars") == [("loss", "0.5")]
    assert database.rows("select name, value from params") == [("note", "a='é'")]
    assert database.rows("select 1 from resources where memory_bytes > 0")
    assert team("logs", "lab/job").stdout.endswith("<==\nout\nerrors\n")
    assert {
        ("command", "sh train.sh 'it'\\''s' 'mysql://me:***@host/db'"),
        ("working_folder", str(tmp_path)),
        ("git_commit", git("rev-parse", "HEAD")),
        ("git_branch", "trunk"),
        ("git_dirty", "true"),
    } <= set(database.rows("select name, value from provenance"))
    assert "lockstep run" in team("run", "--resume", "job", status=2).stderr


def test_an_mlflow_script_runs_unchanged_during_an_outage(team, database):
    script = """
import mlflow
with mlflow.start_run():
    mlflow.log_param("depth", 3)
    for step in range(3):
        mlflow.log_metric("loss", 1 / 2**step, step=step)
"""
    team.environment.update(mlflow_client.OFFLINE)
    with database.server.stopped():
        team("track", "job", "--param", "seed=1", "--", mlflow_client.python(), "-c", script)
    team("sync")
    assert database.rows("select name, value from params order by 1") == [("depth", "3"), ("seed", "1")]
    assert database.rows("select value from curves order by step") == [("1",), ("0.5",), ("0.25",)]
    assert outcome(database) == ("Succeeded", "Completed")


def test_arguments_input_and_environment_are_untouched(team):
    script = "import json, os, sys; print(json.dumps([sys.argv[1:], sys.stdin.read(), dict(os.environ)]))"
    arguments = ["", "$(HOME)", "$$", "--help", "--", "a b", "\udcff", *map(str, range(300))]
    team.environment.update(RANK="7", LC_ALL="C.UTF-8")
    process = team("track", "job", "--", sys.executable, "-c", script, *arguments, input="typed")
    seen, typed, variables = json.loads(process.stdout)
    assert (seen, typed, process.stderr) == (arguments, "typed", "")
    changed = {name for name, _ in set(variables.items()) ^ set(team.environment.items())}
    ours = {"RUN_UID", "RUN_NAME", "RUN_DIR", "CHECKPOINT_DIR", "METRICS_URL", "DATABASE_URL"}
    assert {name for name in changed if not name.startswith("MLFLOW_")} == {
        f"LOCKSTEP_{name}" for name in ours
    }
    assert "LOCKSTEP_DATABASE_URL" not in variables


@pytest.mark.parametrize(
    "command, status, reason",
    [
        (["sh", "-c", "exit 137"], 137, "Crashed"),
        (["sh", "-c", "kill -KILL $$"], -signal.SIGKILL, "Crashed"),
        (["no-such-program"], 127, "StartFailed"),
        (["/dev/null"], 126, "StartFailed"),
    ],
)
def test_it_ends_as_the_command_did(team, database, command, status, reason):
    team("track", "job", "--", *command, status=status)
    assert outcome(database) == ("Failed", reason) and not processes_of(team.home)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_and_exit_0_is_then_no_success(team, database, send):
    with tracked(team, sys.executable, "-c", LISTENER) as process:
        assert process.stdout.readline() == "ready\n"
        # Stopped, it cannot pass the signal on so fast that the two would merge.
        process.send_signal(signal.SIGSTOP)
        send(process.pid, signal.SIGTERM)
        heard = process.stdout.readline() if send is os.killpg else ""
        process.send_signal(signal.SIGCONT)
        heard = heard or process.stdout.readline()
        wait_for(
            "it to be taken", lambda: "ShdPnd:\t" + "0" * 16 in open(f"/proc/{process.pid}/status").read()
        )
        process.send_signal(signal.SIGUSR1)
        assert (heard + process.stdout.read(), process.wait(60)) == ("SIGTERM\n", 0)
    assert outcome(database) == ("Failed", "Interrupted")


def test_a_terminal_stays_a_terminal(team, database):
    script = "import os; print(list(map(os.isatty, range(3))), input('name? ').upper())" + LISTENER
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(
            BIN / "lockstep",
            ["lockstep", "track", "job", "--", sys.executable, "-c", script],
            team.environment,
        )
    screen = bytearray()

    def expect(text):
        while text not in screen:
            assert select.select([terminal], [], [], 30)[0], screen
            screen.extend(os.read(terminal, 1024))

    try:
        expect(b"name? ")
        os.write(terminal, b"ada\n")
        expect(b"[True, True, True] ADA\r\nready")
        os.write(terminal, b"\x03")
        expect(b"SIGINT")
        os.kill(pid, signal.SIGTERM)
        expect(b"SIGTERM")
        os.kill(pid, signal.SIGUSR1)
        wait_for("its end", lambda: not processes_of(team.home))
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        os.close(terminal)
    assert (status, screen.count(b"SIGINT")) == (0, 1)


def test_nohup_still_protects_the_command(team):
    command = ["nohup", BIN / "lockstep", "track", "job", "--", "sh", "-c", "kill -HUP $$ $PPID; echo alive"]
    assert subprocess.check_output(command, env=team.environment, timeout=60) == b"alive\n"


def test_killing_track_itself_fails_the_run(team, database):
    with tracked(team, "sh", "-c", f"{REPORT}; echo ready; exec sleep 60") as process:
        assert process.stdout.readline() == "ready\n"
    assert team.sql("select phase, reason from runs") == [{"phase": "Failed", "reason": "Abandoned"}]
    assert database.rows("select value from scalars") == [("0.5",)] and not processes_of(team.home)


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (["job", "echo"], "NAME -- COMMAND"),
        (["--", "echo"], "one name"),
        (["../job", "--", "echo"], "lowercase letters"),
        (["job", "-n", "A B", "--", "echo"], "metadata.namespace"),
        (["job", "--param", "lr", "--", "echo"], "NAME=VALUE"),
    ],
)
def test_bad_usage_starts_nothing(fresh_lockstep, arguments, expected):
    process = fresh_lockstep("track", *arguments, status=2)
    assert expected in process.stderr and not process.stdout and not fresh_lockstep.home.exists()

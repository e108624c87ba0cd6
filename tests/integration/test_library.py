"""liblockstep as its users get it: installed, and found through pkg-config."""

import json
import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from integration.agents import Agent, Gate
from support import BUILD, ROOT, wait_for

EXAMPLE = ROOT / "examples/c"


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD / "lib/client", "--prefix", prefix)
    return next(prefix.rglob("liblockstep.a")).parent


def build(libraries, source, program, compiler=("cc",), static=False):
    variables = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    flags = output("pkg-config", "--cflags", "--libs", *["--static"] * static, "lockstep", env=variables)
    linking = ["-static"] if static else [f"-Wl,-rpath,{libraries}"]
    output(*compiler, "-O2", "-Wall", "-Werror", source, "-o", program, *shlex.split(flags), *linking)
    return program


@pytest.fixture(scope="module")
def user(libraries):
    return build(libraries, ROOT / "tests/library/library_user.c", libraries / "user")


def gang(program, scene, size, folder, transport="volume", **variables):
    """Returns each rank's output and exit status."""
    shared = {
        "LOCKSTEP_WORKERS": str(size),
        "LOCKSTEP_EXCHANGE_DIR": str(folder / "exchange"),
        "LOCKSTEP_TRANSPORT": transport,
        "LOCKSTEP_GANG_SECRET": "a secret for this test",
        "LOCKSTEP_TIMEOUT_SECONDS": "60",
        **variables,
    }
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": folder}
    ranks = [
        subprocess.Popen([program, scene], env={"LOCKSTEP_RANK": str(rank), **shared}, **options)
        for rank in range(size)
    ]
    try:
        return [(rank.communicate(timeout=120)[0].strip(), rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def test_it_exports_its_header_and_needs_little(libraries):
    declared = set(re.findall(r"\b(lockstep_\w+)\(", (ROOT / "lib/client/api/lockstep.h").read_text()))
    for name, table in [("liblockstep.so", "--dynamic"), ("liblockstep.a", "--extern-only")]:
        names = output("nm", table, "--defined-only", "--format=just-symbols", libraries / name)
        assert set(names.split()) == declared
    headers = output("objdump", "-p", libraries / "liblockstep.so")
    assert re.search(r"SONAME +liblockstep\.so\.0\n", headers)
    assert set(re.findall(r"NEEDED +lib(\w+)", headers)) <= {"c", "m", "crypto", "xxhash"}
    used = output("nm", "--undefined-only", "--format=just-symbols", libraries / "liblockstep.a").split()
    assert not {"exit", "_exit", "signal", "sigaction", "cJSON_InitHooks"} & set(used)


def test_it_links_statically_and_from_cpp(libraries, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text("#include <lockstep.h>\nint main() { lockstep *ls; return lockstep_open(&ls); }\n")
    output(build(libraries, source, tmp_path / "cpp", ["clang", "-pedantic", "-std=c++11"]), env={})
    program = build(libraries, EXAMPLE / "train.c", tmp_path / "train", static=True)
    output(program, "10", cwd=tmp_path, env={})
    assert output(program, "20", cwd=tmp_path, env={}) == "resuming from step 10\n"


def test_outside_a_run_it_is_one_rank_and_reports_nothing(user, tmp_path):
    assert output(user, "collectives", env={}) == "0 of 1\n"
    for name in ["old", "new"]:
        (tmp_path / name).touch()
    assert output(user, "reports", env={}, cwd=tmp_path) == ""


@pytest.mark.parametrize("transport", ["volume", "file", "tcp"])
def test_collectives_are_exact_and_leave_no_files(user, tmp_path, transport):
    assert gang(user, "collectives", 3, tmp_path, transport) == [(f"{rank} of 3", 0) for rank in range(3)]
    assert not list(tmp_path.iterdir())


def test_a_rank_that_is_gone_is_named(user, tmp_path):
    assert gang(user, "leave", 2, tmp_path)[0] == ("rank 1 left while others waited for it", 0)
    message, status = gang(user, "die", 2, tmp_path, "tcp")[0]
    assert "rank 1" in message and status == 0


def test_wrong_settings_are_named(user, tmp_path):
    for name, value, cause in [
        ("LOCKSTEP_RANK", "1", "LOCKSTEP_RANK must be a whole number from 0 to 0"),
        ("LOCKSTEP_TIMEOUT_SECONDS", "soon", "LOCKSTEP_TIMEOUT_SECONDS"),
        ("LOCKSTEP_TRANSPORT", "pigeon", "pigeon"),
        ("LOCKSTEP_METRICS_URL", "127.0.0.1", "the agent's URL"),
        ("LOCAL_WORLD_SIZE", "2", "processesPerWorker"),
    ]:
        ((message, status),) = gang(user, "collectives", 1, tmp_path, **{name: value})
        assert cause in message and status == 1


def test_running_out_of_memory_is_an_error_and_not_the_end(user):
    assert int(output(user, "starvation", env={})) > 5


def test_reports_arrive_as_made(user, database, tmp_path):
    (tmp_path / "old").touch()
    (tmp_path / "new").write_text("12345")
    # The least that makes a locale with a decimal comma.
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    (tmp_path / "map").write_text(
        "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n"
    )
    subprocess.run(
        ["localedef", "-c", "-i", "./source", "-f", "./map", "./comma"], cwd=tmp_path, capture_output=True
    )
    comma = {"LOCPATH": str(tmp_path), "LC_NUMERIC": "comma"}
    assert output("/usr/bin/printf", "%.1f", "1", env=comma) == "1,0"
    uid = database.put_run()
    with Agent(database.grant(uid), uid) as agent:
        url = f"http://127.0.0.1:{agent.port}"
        assert gang(user, "reports", 1, tmp_path, LOCKSTEP_METRICS_URL=url, **comma) == [("", 0)]
        assert {"activity": "training", "step": 20000, "loss": 5000}.items() <= agent.status().items()
        agent.stop()
    assert database.rows("SELECT name, step, value FROM scalars WHERE step < 0 ORDER BY step") == [
        ('a "b"\\\né', str(-(2**63)), "0.30000000000000004"),
        ("n" * 1024, "-1", "NaN"),
    ]
    query = "SELECT count(*), count(DISTINCT step) FROM scalars WHERE name = 'loss' AND value = step / 4.0"
    assert database.rows(query) == [("20000", "20000")]
    assert database.rows("SELECT step, path, bytes FROM checkpoints") == [("2", str(tmp_path / "new"), "5")]
    assert database.rows("SELECT name, path, bytes FROM artifacts") == [("new", str(tmp_path / "new"), "5")]
    assert database.rows("SELECT name, to_json(value) FROM params") == [("note", r'"\"é\"\n"')]
    assert database.rows("SELECT value FROM provenance WHERE name = 'data/train'") == [("sha256:00",)]


def test_reports_arrive_once_although_the_agent_dies_before_it_answers(user, database, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).touch()
    uid, gate = database.put_run(), Gate(tmp_path)
    url = database.grant(uid)
    with Agent(url, uid, folder=tmp_path, env=gate.env) as first, ThreadPoolExecutor() as pool:
        first.post({"reason": "Ready"}, "events")
        (segment,) = tmp_path.glob("attempt-0/spool-0/*")
        gate.closed.write_bytes(bytes(10000))  # Lets the checkpoints pass, and holds a batch of points.
        ranks = pool.submit(
            gang, user, "reports", 1, tmp_path, LOCKSTEP_METRICS_URL=f"http://127.0.0.1:{first.port}"
        )
        wait_for("a batch that is written but not acknowledged", lambda: segment.stat().st_size > 10000)
        first.kill()
        with Agent(url, uid, folder=tmp_path, port=first.port) as second:
            assert ranks.result(60) == [("", 0)]
            second.stop()
    assert database.rows("SELECT count(*), count(DISTINCT step) FROM scalars") == [("20002", "20002")]


@pytest.fixture(scope="module")
def example(libraries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    build(libraries, EXAMPLE / "train.c", folder / "train")
    return shutil.copy(EXAMPLE / "train.yaml", folder)


def train(lockstep, example, *settings):
    """Returns the run's result, its loss at each step, and its checkpoint."""
    result = json.loads(lockstep("run", example, "--json", *(f"--set={text}" for text in settings)).stdout)
    curve = lockstep.sql(f"select step, value from curves where run_uid = '{result['uid']}' order by step")
    (row,) = lockstep.sql(f"select checkpoint from runs where uid = '{result['uid']}'")
    return result, curve, Path(row["checkpoint"]).read_bytes()


def test_the_example_resumes_to_the_same_bits_on_each_transport(lockstep, example):
    _, curve, weights = train(lockstep, example)
    assert len(curve) == 1000 and float(curve[-1]["value"]) < 1e-4 < float(curve[0]["value"])
    failing = [
        "sh",
        "-c",
        'test "$LOCKSTEP_ATTEMPT" = 0 || exec ./train 1000; ./train 50; exit $((1 - RANK))',
    ]
    for transport in ["volume", "tcp"]:
        settings = [f"spec.command={json.dumps(failing)}", f"spec.sync.transport={transport}"]
        result, *outcome = train(lockstep, example, *settings)
        assert (result["phase"], result["attempts"], outcome) == ("Succeeded", 2, [curve, weights])
        assert "resuming from step 50" in lockstep("logs", result["uid"], "--attempt", 1).stdout


def test_the_example_saves_when_it_is_stopped(lockstep, example):
    endless = ["--set=metadata.name=c-stopped", '--set=spec.command=["./train", "1000000000"]']
    where = "join runs r on uid = run_uid where r.name = 'c-stopped'"
    with lockstep.start("run", example, *endless) as command:
        try:
            wait_for("a step", lambda: lockstep.sql(f"select 1 from scalars {where} limit 1"), pause=0.2)
        finally:
            command.terminate()
            command.communicate(timeout=60)
    last = lockstep.sql(f"select max(s.step) as step from scalars s {where}")
    assert lockstep.sql(f"select c.step from checkpoints c {where}") == last

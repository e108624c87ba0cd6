"""`lockstep serve` under a reader's role: the time of each call, and the delay until viewers see a point."""

import contextlib
import functools
import gzip
import json
import re
import time
from pathlib import Path
from statistics import median
from typing import Any

from bench.filling import LONG_NAME, LONG_POINTS, LONG_RUN, NAMESPACES, RUNS, filled
from bench.harness import Bench, Failed
from bench.results import Result, Row, Samples
from integration.agents import Agent, point
from integration.servers import Server, Viewer
from support import Lockstep

VIEWERS, MOST_CALL_MS, MOST_DELAY_MS = 100, 200, 2000
COLUMNS = (
    "name namespace phase workers created_at duration step seconds_to_goal cpu_seconds peak_memory_bytes"
)
FILTERS = [
    "namespace=team-3",
    "name=sweep-2-7",
    "phase=Failed",
    "label=tier=research",
    "search=p-1",
    "uid=run-7",
]
LONG = f"/runs/{LONG_RUN}"
CURVE = f"{LONG}/scalars?name={LONG_NAME}"

# A row shows the slowest call of its group.
CALLS = {
    f"the newest 100 of {RUNS:,} runs": ["/runs", "/runs?format=csv"],
    "the last page": [f"/runs?offset={RUNS - 100}"],
    "sorted by a column": [f"/runs?sort={way}{column}" for column in COLUMNS.split() for way in ("", "-")],
    "sorted by a metric": [
        "/runs?sort=-metric:test/accuracy",
        "/runs?sort=metric:train/loss&phase=Succeeded",
    ],
    "filtered": [f"/runs?{condition}" for condition in FILTERS],
    "the values to filter by": ["/facets"],
    "a run, its events or its logs": [LONG, "/runs/run-4", "/runs/run-4/events", "/runs/run-4/logs"],
    f"{LONG_POINTS:,} points thinned to 1,000": [CURVE, f"{CURVE}&axis=time", f"{CURVE}&from=900&to=24000"],
    "all curves of a short run": ["/runs/run-4/scalars"],
    "the resources of the long run": [f"{LONG}/resources"],
    "50 runs compared": ["/compare?" + "&".join(f"run=run-{number}" for number in range(1, 51))],
}


def call_ms(server: Any, path: str) -> float:
    """Until the client has the whole reply, compressed as a browser asks for it."""
    began = time.perf_counter()
    reply = server.ask("/api/v1" + path, {"Accept-Encoding": "gzip"})
    elapsed = time.perf_counter() - began
    body = gzip.decompress(reply.body) if reply.headers["Content-Encoding"] else reply.body
    if reply.status != 200 or re.match(rb'\{"(runs|scalars|resources)": \[\]', body):
        raise Failed(f"{path} gave {reply.status}: {body[:200]!r}")
    return elapsed * 1000


def calls(bench: Bench, server: Any) -> Result:
    paths = [path for group in CALLS.values() for path in group]
    times = bench.in_turn({path: functools.partial(call_ms, server, path) for path in paths})
    slowest = {what: max((times[path] for path in group), key=median) for what, group in CALLS.items()}
    rows = [Row(what, "ms", ms, value=median(ms), at_most=MOST_CALL_MS) for what, ms in slowest.items()]
    return Result(rows, raw=times)


def delays_ms(database: Any, server: Any, repeats: int) -> Samples:
    """From before the post until the last viewer has the point."""
    uid, samples = database.put_run(namespace=NAMESPACES[0]), []
    with Agent(database.grant(uid), uid) as agent, contextlib.ExitStack() as stack:
        viewers = [stack.enter_context(Viewer(server, uid)) for _ in range(VIEWERS)]
        for viewer in viewers:
            viewer.next("ready")
        for step in range(5 * repeats):
            began = time.perf_counter()
            agent.post(point(step))
            seen = [viewer.next("scalars")["scalars"][0]["step"] for viewer in viewers]
            samples.append((time.perf_counter() - began) * 1000)
            if seen != [step] * VIEWERS:
                raise Failed(f"the viewers saw {json.dumps(seen)} in place of step {step}")
    return samples


def export_rate(server: Any) -> float:
    began = time.perf_counter()
    with server.open(f"/api/v1{CURVE}&points=0&format=csv") as reply:
        lines = 0
        while piece := reply.read(1 << 20):
            lines += piece.count(b"\n")
    if lines != LONG_POINTS + 1:
        raise Failed(f"the export has {lines} lines")
    return LONG_POINTS / (time.perf_counter() - began)


def calls_and_viewers(bench: Bench) -> Result:
    with filled() as team, Server(Lockstep(bench.home, LOCKSTEP_DATABASE_URL=team.reader_url)) as server:
        result, delays = calls(bench, server), delays_ms(team.database, server, bench.repeats)
        rate = export_rate(server)
        peak_kb = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]
    what = f"from a post to the last of {VIEWERS} viewers, at worst"
    result.rows += [
        Row(what, "ms", delays, value=max(delays), at_most=MOST_DELAY_MS),
        Row("every point of the long run as CSV", "points/s", [rate]),
        Row("the server's peak memory", "MB", [int(peak_kb) * 1024 / 1e6]),
    ]
    result.notes.append(
        "Where a row stands for several calls, such as one for each column, it shows the slowest."
    )
    return result

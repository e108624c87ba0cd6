"""The database by itself, fed through the store's own code: room on disk, ingest, thinning and listing."""

import os
import re
import time
from dataclasses import dataclass
from statistics import median

from bench.harness import BUILD, Bench, Failed, need, output
from bench.many_runs import POSTGRES, postgres
from bench.results import Result, Row, Samples, ratio

STORE_TOOL = BUILD / "tests/store_tool/store_tool"
SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
SERIES, SLOW_SECONDS, BATCH_POINTS = 100, 600, 10_000
WIDE_POINTS, LONG_POINTS, RUNS = (int(size * SCALE) for size in (15_000_000, 5_000_000, 10_000))


@dataclass
class Database:
    url: str

    def psql(self, *statements: str) -> str:
        options = [f"--command={statement}" for statement in ["SET search_path = lockstep", *statements]]
        return output([need(POSTGRES / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url, *options])

    def stored_bytes(self) -> int:
        tables = "relnamespace = 'lockstep_private'::regnamespace AND relkind = 'r'"
        return int(self.psql(f"SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE {tables}"))

    def add_run(self, uid: str) -> str:
        """Returns the URL of its login."""
        output([STORE_TOOL, self.url, "put", f'{{"uid": "{uid}", "namespace": "bench", "name": "{uid}"}}'])
        output([STORE_TOOL, self.url, "grant", uid, "unused"])
        return output([STORE_TOOL, self.url, "url", uid, "unused"])

    def fill(
        self, uid: str, series: int, steps: int, batches: int, mode: str = "stay"
    ) -> tuple[float, float]:
        """Makes a run of random values. Returns the seconds that it took, and the bytes for each point."""
        url, before = self.add_run(uid), self.stored_bytes()
        began = time.perf_counter()
        output([STORE_TOOL, url, "fill", "x", str(series), str(steps), str(batches), mode])
        seconds, points = time.perf_counter() - began, series * steps * batches
        if int(self.psql(f"SELECT sum(points) FROM series WHERE run_uid = '{uid}'")) != points:
            raise Failed(f"the database does not have the {points} points that were sent")
        return seconds, (self.stored_bytes() - before) / points

    def milliseconds(self, query: str, fewest_rows: int) -> float:
        """Until the client has all rows, on a new connection."""
        *rows, timing = self.psql("\\timing", query).splitlines()
        if len(rows) < fewest_rows:
            raise Failed(f"{query} gave {len(rows)} rows")
        return float(re.findall(r"Time: ([\d.]+)", timing)[0])

    def copy_run(self, uid: str, count: int) -> None:
        """Makes runs with the same series, as so many logins would take too long."""
        columns = "attempt, rank, points, min_step, max_step, min_time, max_time, last_time, last_value"
        columns += ", has_gaps, name, steps, times, numbers"
        self.psql(
            f"""WITH made AS (
                    INSERT INTO lockstep_private.runs
                        (uid, namespace, name, labels, spec, status, phase, created_at)
                    SELECT 'copy' || n, 'bench', 'copy', '{{}}', '{{}}', '{{}}', 'Succeeded', to_timestamp(n)
                    FROM generate_series(1, {count}) n RETURNING id)
                INSERT INTO lockstep_private.series (run_id, {columns})
                SELECT made.id, {columns} FROM made, lockstep_private.series
                WHERE run_id = (SELECT id FROM lockstep_private.runs WHERE uid = '{uid}') ORDER BY 1""",
            "ANALYZE",
        )


def bounded(what: str, unit: str, samples: Samples, at_most: float | None = None) -> Row:
    return Row(what, unit, samples, value=median(samples) if at_most else None, at_most=at_most)


def writing(database: Database, repeats: int) -> list[Row]:
    slow_bytes = database.fill("slow", SERIES, 1, SLOW_SECONDS)[1]
    batches = WIDE_POINTS // BATCH_POINTS
    seconds, fast_bytes = database.fill("wide", SERIES, BATCH_POINTS // SERIES, batches)
    rate = batches * BATCH_POINTS / seconds
    visits = [database.fill(f"visits{turn}", 10, 5, 100, "reconnect")[0] * 10 for turn in range(repeats)]
    return [
        bounded(f"on disk, {SERIES} series at full speed", "bytes a point", [fast_bytes], 60),
        bounded("on disk, a point of each in every batch", "bytes a point", [slow_bytes], 60),
        Row("ingest on one connection", "points/s", [rate], value=rate, at_least=100_000),
        bounded("connect, store 50 points and leave", "ms", visits),
    ]


def reading(database: Database, bench: Bench) -> list[Row]:
    database.fill("long", 1, BATCH_POINTS, LONG_POINTS // BATCH_POINTS)
    database.copy_run("visits0", RUNS)
    short, long = f"{WIDE_POINTS // SERIES:,}", f"{LONG_POINTS:,}"
    bucket = f"step / {LONG_POINTS // 500}"
    extremes = f"SELECT min(value), max(value) FROM curves WHERE run_uid = 'long' GROUP BY {bucket}"
    times = bench.in_turn(
        {
            "short": lambda: database.milliseconds("SELECT * FROM thin_by_step('wide', 'x7')", 900),
            "long": lambda: database.milliseconds("SELECT * FROM thin_by_step('long', 'x0')", 900),
            "time": lambda: database.milliseconds("SELECT * FROM thin_by_time('long', 'x0')", 900),
            "zoom": lambda: database.milliseconds(
                "SELECT * FROM thin_by_step('long', 'x0', 1000, 9000, 24000)", 500
            ),
            "every point": lambda: database.milliseconds(extremes, 500),
            "page": lambda: database.milliseconds(
                "SELECT * FROM runs ORDER BY created_at DESC LIMIT 100", 100
            ),
            "all": lambda: database.milliseconds("SELECT * FROM runs", RUNS),
        }
    )
    gain = ratio(times["every point"], times["long"])
    return [
        bounded(f"{short} points thinned to 1,000", "ms", times["short"], 100),
        bounded(f"{long} points thinned to 1,000", "ms", times["long"], 100),
        bounded("the same by time", "ms", times["time"], 100),
        bounded("15,000 of them, zoomed in", "ms", times["zoom"], 100),
        Row(
            f"thinning {long} points", "ms", times["long"], "GROUP BY", times["every point"], gain, "as fast"
        ),
        bounded(f"the newest 100 of {RUNS:,} runs", "ms", times["page"]),
        bounded("all of them, with 10 last values each", "ms", times["all"]),
    ]


def size_and_speed(bench: Bench) -> Result:
    with postgres() as url:
        database = Database(url)
        output([STORE_TOOL, url, "migrate"])
        rows = writing(database, bench.repeats) + reading(database, bench)
    return Result(rows, [f"The queries ran with {WIDE_POINTS + LONG_POINTS:,} points stored."])

"""A team's database after a busy year: many runs with real specs, and one very long run."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml  # type: ignore[import]

from bench.harness import LOCKSTEP, ROOT, Failed, output
from integration.postgres import Database, Postgres, fill, psql

SCALE = float(os.environ.get("LOCKSTEP_BENCH_SCALE", 1))
BATCH_POINTS, LONG_RANKS = 10_000, 4
RUNS, LONG_POINTS = max(int(10_000 * SCALE), 100), max(int(500 * SCALE), 1) * BATCH_POINTS
SAMPLE_SECONDS = int(6 * 3600 * SCALE)
LONG_RUN, LONG_NAME = "long", "train/loss0"
NAMESPACES = [f"team-{number}" for number in range(8)]
NAMES = "train/loss test/loss test/accuracy test/auc samples_per_second time/data time/compute time/sync"

# Sweeps of 20. One run in four is a user's own trainer, whose last values are not in its status.
RUNS_SQL = """
INSERT INTO lockstep_private.runs
    (uid, namespace, name, labels, spec, workers, created_at, started_at, finished_at, phase, status)
SELECT 'run-' || n, 'team-' || n / 20 % 8, format('sweep-%s-%s', n / 20, n % 20),
    jsonb_build_object('lockstep.dev/sweep', 'sweep-' || n / 20, 'owner', 'user-' || n % 30,
                       'tier', 'research'),
    jsonb_set(CASE WHEN own THEN spec - 'model' || '{{"command": ["python", "train.py"]}}' ELSE spec END,
              '{{optimizer,learningRate}}', to_jsonb(0.001 * (1 + n % 5)))
        || jsonb_build_object('workers', workers, 'seed', n),
    workers, created, created + '3 s',
    CASE WHEN phase <> 'Running' THEN created + random() * '2 h'::interval END,
    phase, jsonb_build_object(
        'phase', phase, 'reason', 'GoalReached', 'message', 'test/accuracy reached 0.88', 'attempt', 0,
        'restarts', 0, 'step', (random() * 1e5)::integer, 'samples', 1200000, 'trainSeconds', random() * 7200,
        'secondsToGoal', random() * 7200, 'startedAt', created, 'finishedAt', created, 'phaseSince', created,
        'checkpoint', format('/lockstep/runs/%s/checkpoints/step-4700.h5', gen_random_uuid()),
        'defaults', spec -> 'optimizer',
        'conditions', (SELECT jsonb_agg(jsonb_build_object('type', type, 'status', 'True', 'reason', type,
                                                           'lastTransitionTime', created))
                       FROM unnest(ARRAY['Running', phase, 'Recorded']) AS type),
        'metrics', (SELECT coalesce(jsonb_object_agg(name, random()), '{{}}')
                    FROM string_to_table('{names}', ' ') AS name WHERE NOT own))
FROM generate_series(1, {runs}) AS n, LATERAL (
    SELECT '{spec}'::jsonb AS spec, n % 4 = 0 AS own, 1 << n % 3 AS workers,
        now() - ({runs} - n + 9) * '50 min'::interval AS created,
        CASE WHEN n > {runs} * 0.99 THEN 'Running' WHEN n % 10 = 0 THEN 'Failed' ELSE 'Succeeded' END AS phase
) AS drawn;
SELECT count(lockstep_private.add_points(id, 0, 0, string_to_array('{names}', ' '), array_fill(20, '{{8}}'),
        steps, times, numbers))
FROM lockstep_private.runs, LATERAL (
    SELECT array_agg(n % 20 * 100::bigint) AS steps,
        array_agg(started_at + n % 20 * '1 min'::interval) AS times,
        array_agg(random() / 10 + 1.0 / (1 + n % 20)) AS numbers FROM generate_series(0, 159) AS n) AS points;
INSERT INTO lockstep_private.workers
SELECT id, 0, rank, started_at, random() * 7200, random() * 4e9
FROM lockstep_private.runs, generate_series(0, workers - 1) AS rank;
INSERT INTO lockstep_private.events (run_id, time, warning, reason, message)
SELECT id, started_at, false, reason, 'attempt 0' FROM lockstep_private.runs,
    unnest(ARRAY['Created', 'Started', 'GoalReached']) AS reason;
INSERT INTO lockstep_private.checkpoints
SELECT id, 0, 0, false, step, format('/lockstep/runs/%s/step-%s.h5', uid, step), 9e5, md5(uid), started_at
FROM lockstep_private.runs, unnest(ARRAY[1000, 1900]) AS step;
INSERT INTO lockstep_private.facts
SELECT id, 0, 0, started_at, CASE WHEN n < 6 THEN 'param' ELSE 'provenance' END, 'fact' || n, id % (n + 1)
FROM lockstep_private.runs, generate_series(0, 11) AS n;
"""

SAMPLES_SQL = """
INSERT INTO lockstep_private.workers SELECT id, 0, rank, now()
FROM lockstep_private.runs, generate_series(0, {ranks} - 1) AS rank WHERE uid = '{uid}'
ON CONFLICT DO NOTHING;
SELECT lockstep_private.add_samples(id, 0, rank, jsonb_agg(jsonb_build_object(
    'time', now() - ({seconds} - n) * '1 s'::interval, 'cpu_cores', 1 + random(), 'cpu_seconds', n * 1.5,
    'memory_bytes', (1e9 + random() * 1e8)::bigint, 'memory_limit_bytes', 4000000000, 'cpu_limit_cores', 2)))
FROM lockstep_private.runs, generate_series(0, {ranks} - 1) AS rank, generate_series(1, {seconds}) AS n
WHERE uid = '{uid}' GROUP BY id, rank;
"""


@dataclass
class Filled:
    """The runs are LONG_RUN, and run-1 to run-RUNS in the order of their age."""

    database: Any
    reader_url: str  # It is limited to namespaces, all of them, which costs more than no limit.


def example_spec() -> dict[str, Any]:
    example = ROOT / "manifests/examples/fashion-mlp.yaml"
    return dict(yaml.safe_load(output([LOCKSTEP, "validate", example]))["spec"])


def add_long_run(database: Any, spec: dict[str, Any]) -> None:
    status = {"phase": "Running", "step": LONG_POINTS}
    database.put_run("long", LONG_RUN, namespace=NAMESPACES[0], spec=spec, workers=LONG_RANKS, status=status)
    if fill(database.grant(LONG_RUN), LONG_NAME[:-1], 1, BATCH_POINTS, LONG_POINTS // BATCH_POINTS).wait():
        raise Failed("the long run could not be stored")
    psql(database.url, SAMPLES_SQL.format(uid=LONG_RUN, ranks=LONG_RANKS, seconds=SAMPLE_SECONDS))


@contextlib.contextmanager
def filled() -> Iterator[Filled]:
    server = Postgres()
    try:
        database, spec = Database(server), example_spec()
        database.tool("migrate")
        psql(database.url, RUNS_SQL.format(runs=RUNS, names=NAMES, spec=json.dumps(spec)))
        add_long_run(database, spec)
        psql(server.superuser_url(database.name), "VACUUM ANALYZE")
        yield Filled(database, database.reader("bench", *NAMESPACES))
    finally:
        server.remove()

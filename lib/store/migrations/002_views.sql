-- The stable interface for people and dashboards.
--
-- The views run with their caller's rights, so that the tables' row security applies. A security barrier would
-- hide as much, but a join with `runs` could not reach an index through it.

CREATE VIEW lockstep_private.live_runs WITH (security_invoker) AS
SELECT * FROM lockstep_private.runs WHERE NOT deleted;

-- An attempt's points count up to the step where a later attempt took that name up again. Any rank will do:
-- after a resize, this one may be gone.
CREATE VIEW lockstep_private.cut_series WITH (security_invoker) AS
SELECT s.*, redone.step AS redone_step
FROM lockstep_private.series s
CROSS JOIN LATERAL (
    SELECT min(later.min_step) AS step FROM lockstep_private.series later
    WHERE (later.run_id, later.name) = (s.run_id, s.name) AND later.attempt > s.attempt
) AS redone;

CREATE VIEW lockstep.runs WITH (security_invoker) AS
SELECT r.uid, r.namespace, r.name, r.labels, r.phase,
       r.status ->> 'reason' AS reason,
       r.status ->> 'message' AS message,
       r.spec, r.workers,
       coalesce((r.status -> 'attempt')::integer, 0) + 1 AS attempts,
       coalesce((r.status -> 'restarts')::integer, 0) AS restarts,
       r.created_at, r.started_at, r.finished_at,
       (r.status ->> 'secondsToGoal')::double precision AS seconds_to_goal,
       (r.status -> 'step')::bigint AS step,
       (r.status -> 'samples')::bigint AS samples,
       (r.status ->> 'trainSeconds')::double precision AS train_seconds,
       -- Before the end, and for a user's own trainer, the status has at most a loss, picked up in passing.
       coalesce(CASE WHEN (r.spec -> 'model' IS NOT NULL AND r.phase IN ('Succeeded', 'Failed'))
                          OR (r.status -> 'metrics') - 'train/loss' <> '{}'
                     THEN nullif(r.status -> 'metrics', '{}') END,
                (SELECT jsonb_object_agg(name, last_value) FROM (
                     SELECT DISTINCT ON (s.name) s.name, s.last_value FROM lockstep_private.series s
                     WHERE s.run_id = r.id ORDER BY s.name, s.attempt DESC, s.rank
                 ) AS latest),
                r.status -> 'metrics', '{}') AS metrics,
       -- Until a run has succeeded, its status may name an older checkpoint than its workers have reported.
       (SELECT coalesce(CASE WHEN r.phase = 'Succeeded' THEN named.path END,
                        (SELECT c.path FROM lockstep_private.checkpoints c
                         WHERE c.run_id = r.id AND NOT c.removed
                         ORDER BY c.attempt DESC, c.step DESC, c.time DESC LIMIT 1),
                        named.path)
        FROM (SELECT CASE WHEN NOT EXISTS (
                  SELECT FROM lockstep_private.checkpoints c
                  WHERE c.run_id = r.id AND c.removed AND c.path = r.status ->> 'checkpoint'
              ) THEN r.status ->> 'checkpoint' END AS path) AS named) AS checkpoint,
       (SELECT sum(w.cpu_seconds) FROM lockstep_private.workers w WHERE w.run_id = r.id) AS cpu_seconds,
       (SELECT max(w.peak_memory_bytes) FROM lockstep_private.workers w WHERE w.run_id = r.id)
           AS peak_memory_bytes
FROM lockstep_private.live_runs r;

CREATE VIEW lockstep.series WITH (security_invoker) AS
SELECT r.uid AS run_uid, s.attempt, s.rank, s.name, s.points, s.min_step AS first_step, s.max_step AS last_step,
       s.last_value, s.last_time, s.low AS min_value, s.high AS max_value, s.min_time AS first_time,
       s.redone_step
FROM lockstep_private.live_runs r
JOIN lockstep_private.cut_series s ON s.run_id = r.id;

CREATE VIEW lockstep_private.points WITH (security_invoker) AS
SELECT r.uid AS run_uid, s.attempt, s.rank, s.name, p.step, p.time, p.value, p.ordinal, s.redone_step
FROM lockstep_private.live_runs r
JOIN lockstep_private.cut_series s ON s.run_id = r.id
CROSS JOIN LATERAL (
    SELECT unnest(steps) AS step, unnest(times) AS time, unnest(numbers) AS value,
           generate_series(start + 1, start + cardinality(steps)) AS ordinal
    FROM ((SELECT c.start, c.steps, c.times, c.numbers FROM lockstep_private.chunks c
           WHERE (c.run_id, c.series_id) = (s.run_id, s.id) ORDER BY c.start)
          UNION ALL
          SELECT s.points - cardinality(s.steps), s.steps, s.times, s.numbers) AS packed
) AS p;

CREATE VIEW lockstep.scalars WITH (security_invoker) AS
SELECT run_uid, attempt, rank, name, step, time, value, ordinal FROM lockstep_private.points;

CREATE VIEW lockstep.curves WITH (security_invoker) AS
SELECT run_uid, attempt, rank, name, step, time, value, ordinal FROM lockstep_private.points
WHERE redone_step IS NULL OR step < redone_step;

CREATE VIEW lockstep.resources WITH (security_invoker) AS
SELECT r.uid AS run_uid, u.attempt, u.rank, u.time, u.cpu_cores, u.memory_bytes, u.cpu_seconds, u.source,
       u.cpu_limit_cores, u.throttled_seconds, u.memory_peak_bytes, u.memory_limit_bytes, u.oom_kills,
       u.disk_read_bytes, u.disk_written_bytes, u.network_received_bytes, u.network_sent_bytes
FROM lockstep_private.live_runs r
JOIN lockstep_private.resources u ON u.run_id = r.id;

CREATE VIEW lockstep.checkpoints WITH (security_invoker) AS
SELECT r.uid AS run_uid, c.attempt, c.step, c.path, c.bytes, c.checksum, c.time
FROM lockstep_private.live_runs r
JOIN lockstep_private.checkpoints c ON c.run_id = r.id
WHERE NOT c.removed;

CREATE VIEW lockstep.logs WITH (security_invoker) AS
SELECT r.uid AS run_uid, l.attempt, l.rank, l.time, l.text
FROM lockstep_private.live_runs r
JOIN lockstep_private.logs l ON l.run_id = r.id;

CREATE VIEW lockstep.events WITH (security_invoker) AS
SELECT r.uid AS run_uid, e.time, CASE WHEN e.warning THEN 'Warning' ELSE 'Normal' END AS type,
       e.reason, e.message, e.attempt, e.rank
FROM lockstep_private.live_runs r
JOIN lockstep_private.events e ON e.run_id = r.id;

CREATE VIEW lockstep.params WITH (security_invoker) AS
SELECT r.uid AS run_uid, f.name, f.value, f.attempt, f.rank, f.time
FROM lockstep_private.live_runs r
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (name) * FROM lockstep_private.facts WHERE run_id = r.id AND kind = 'param'
    ORDER BY name, attempt DESC, rank
) f
WHERE f.value IS NOT NULL;

CREATE VIEW lockstep.tags WITH (security_invoker) AS
SELECT r.uid AS run_uid, f.name, f.value, f.attempt, f.rank, f.time
FROM lockstep_private.live_runs r
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (name) * FROM lockstep_private.facts WHERE run_id = r.id AND kind = 'tag'
    ORDER BY name, attempt DESC, time DESC, rank
) f
WHERE f.value IS NOT NULL;

CREATE VIEW lockstep.provenance WITH (security_invoker) AS
SELECT r.uid AS run_uid, f.attempt, f.rank, f.name, f.value, f.time
FROM lockstep_private.live_runs r
JOIN lockstep_private.facts f ON f.run_id = r.id
WHERE f.kind = 'provenance' AND f.value IS NOT NULL;

CREATE VIEW lockstep.artifacts WITH (security_invoker) AS
SELECT r.uid AS run_uid, a.attempt, a.rank, a.name, a.path, a.bytes, a.checksum, a.time
FROM lockstep_private.live_runs r
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (path) * FROM lockstep_private.artifacts WHERE run_id = r.id
    ORDER BY path, attempt DESC, time DESC, rank
) a;

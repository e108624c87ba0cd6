r.phase AS "Phase", r.reason AS "Reason", r.workers AS "Workers", r.restarts AS "Restarts", r.step AS "Step",
(r.spec #>> '{goal,metric}')
    || coalesce(' ≥ ' || (r.spec #>> '{goal,atLeast}'), ' ≤ ' || (r.spec #>> '{goal,atMost}')) AS "Goal",
r.seconds_to_goal AS "Time to goal",
extract(epoch FROM coalesce(r.finished_at, now()) - r.started_at)::float8 AS "Duration",
r.cpu_seconds AS "CPU-seconds", r.peak_memory_bytes AS "Peak memory"

SELECT count(*) FILTER (WHERE r.phase = 'Running') AS "Running",
    count(*) FILTER (WHERE r.phase IN ('Pending', 'Restarting', 'Suspended')) AS "Waiting",
    count(*) FILTER (WHERE r.phase = 'Succeeded') AS "Succeeded",
    count(*) FILTER (WHERE r.phase = 'Failed') AS "Failed",
    count(r.seconds_to_goal) AS "Reached the goal",
    coalesce(sum(r.cpu_seconds), 0) AS "CPU-seconds"
FROM lockstep.runs r
WHERE {{listed}}

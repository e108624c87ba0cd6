SELECT {{title}} AS "Run", r.cpu_seconds AS "CPU-seconds" FROM lockstep.runs r
WHERE r.seconds_to_goal IS NOT NULL
    AND {{listed}}
ORDER BY 2, 1 LIMIT 10

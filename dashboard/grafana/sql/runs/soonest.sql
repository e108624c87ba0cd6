SELECT {{title}} AS "Run", r.seconds_to_goal AS "Time to goal" FROM lockstep.runs r
WHERE r.seconds_to_goal IS NOT NULL
    AND {{listed}}
ORDER BY 2, 1 LIMIT 10

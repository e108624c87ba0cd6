SELECT r.name AS "Run", r.namespace AS "Namespace", r.labels ->> 'lockstep.dev/sweep' AS "Sweep",
    r.created_at AS "Created",
    {{outcome}},
    {{link}}
FROM lockstep.runs r
WHERE {{listed}}
ORDER BY r.created_at DESC, r.uid LIMIT 1000

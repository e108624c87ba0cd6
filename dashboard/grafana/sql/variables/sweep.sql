SELECT sweep AS __text, {{key sweep}} AS __value
FROM (SELECT namespace, created_at, labels ->> 'lockstep.dev/sweep' AS sweep FROM lockstep.runs) AS r
WHERE sweep <> '' AND {{chosen namespace r.namespace}}
GROUP BY sweep ORDER BY max(created_at) DESC

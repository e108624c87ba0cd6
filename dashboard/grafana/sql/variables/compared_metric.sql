SELECT s.name AS __text, {{key s.name}} AS __value
FROM ({{compared}}) AS r, LATERAL (SELECT DISTINCT name FROM lockstep.series WHERE run_uid = r.uid) AS s
GROUP BY s.name ORDER BY {{metric_order s.name}}

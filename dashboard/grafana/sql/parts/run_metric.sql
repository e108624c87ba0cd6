-- The more ranks report it, the fewer points each gets.
SELECT run_uid, name, least(1000, greatest(100, 8000 / count(DISTINCT rank)))::integer AS points
FROM lockstep.series
WHERE run_uid = {{run}} AND {{is_metric name}}
GROUP BY run_uid, name

-- One curve for each run: that of the lowest rank that reports the metric.
SELECT r.uid, {{title}} AS title, coalesce(r.started_at, r.created_at) AS start, s.name, s.rank
FROM ({{compared}}) AS r, LATERAL (
    SELECT name, min(rank) AS rank FROM lockstep.series
    WHERE run_uid = r.uid AND {{is_metric name}}
    GROUP BY name
) AS s

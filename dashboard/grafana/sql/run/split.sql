-- Thinned points are extremes, which have no useful mean. So this reads the newest points whole.
WITH timings AS (
    SELECT *, max(attempt) OVER () AS latest FROM lockstep.series
    WHERE run_uid = {{run}} AND name IN ('time/data', 'time/compute', 'time/sync')
)
SELECT 'rank ' || s.rank AS "Rank",
    avg(p.value) FILTER (WHERE s.name = 'time/data') AS data,
    avg(p.value) FILTER (WHERE s.name = 'time/compute') AS compute,
    avg(p.value) FILTER (WHERE s.name = 'time/sync') AS sync
FROM timings s, lockstep.points_after(s.run_uid, s.name, s.attempt, s.rank, s.points - 500) AS p
WHERE s.attempt = s.latest AND abs(p.value) < 'Infinity'
GROUP BY s.rank ORDER BY s.rank

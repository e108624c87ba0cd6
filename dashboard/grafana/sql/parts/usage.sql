-- A reading of each rank, and their limit as one more series.
WITH samples AS (
    SELECT * FROM lockstep.thin_resources({{run}}, 300, $__timeFrom(), $__timeTo())
)
SELECT time, 'rank ' || rank AS series, @1::float8 AS value FROM samples WHERE @1 IS NOT NULL
UNION ALL
SELECT time, 'limit', min(@2) FROM samples WHERE @2 IS NOT NULL GROUP BY time
ORDER BY 1, 2

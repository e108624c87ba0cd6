-- What ended or held up an attempt. Events with a rank are the trainer's own, and those left out concern records.
SELECT time, reason || ': ' || {{html message}} AS text FROM lockstep.events
WHERE run_uid = {{run}} AND $__timeFilter(time) AND rank IS NULL
    AND (type = 'Warning' OR reason IN ('Resized', 'Suspended', 'Resumed'))
    AND reason NOT IN ('DatabaseUnavailable', 'PointsLost', 'PointsLeft')
ORDER BY time DESC LIMIT 200

SELECT time, 'step ' || step || ': ' || {{html path}} AS text FROM lockstep.checkpoints
WHERE run_uid = {{run}} AND $__timeFilter(time)
ORDER BY time DESC LIMIT 200

SELECT time AS "Time", type AS "Type", reason AS "Reason", rank AS "Rank", message AS "Message"
FROM lockstep.events WHERE run_uid = {{run}}
ORDER BY time DESC LIMIT 1000

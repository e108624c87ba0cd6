SELECT CASE WHEN kind = 'param' THEN 'param ' ELSE '' END || name AS "Setting", value AS "Value"
FROM lockstep.settings WHERE run_uid = {{run}}
ORDER BY kind DESC, name COLLATE "C"

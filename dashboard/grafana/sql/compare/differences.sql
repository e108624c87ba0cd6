WITH compared AS (SELECT r.uid, r.created_at, {{title}} AS title FROM ({{compared}}) AS r)
SELECT c.title AS "Run", CASE WHEN d.kind = 'param' THEN 'param ' ELSE '' END || d.name AS "Setting",
    d.value AS "Value"
FROM lockstep.differences(ARRAY(SELECT uid FROM compared)) AS d JOIN compared c ON c.uid = d.run_uid
ORDER BY c.created_at DESC, c.uid, d.kind DESC, d.name COLLATE "C"

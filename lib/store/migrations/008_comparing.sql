-- What tells runs apart, in one place for the terminal, the API and Grafana.

-- A list is one value. The names of fields are those that `--set` takes.
CREATE VIEW lockstep.settings WITH (security_invoker) AS
SELECT r.uid AS run_uid, 'spec' AS kind, leaves.name, leaves.value
FROM lockstep_private.live_runs r
CROSS JOIN LATERAL (
    WITH RECURSIVE fields (name, value) AS (
        SELECT 'spec', r.spec
        UNION ALL
        SELECT fields.name || '.' || member.key, member.value
        FROM fields, jsonb_each(CASE WHEN jsonb_typeof(fields.value) = 'object' THEN fields.value END) AS member
    )
    SELECT name, value #>> '{}' AS value FROM fields WHERE jsonb_typeof(value) NOT IN ('object', 'null')
) AS leaves
UNION ALL
SELECT run_uid, 'param', name, value FROM lockstep.params;

-- A row for each of these runs and each setting in which they differ. The value is NULL where a run lacks it.
CREATE FUNCTION lockstep.differences(run_uids text[])
RETURNS TABLE (kind text, name text, run_uid text, value text) STABLE
BEGIN ATOMIC
    WITH chosen AS (
        SELECT r.uid FROM lockstep.runs r WHERE r.uid = ANY (run_uids)
    ), given AS (
        SELECT * FROM lockstep.settings s WHERE s.run_uid = ANY (run_uids)
    ), differing AS (
        SELECT g.kind, g.name FROM given g GROUP BY g.kind, g.name
        HAVING min(g.value) <> max(g.value) OR count(*) < (SELECT count(*) FROM chosen)
    )
    SELECT d.kind, d.name, c.uid, g.value
    FROM differing d CROSS JOIN chosen c
    LEFT JOIN given g ON (g.kind, g.name, g.run_uid) = (d.kind, d.name, c.uid)
    ORDER BY d.kind DESC, d.name COLLATE "C", array_position(run_uids, c.uid);
END;
GRANT EXECUTE ON FUNCTION lockstep.differences TO PUBLIC;

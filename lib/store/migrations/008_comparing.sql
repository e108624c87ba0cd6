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

-- One member of `runs.metrics`, for each run that has it, without the cost of gathering the others.
CREATE FUNCTION lockstep.last_values(name text) RETURNS TABLE (run_uid text, value double precision)
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
    SELECT * FROM (
        SELECT r.uid, CASE
            WHEN r.status -> 'metrics' <> '{}'
                AND ((r.spec -> 'model' IS NOT NULL AND r.phase IN ('Succeeded', 'Failed'))
                     OR (r.status -> 'metrics') - 'train/loss' <> '{}')
            THEN (r.status -> 'metrics' ->> last_values.name)::double precision
            ELSE coalesce((SELECT s.last_value FROM lockstep_private.series s
                           WHERE (s.run_id, s.name) = (r.id, last_values.name)
                           ORDER BY s.attempt DESC, s.rank LIMIT 1),
                          CASE WHEN r.status -> 'metrics' ? last_values.name
                                    AND NOT EXISTS (SELECT FROM lockstep_private.series s WHERE s.run_id = r.id OFFSET 0)
                               THEN (r.status -> 'metrics' ->> last_values.name)::double precision END)
        END AS value
        FROM lockstep_private.live_runs r
        WHERE (r.namespace = ANY ((SELECT lockstep_private.visible_namespaces())::text[])) IS NOT FALSE
        OFFSET 0) AS found
    WHERE found.value IS NOT NULL;
END;
GRANT EXECUTE ON FUNCTION lockstep.last_values TO PUBLIC;

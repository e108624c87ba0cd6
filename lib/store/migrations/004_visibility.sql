-- Who sees which runs. The owner of the tables is exempt from row security.

-- The namespaces that the caller may read, or NULL for all. SET ROLE counts, and SECURITY DEFINER does not.
CREATE FUNCTION lockstep_private.visible_namespaces() RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    visible text[] := '{}';
    granted text[];
BEGIN
    IF pg_has_role(caller, current_user, 'USAGE') OR pg_has_role(caller, 'pg_read_all_data', 'USAGE') THEN
        RETURN NULL;
    END IF;
    FOR granted IN
        SELECT namespaces FROM lockstep_private.readers JOIN pg_roles ON rolname = login
        WHERE pg_has_role(caller, pg_roles.oid, 'USAGE')
    LOOP
        IF granted IS NULL THEN
            RETURN NULL;
        END IF;
        visible := visible || granted;
    END LOOP;
    RETURN visible;
END $$;

-- For the functions that read as the owner: the run's id, or NULL.
CREATE FUNCTION lockstep_private.visible_run(run_uid text) RETURNS bigint STABLE
RETURN (SELECT id FROM lockstep_private.live_runs
        WHERE uid = run_uid AND (namespace = ANY (lockstep_private.visible_namespaces())) IS NOT FALSE);

-- As a subquery, the function is called once for a statement.
ALTER TABLE lockstep_private.runs ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON lockstep_private.runs FOR SELECT
USING ((namespace = ANY ((SELECT lockstep_private.visible_namespaces())::text[])) IS NOT FALSE);

-- Each table needs its own policy: a caller's condition may be tried on it before any join.
DO $$
DECLARE
    records regclass;
BEGIN
    FOR records IN SELECT lockstep_private.tables_of_records() LOOP
        EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;
                        CREATE POLICY visible ON %1$s FOR SELECT
                        USING ((SELECT lockstep_private.visible_namespaces() IS NULL)
                               OR (SELECT true FROM lockstep_private.runs r WHERE r.id = run_id))', records);
    END LOOP;
END $$;

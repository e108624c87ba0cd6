-- A run is deleted in two steps. Marking it hides it from every view and refuses every writer, at once. Its records
-- then go in slices, which anyone may carry on with.

CREATE FUNCTION lockstep_private.mark_deleted(run_uid text, even_unfinished boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run lockstep_private.runs;
BEGIN
    SELECT * INTO run FROM lockstep_private.runs WHERE uid = run_uid AND NOT deleted FOR NO KEY UPDATE;
    IF run.phase NOT IN ('Succeeded', 'Failed') AND NOT even_unfinished THEN
        RAISE check_violation USING MESSAGE = format('%s is still %s', run.name, run.phase);
    END IF;
    UPDATE lockstep_private.runs SET deleted = true WHERE id = run.id;
END $$;

-- Removes a slice of a marked run's records, and says whether any may be left.
CREATE FUNCTION lockstep_private.purge(run_uid text) RETURNS boolean LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET lock_timeout = '5s' AS $$
DECLARE
    run bigint;
    records regclass;
    allowance bigint := 20000;
    removed bigint;
BEGIN
    -- This waits for writers that began before the mark, and for another caller's slice.
    SELECT id INTO run FROM lockstep_private.runs WHERE uid = run_uid AND deleted AND NOT purged FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR records IN SELECT lockstep_private.tables_of_records() LOOP
        EXECUTE format('DELETE FROM %1$s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s WHERE run_id = $1 LIMIT $2))',
                       records) USING run, allowance;
        GET DIAGNOSTICS removed = ROW_COUNT;
        allowance := allowance - removed;
        IF allowance = 0 THEN
            RETURN true;
        END IF;
    END LOOP;
    UPDATE lockstep_private.runs
    SET purged = true, namespace = '', name = '', labels = '{}', spec = '{}', status = '{}' WHERE id = run;
    RETURN false;
END $$;

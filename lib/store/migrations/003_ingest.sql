-- The one way in for a run's own login, and the functions that make and remove that login.

CREATE FUNCTION lockstep_private.add_points(
    run bigint, from_attempt integer, from_rank integer,
    names text[], name_numbers integer[], steps bigint[], times timestamptz[], numbers double precision[]
) RETURNS void LANGUAGE sql AS $$
    WITH points AS (
        SELECT *, (row_number() OVER (PARTITION BY name_number ORDER BY place) - 1) / 1000 AS piece
        FROM unnest(name_numbers, steps, times, numbers) WITH ORDINALITY
            AS p (name_number, step, time, number, place)
    ), pieces AS (
        SELECT name_number, min(step) AS first_step,
               array_agg(step) AS steps, array_agg(time) AS times, array_agg(number) AS numbers
        FROM points GROUP BY name_number, piece
    ), named AS (
        SELECT n.name, pieces.*
        FROM pieces LEFT JOIN unnest(names) WITH ORDINALITY AS n (name, name_number) USING (name_number)
    ), known AS (
        SELECT n.name, n.first_step, s.id, s.first_step <= n.first_step AS is_current
        FROM (SELECT name, min(first_step) AS first_step FROM named GROUP BY name) n
        LEFT JOIN lockstep_private.series s
            ON (s.run_id, s.name, s.rank, s.attempt) = (run, n.name, from_rank, from_attempt)
    ), written AS (
        INSERT INTO lockstep_private.series AS s (run_id, name, rank, attempt, first_step)
        SELECT run, name, from_rank, from_attempt, first_step FROM known WHERE is_current IS NOT TRUE
        ORDER BY name
        ON CONFLICT (run_id, name, rank, attempt)
            DO UPDATE SET first_step = least(s.first_step, excluded.first_step)
        RETURNING name, id
    )
    INSERT INTO lockstep_private.chunks (series_id, steps, times, numbers)
    SELECT s.id, named.steps, named.times, named.numbers
    FROM named JOIN (SELECT name, id FROM known WHERE is_current UNION ALL TABLE written) s USING (name)
$$;

CREATE FUNCTION lockstep_private.add_checkpoint(
    run bigint, from_attempt integer, report lockstep_private.checkpoints
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known lockstep_private.checkpoints;
BEGIN
    INSERT INTO lockstep_private.checkpoints
    VALUES (run, from_attempt, from_attempt, report.removed IS TRUE,
            report.step, report.path, report.bytes, report.checksum, report.time)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN;
    END IF;
    SELECT * INTO known FROM lockstep_private.checkpoints c
    WHERE c.run_id = run AND hashtextextended(c.path, 0) = hashtextextended(report.path, 0) FOR UPDATE;
    IF report.removed IS NOT TRUE AND NOT known.removed
        AND report.checksum IS NOT DISTINCT FROM known.checksum
        AND (report.checksum IS NOT NULL OR report.step = known.step) THEN
        UPDATE lockstep_private.checkpoints c
        SET attempt = least(c.attempt, from_attempt), last_attempt = greatest(c.last_attempt, from_attempt),
            time = least(c.time, report.time), bytes = coalesce(c.bytes, report.bytes)
        WHERE c.run_id = run AND hashtextextended(c.path, 0) = hashtextextended(report.path, 0);
    ELSIF from_attempt >= known.last_attempt THEN -- The file was removed or written over.
        UPDATE lockstep_private.checkpoints c
        SET attempt = from_attempt, last_attempt = from_attempt, removed = report.removed IS TRUE,
            step = report.step, bytes = report.bytes, checksum = report.checksum, time = report.time
        WHERE c.run_id = run AND hashtextextended(c.path, 0) = hashtextextended(report.path, 0);
    END IF;
END $$;

CREATE FUNCTION lockstep_private.add_records(
    run bigint, from_attempt integer, from_rank integer, records jsonb
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    report lockstep_private.checkpoints;
BEGIN
    INSERT INTO lockstep_private.resources
    SELECT run, from_attempt, from_rank, time, cpu_cores, cpu_seconds, cpu_limit_cores, throttled_seconds,
           memory_bytes, memory_peak_bytes, memory_limit_bytes, oom_kills, disk_read_bytes,
           disk_written_bytes, network_received_bytes, network_sent_bytes, source
    FROM jsonb_populate_recordset(NULL::lockstep_private.resources, jsonb_path_query_array(records, '$[*] ? (@.kind == "sample")'));

    INSERT INTO lockstep_private.facts
    SELECT DISTINCT ON (kind, name) run, from_attempt, from_rank, time, kind, name, value
    FROM jsonb_populate_recordset(NULL::lockstep_private.facts, jsonb_path_query_array(records, '$[*] ? (@.kind == "param" || @.kind == "tag" || @.kind == "provenance")')) WITH ORDINALITY
    ORDER BY kind, name, ordinality DESC
    ON CONFLICT (run_id, kind, hashtextextended(name, 0), attempt, rank)
        DO UPDATE SET time = excluded.time, value = excluded.value;

    INSERT INTO lockstep_private.artifacts
    SELECT DISTINCT ON (path) run, from_attempt, from_rank, time, bytes, name, path, checksum
    FROM jsonb_populate_recordset(NULL::lockstep_private.artifacts, jsonb_path_query_array(records, '$[*] ? (@.kind == "artifact")')) WITH ORDINALITY
    ORDER BY path, ordinality DESC
    ON CONFLICT (run_id, hashtextextended(path, 0), attempt, rank)
        DO UPDATE SET time = excluded.time, bytes = excluded.bytes, name = excluded.name,
                      checksum = excluded.checksum;

    FOR report IN
        SELECT * FROM jsonb_populate_recordset(NULL::lockstep_private.checkpoints, jsonb_path_query_array(records, '$[*] ? (@.kind == "checkpoint")'))
    LOOP
        PERFORM lockstep_private.add_checkpoint(run, from_attempt, report);
    END LOOP;

    INSERT INTO lockstep_private.events (run_id, attempt, rank, time, warning, reason, message)
    SELECT run, from_attempt, from_rank, time, warning, reason, message
    FROM jsonb_populate_recordset(NULL::lockstep_private.events, jsonb_path_query_array(records, '$[*] ? (@.kind == "event")'));
END $$;

-- Stores one batch for the run that the caller logged in as. Returns the stream's position.
CREATE FUNCTION lockstep.ingest(
    stream text, after bigint, through bigint, from_attempt integer, from_rank integer,
    names text[], name_numbers integer[], steps bigint[], times timestamptz[], numbers double precision[],
    records jsonb
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    run bigint := (SELECT id FROM lockstep_private.runs WHERE login = session_user);
BEGIN
    IF run IS NULL THEN
        RAISE insufficient_privilege USING MESSAGE = format('%I is not the login of a run', session_user);
    END IF;
    INSERT INTO lockstep_private.streams AS s VALUES (run, stream, through)
    ON CONFLICT (run_id, key) DO UPDATE SET sequence = through WHERE s.sequence <= after;
    IF NOT FOUND THEN
        RETURN (SELECT sequence FROM lockstep_private.streams WHERE (run_id, key) = (run, stream));
    END IF;
    IF cardinality(steps) > 0 THEN
        PERFORM lockstep_private.add_points(run, from_attempt, from_rank,
                                            names, name_numbers, steps, times, numbers);
    END IF;
    PERFORM lockstep_private.add_records(run, from_attempt, from_rank, records);
    RETURN through;
END $$;

-- The function knows its callers, so their roles need no grants, which would pile up and contend.
GRANT USAGE ON SCHEMA lockstep TO PUBLIC;
GRANT EXECUTE ON FUNCTION lockstep.ingest TO PUBLIC;

CREATE FUNCTION lockstep_private.grant_run(run_uid text, role_name name, verifier text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    connections integer;
BEGIN
    -- The row lock makes concurrent calls take turns.
    UPDATE lockstep_private.runs SET login = role_name WHERE uid = run_uid
    RETURNING 2 * coalesce(workers, 1) + 4 INTO connections;
    IF NOT FOUND THEN
        RAISE foreign_key_violation USING MESSAGE = format('no run has the UID %s', run_uid);
    END IF;
    EXECUTE format('%s ROLE %I LOGIN CONNECTION LIMIT %s PASSWORD %L',
                   CASE WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = role_name)
                        THEN 'ALTER' ELSE 'CREATE' END,
                   role_name, connections, verifier);
    IF NOT has_database_privilege(role_name, current_database(), 'CONNECT') THEN
        LOCK lockstep_private.migrations IN SHARE ROW EXCLUSIVE MODE; -- Concurrent grants would collide.
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), role_name);
    END IF;
END $$;

CREATE FUNCTION lockstep_private.revoke_run(run_uid text, role_name name)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE lockstep_private.runs SET login = NULL WHERE uid = run_uid;
    EXECUTE format('DROP ROLE IF EXISTS %I', role_name);
EXCEPTION WHEN dependent_objects_still_exist THEN
    -- It was granted CONNECT, or made something that any role may, such as a temporary table.
    UPDATE lockstep_private.runs SET login = NULL WHERE uid = run_uid;
    LOCK lockstep_private.migrations IN SHARE ROW EXCLUSIVE MODE;
    EXECUTE format('GRANT %1$I TO CURRENT_USER; DROP OWNED BY %1$I; DROP ROLE %1$I', role_name);
END $$;

CREATE FUNCTION lockstep_private.delete_run(run_uid text, even_unfinished boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run lockstep_private.runs;
BEGIN
    SELECT * INTO run FROM lockstep_private.runs WHERE uid = run_uid FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF run.phase NOT IN ('Succeeded', 'Failed') AND NOT even_unfinished THEN
        RAISE check_violation USING MESSAGE = format('%s is still %s', run.name, run.phase);
    ELSIF run.login IS NOT NULL THEN
        PERFORM lockstep_private.revoke_run(run.uid, run.login);
    END IF;
    INSERT INTO lockstep_private.deleted_runs VALUES (run.uid);
    DELETE FROM lockstep_private.runs WHERE id = run.id;
END $$;

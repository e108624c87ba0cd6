-- The logins of runs and of readers, and what everyone else may do.

-- Changes to roles and grants collide in the catalogs unless they take turns. One that is kept waiting gives up,
-- and with that frees the others.
CREATE FUNCTION lockstep_private.lock_logins() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL lock_timeout = '5s';
    LOCK lockstep_private.readers IN SHARE ROW EXCLUSIVE MODE;
END $$;

CREATE FUNCTION lockstep_private.role_exists(role_name name) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_roles WHERE rolname = role_name);

CREATE FUNCTION lockstep_private.put_login(role_name name, verifier text, connections integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('%s ROLE %I LOGIN CONNECTION LIMIT %s PASSWORD %L',
                   CASE WHEN lockstep_private.role_exists(role_name) THEN 'ALTER' ELSE 'CREATE' END,
                   role_name, connections, verifier);
    IF NOT has_database_privilege(role_name, current_database(), 'CONNECT') THEN
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), role_name);
    END IF;
    -- A frozen client must not hold its locks for ever.
    EXECUTE format('ALTER ROLE %I SET idle_in_transaction_session_timeout = ''60s''', role_name);
END $$;

CREATE FUNCTION lockstep_private.end_sessions(role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    IF EXISTS (SELECT FROM pg_stat_activity WHERE usename = role_name) THEN
        EXECUTE format('GRANT %I TO CURRENT_USER', role_name); -- Only a member may end them.
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = role_name;
    END IF;
END $$;

-- The first step in removing a login. It is committed by itself, so that no new session can take a lock that
-- holds up the second.
CREATE FUNCTION lockstep_private.shut_out(role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lockstep_private.lock_logins();
    IF lockstep_private.role_exists(role_name) THEN
        PERFORM lockstep_private.end_sessions(role_name);
        EXECUTE format('ALTER ROLE %I NOLOGIN', role_name);
    END IF;
END $$;

CREATE FUNCTION lockstep_private.drop_login(role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP ROLE IF EXISTS %I', role_name);
EXCEPTION WHEN dependent_objects_still_exist THEN
    -- It has grants, or made something that any role may, such as a large object.
    EXECUTE format('GRANT %1$I TO CURRENT_USER; DROP OWNED BY %1$I', role_name);
    BEGIN
        EXECUTE format('DROP ROLE %I', role_name);
    EXCEPTION WHEN dependent_objects_still_exist THEN -- In another database, out of our reach.
        EXECUTE format('ALTER ROLE %I NOLOGIN PASSWORD NULL', role_name);
    END;
END $$;

CREATE FUNCTION lockstep_private.grant_run(run_uid text, role_name name, verifier text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    connections integer;
BEGIN
    PERFORM lockstep_private.lock_logins();
    UPDATE lockstep_private.runs SET login = role_name, granted_at = now() WHERE uid = run_uid AND NOT deleted
    RETURNING 2 * coalesce(workers, 1) + 4 INTO connections;
    IF NOT FOUND THEN
        RAISE foreign_key_violation USING MESSAGE = format('no run has the UID %s', run_uid);
    END IF;
    PERFORM lockstep_private.put_login(role_name, verifier, connections);
END $$;

CREATE FUNCTION lockstep_private.revoke_run(run_uid text, role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lockstep_private.lock_logins();
    PERFORM lockstep_private.end_sessions(role_name);
    UPDATE lockstep_private.runs SET login = NULL WHERE uid = run_uid AND login IS NOT NULL;
    PERFORM lockstep_private.drop_login(role_name);
END $$;

-- Removes one login that nobody revoked and nobody has used for 30 days, and says whether there was one. Points
-- that still wait in a spool stay there, and whoever delivers them grants the login anew.
CREATE FUNCTION lockstep_private.sweep_login() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    long_ago timestamptz := now() - interval '30 days';
    run record;
BEGIN
    PERFORM lockstep_private.lock_logins();
    SELECT uid, login INTO run FROM lockstep_private.runs r
    WHERE login IS NOT NULL AND finished_at < long_ago AND granted_at < long_ago
        AND NOT EXISTS (SELECT FROM lockstep_private.workers WHERE run_id = r.id AND heard_at >= long_ago)
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = login)
    LIMIT 1 FOR UPDATE OF r SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM lockstep_private.revoke_run(run.uid, run.login);
    RETURN true;
END $$;

-- A reader has no USAGE on the private schema, so it reaches those tables only through the views. A migration
-- that adds a view or a table calls this for every reader.
CREATE FUNCTION lockstep_private.grant_reading(role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA lockstep TO %1$I;
                    GRANT SELECT ON lockstep_private.runs, lockstep_private.live_runs, lockstep_private.cut_series,
                        lockstep_private.points, %2$s TO %1$I',
                   role_name, (SELECT string_agg(t::text, ', ') FROM lockstep_private.tables_of_records() t));
END $$;

CREATE FUNCTION lockstep_private.put_reader(
    reader text, role_name name, verifier text, allowed text[], replace boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lockstep_private.lock_logins();
    IF EXISTS (SELECT FROM lockstep_private.readers WHERE name = reader) THEN
        IF NOT replace THEN
            RAISE unique_violation USING MESSAGE = format('the reader %s exists already', reader);
        END IF;
    ELSIF lockstep_private.role_exists(role_name) THEN
        RAISE unique_violation
        USING MESSAGE = format('the server has a role %s that is no reader of this database', role_name);
    END IF;
    INSERT INTO lockstep_private.readers VALUES (reader, role_name, allowed)
    ON CONFLICT (name) DO UPDATE SET namespaces = allowed;
    PERFORM lockstep_private.put_login(role_name, verifier, 20);
    PERFORM lockstep_private.grant_reading(role_name);
    -- Row security inflates the estimates that decide whether a query is worth compiling.
    EXECUTE format('ALTER ROLE %1$I SET default_transaction_read_only = on;
                    ALTER ROLE %1$I SET statement_timeout = ''30s'';
                    ALTER ROLE %1$I SET search_path = lockstep;
                    ALTER ROLE %1$I SET jit = off', role_name);
END $$;

CREATE FUNCTION lockstep_private.drop_reader(reader text, role_name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lockstep_private.lock_logins();
    PERFORM lockstep_private.end_sessions(role_name);
    DELETE FROM lockstep_private.readers WHERE name = reader;
    PERFORM lockstep_private.drop_login(role_name);
END $$;

-- The public functions know their callers, so the roles of runs need no grants, which would pile up and contend.
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA lockstep_private FROM PUBLIC;
GRANT EXECUTE ON FUNCTION lockstep_private.visible_namespaces, lockstep_private.minute_of TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA lockstep TO PUBLIC;

-- Postgres lets every role make temporary tables and large objects, and take advisory locks. This takes back what
-- the migrating user is able to, unless the database also serves something else, which may depend on them.
DO $$
DECLARE
    open_function regprocedure;
BEGIN
    IF EXISTS (SELECT FROM pg_tables
               WHERE schemaname NOT IN ('lockstep_private', 'pg_catalog', 'information_schema')) THEN
        RETURN;
    END IF;
    IF (SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()) THEN
        EXECUTE format('REVOKE TEMPORARY ON DATABASE %I FROM PUBLIC', current_database());
    END IF;
    IF (SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'public') THEN
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    END IF;
    FOR open_function IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace AND pg_has_role(proowner, 'USAGE')
            AND proname ~ '^(lo_creat|lo_from_bytea|pg_(try_)?advisory_|pg_logical_emit_message)'
    LOOP
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', open_function);
    END LOOP;
END $$;

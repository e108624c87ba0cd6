-- The one way in for a run's own login. Many sessions store one small batch and leave, so a statement is not
-- even planned unless the batch needs it.

-- Sums up the new spans of `size` points that are complete now that `chunked` points are in chunks.
CREATE FUNCTION lockstep_private.add_spans(run bigint, series bigint, size integer, before bigint, chunked bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO lockstep_private.spans
    SELECT run, series, first, size, summary.*
    FROM generate_series(before / size * size, chunked - size, size) AS first, LATERAL (
        WITH parts AS (
            SELECT * FROM lockstep_private.summaries p
            WHERE (p.run_id, p.series_id, p.size) = (run, series, add_spans.size / 4)
                AND p.start >= first AND p.start < first + add_spans.size
        )
        SELECT * FROM (SELECT min(min_step), max(max_step), min(min_time), max(max_time) FROM parts) AS extent,
            (SELECT low_step, low_time, low FROM parts ORDER BY low LIMIT 1) AS low,
            (SELECT high_step, high_time, high FROM parts ORDER BY high DESC NULLS LAST LIMIT 1) AS high,
            (SELECT gap_step, gap_time, gap FROM parts ORDER BY gap_step LIMIT 1) AS gap
    ) AS summary;
END $$;

CREATE FUNCTION lockstep_private.extent_of(steps bigint[], times timestamptz[], numbers double precision[])
RETURNS TABLE (min_step bigint, max_step bigint, min_time timestamptz, max_time timestamptz,
               low double precision, high double precision, gap double precision) IMMUTABLE
BEGIN ATOMIC
    SELECT min(step), max(step), min(time), max(time),
           min(value) FILTER (WHERE abs(value) < 'Infinity'), max(value) FILTER (WHERE abs(value) < 'Infinity'),
           max(value) FILTER (WHERE abs(value) >= 'Infinity')
    FROM (SELECT unnest(steps) AS step, unnest(times) AS time, unnest(numbers) AS value) AS points;
END;

-- Moves all but the newest 1 to 32 of the points that `s` holds into chunks, and returns what is left of it.
CREATE FUNCTION lockstep_private.add_chunks(s lockstep_private.series)
RETURNS lockstep_private.series LANGUAGE plpgsql AS $$
DECLARE
    before bigint := s.points - cardinality(s.steps);
    moved integer := (cardinality(s.steps) - 1) / 32 * 32;
    size integer;
BEGIN
    INSERT INTO lockstep_private.chunks
    SELECT s.run_id, s.id, before + skipped, 32, e.min_step, e.max_step, e.min_time, e.max_time,
           steps[array_position(numbers, e.low)], times[array_position(numbers, e.low)], e.low,
           steps[array_position(numbers, e.high)], times[array_position(numbers, e.high)], e.high,
           steps[array_position(numbers, e.gap)], times[array_position(numbers, e.gap)], e.gap,
           steps, times, numbers
    FROM (SELECT skipped, s.steps[skipped + 1 : skipped + 32] AS steps, s.times[skipped + 1 : skipped + 32] AS times,
                 s.numbers[skipped + 1 : skipped + 32] AS numbers
          FROM generate_series(0, moved - 1, 32) AS skipped OFFSET 0) AS cut,
        lockstep_private.extent_of(steps, times, numbers) AS e;
    FOREACH size IN ARRAY '{128, 512, 2048, 8192, 32768}'::integer[] LOOP
        EXIT WHEN before / size = (before + moved) / size;
        PERFORM lockstep_private.add_spans(s.run_id, s.id, size, before, before + moved);
    END LOOP;
    s.steps := s.steps[moved + 1 :];
    s.times := s.times[moved + 1 :];
    s.numbers := s.numbers[moved + 1 :];
    RETURN s;
END $$;

-- The points come name by name, and `counts` says how many each name has.
CREATE FUNCTION lockstep_private.add_points(
    run bigint, from_attempt integer, from_rank integer,
    names text[], counts integer[], all_steps bigint[], all_times timestamptz[], all_numbers double precision[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s lockstep_private.series;
    given record;
    last integer;
BEGIN
    FOR given IN
        SELECT cut.*, e.*, array_positions(steps, e.max_step) AS at_max_step
        -- Slicing a variable would copy all of it each time. The result of || is sliced in place.
        FROM (SELECT all_steps || '{}' AS a, all_times || '{}' AS b, all_numbers || '{}' AS c OFFSET 0) AS flat,
            LATERAL (SELECT name, a[upto - count + 1 : upto] AS steps, b[upto - count + 1 : upto] AS times,
                            c[upto - count + 1 : upto] AS numbers
                     FROM (SELECT *, (sum(count) OVER (ORDER BY ordinality))::integer AS upto
                           FROM unnest(names, counts) WITH ORDINALITY AS n (name, count)) AS ranges
                     OFFSET 0) AS cut,
            lockstep_private.extent_of(steps, times, numbers) AS e
    LOOP
        SELECT * INTO s FROM lockstep_private.series
        WHERE (run_id, name, attempt, rank) = (run, given.name, from_attempt, from_rank);
        IF NOT FOUND THEN
            s.id := nextval('lockstep_private.series_id_seq');
            s.run_id := run;
        END IF;
        IF s.points IS NULL OR given.max_step >= s.max_step THEN
            last := given.at_max_step[cardinality(given.at_max_step)];
            s.max_step := given.max_step;
            s.last_time := given.times[last];
            s.last_value := given.numbers[last];
        END IF;
        s.points := coalesce(s.points, 0) + cardinality(given.steps);
        s.steps := s.steps || given.steps;
        s.times := s.times || given.times;
        s.numbers := s.numbers || given.numbers;
        IF cardinality(s.steps) > 32 THEN
            s := lockstep_private.add_chunks(s);
        END IF;
        INSERT INTO lockstep_private.series OVERRIDING SYSTEM VALUE
        VALUES (s.id, run, from_attempt, from_rank, s.points, least(s.min_step, given.min_step), s.max_step,
                least(s.min_time, given.min_time), greatest(s.max_time, given.max_time), s.last_time, s.last_value,
                least(s.low, given.low), greatest(s.high, given.high), s.has_gaps IS TRUE OR given.gap IS NOT NULL,
                given.name, s.steps, s.times, s.numbers)
        ON CONFLICT (run_id, name, attempt, rank) DO UPDATE
        SET (points, min_step, max_step, min_time, max_time, last_time, last_value, low, high, has_gaps,
             steps, times, numbers)
          = (excluded.points, excluded.min_step, excluded.max_step, excluded.min_time, excluded.max_time,
             excluded.last_time, excluded.last_value, excluded.low, excluded.high, excluded.has_gaps,
             excluded.steps, excluded.times, excluded.numbers);
    END LOOP;
END $$;

CREATE FUNCTION lockstep_private.add_samples(run bigint, from_attempt integer, from_rank integer, records jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (
        INSERT INTO lockstep_private.resources
        SELECT run, from_attempt, from_rank, time, cpu_cores, cpu_seconds, cpu_limit_cores, throttled_seconds,
               memory_bytes, memory_peak_bytes, memory_limit_bytes, oom_kills, disk_read_bytes,
               disk_written_bytes, network_received_bytes, network_sent_bytes, source
        FROM jsonb_populate_recordset(NULL::lockstep_private.resources, records)
        RETURNING *
    ), totals AS (
        UPDATE lockstep_private.workers w
        SET (cpu_seconds, peak_memory_bytes) = (
            SELECT greatest(w.cpu_seconds, max(a.cpu_seconds)), greatest(w.peak_memory_bytes, max(a.memory_bytes))
            FROM added a)
        WHERE (w.run_id, w.attempt, w.rank) = (run, from_attempt, from_rank)
    )
    INSERT INTO lockstep_private.resource_minutes AS m
    SELECT run, from_attempt, from_rank, max(time), max(cpu_cores), max(cpu_seconds), max(cpu_limit_cores),
           max(throttled_seconds), max(memory_bytes), max(memory_peak_bytes), max(memory_limit_bytes),
           max(oom_kills), max(disk_read_bytes), max(disk_written_bytes), max(network_received_bytes),
           max(network_sent_bytes), NULL, coalesce(sum(cpu_cores), 0), count(cpu_cores),
           lockstep_private.minute_of(time)
    FROM added GROUP BY lockstep_private.minute_of(time)
    ON CONFLICT (run_id, attempt, rank, minute) DO UPDATE SET
        time = greatest(m.time, excluded.time),
        cpu_cores = greatest(m.cpu_cores, excluded.cpu_cores),
        cpu_seconds = greatest(m.cpu_seconds, excluded.cpu_seconds),
        cpu_limit_cores = greatest(m.cpu_limit_cores, excluded.cpu_limit_cores),
        throttled_seconds = greatest(m.throttled_seconds, excluded.throttled_seconds),
        memory_bytes = greatest(m.memory_bytes, excluded.memory_bytes),
        memory_peak_bytes = greatest(m.memory_peak_bytes, excluded.memory_peak_bytes),
        memory_limit_bytes = greatest(m.memory_limit_bytes, excluded.memory_limit_bytes),
        oom_kills = greatest(m.oom_kills, excluded.oom_kills),
        disk_read_bytes = greatest(m.disk_read_bytes, excluded.disk_read_bytes),
        disk_written_bytes = greatest(m.disk_written_bytes, excluded.disk_written_bytes),
        network_received_bytes = greatest(m.network_received_bytes, excluded.network_received_bytes),
        network_sent_bytes = greatest(m.network_sent_bytes, excluded.network_sent_bytes),
        cpu_cores_sum = m.cpu_cores_sum + excluded.cpu_cores_sum,
        cpu_cores_count = m.cpu_cores_count + excluded.cpu_cores_count;
END $$;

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

-- Takes records of one kind, in the order of their stream. A kind of a later release is ignored.
CREATE FUNCTION lockstep_private.add_records(
    run bigint, from_attempt integer, from_rank integer, of_kind text, records jsonb
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF of_kind = 'sample' THEN
        PERFORM lockstep_private.add_samples(run, from_attempt, from_rank, records);
    ELSIF of_kind = 'checkpoint' THEN
        -- All ranks share these rows, and so lock them in one order.
        PERFORM lockstep_private.add_checkpoint(run, from_attempt,
                                                jsonb_populate_record(NULL::lockstep_private.checkpoints, value))
        FROM (SELECT value FROM jsonb_array_elements(records) WITH ORDINALITY
              ORDER BY value ->> 'path', ordinality) AS reports;
    ELSIF of_kind = 'event' THEN
        INSERT INTO lockstep_private.events (run_id, attempt, rank, time, warning, reason, message)
        SELECT run, from_attempt, from_rank, time, warning, reason, coalesce(message, '')
        FROM jsonb_populate_recordset(NULL::lockstep_private.events, records);
    ELSIF of_kind IN ('param', 'tag', 'provenance') THEN
        INSERT INTO lockstep_private.facts
        SELECT DISTINCT ON (name) run, from_attempt, from_rank, time, kind, name, value
        FROM jsonb_populate_recordset(NULL::lockstep_private.facts, records) WITH ORDINALITY
        ORDER BY name, ordinality DESC
        ON CONFLICT (run_id, kind, hashtextextended(name, 0), attempt, rank)
            DO UPDATE SET time = excluded.time, value = excluded.value;
    ELSIF of_kind = 'artifact' THEN
        INSERT INTO lockstep_private.artifacts
        SELECT DISTINCT ON (path) run, from_attempt, from_rank, time, bytes, name, path, checksum
        FROM jsonb_populate_recordset(NULL::lockstep_private.artifacts, records) WITH ORDINALITY
        ORDER BY path, ordinality DESC
        ON CONFLICT (run_id, hashtextextended(path, 0), attempt, rank) DO UPDATE
        SET time = excluded.time, bytes = excluded.bytes, name = excluded.name, checksum = excluded.checksum;
    END IF;
END $$;

-- Stores one batch for the run that the caller logged in as. Returns the stream's position. The settings give
-- plans that are made once and stay right as the tables grow, with or without statistics.
CREATE FUNCTION lockstep.ingest(
    stream text, after bigint, through bigint, from_attempt integer, from_rank integer,
    names text[], counts integer[], steps bigint[], times timestamptz[], numbers double precision[], records jsonb
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    run bigint;
    count integer;
    total bigint := 0;
BEGIN
    SELECT id INTO run FROM lockstep_private.runs WHERE login = session_user AND NOT deleted FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = format('%I is not the login of a run', session_user);
    END IF;
    FOREACH count IN ARRAY counts LOOP
        total := total + count;
    END LOOP;
    IF (cardinality(names), cardinality(steps), cardinality(times), cardinality(numbers))
        IS DISTINCT FROM (cardinality(counts), total, total, total) OR 1 > ANY (counts) THEN
        RAISE data_exception USING MESSAGE = 'the arrays of the batch do not agree in length';
    END IF;
    -- The sender forgets what is reported as stored.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = local;
    END IF;
    INSERT INTO lockstep_private.streams AS s VALUES (run, stream, through)
    ON CONFLICT (run_id, key) DO UPDATE SET sequence = through WHERE s.sequence <= after;
    IF NOT FOUND THEN
        RETURN (SELECT sequence FROM lockstep_private.streams WHERE (run_id, key) = (run, stream));
    END IF;
    INSERT INTO lockstep_private.workers VALUES (run, from_attempt, from_rank, now())
    ON CONFLICT (run_id, attempt, rank) DO UPDATE SET heard_at = excluded.heard_at;
    IF total > 0 THEN
        PERFORM lockstep_private.add_points(run, from_attempt, from_rank, names, counts, steps, times, numbers);
    END IF;
    IF records <> '[]' THEN
        PERFORM lockstep_private.add_records(run, from_attempt, from_rank, value ->> 'kind',
                                             jsonb_agg(value ORDER BY ordinality))
        FROM jsonb_array_elements(records) WITH ORDINALITY GROUP BY value ->> 'kind';
    END IF;
    RETURN through;
END $$;

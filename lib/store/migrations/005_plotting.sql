-- Functions for plots and live viewers, whose cost does not grow with the length of a series.

-- to_step - from_step, which need not fit in a bigint.
CREATE FUNCTION lockstep_private.distance(from_step bigint, to_step bigint) RETURNS double precision IMMUTABLE
RETURN ((to_step >> 1) - (from_step >> 1))::double precision * 2 + ((to_step & 1) - (from_step & 1));

CREATE FUNCTION lockstep_private.distance(from_time timestamptz, to_time timestamptz)
RETURNS double precision STABLE
RETURN date_part('epoch', to_time) - date_part('epoch', from_time);

CREATE TYPE lockstep_private.frame AS (
    by_time boolean, from_step bigint, to_step bigint, from_time timestamptz, to_time timestamptz
);

-- The points of a series in a frame, except that a span no wider than `width` gives only its extremes and a gap.
-- A chunk may be twice as wide, as opening it costs most. Spans at an edge are always opened, so that the ends are
-- exact. The weights add up to the number of points.
CREATE FUNCTION lockstep_private.outline(s lockstep_private.series, f lockstep_private.frame, width double precision)
RETURNS TABLE (step bigint, "time" timestamptz, value double precision, ordinal bigint, weight integer)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chunked bigint := s.points - cardinality(s.steps);
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree (node, size, start, stop, opened) AS (
        -- The roots: the largest spans, and the smaller ones that are not yet part of a larger.
        SELECT NULL::lockstep_private.summaries, size,
               CASE WHEN size = 32768 THEN 0 ELSE chunked / (4 * size) * (4 * size) END, chunked, true
        FROM unnest('{32, 128, 512, 2048, 8192, 32768}'::integer[]) AS size
        UNION ALL
        SELECT n.node, n.size / 4, n.start, n.start + n.size, n.opened
        FROM tree, LATERAL (
            SELECT n AS node, n.size, n.start,
                   n.start = 0 OR n.min_step <= f.from_step OR n.max_step >= f.to_step
                   OR n.min_time <= f.from_time OR n.max_time >= f.to_time
                   OR CASE WHEN f.by_time THEN lockstep_private.distance(n.min_time, n.max_time)
                           ELSE lockstep_private.distance(n.min_step, n.max_step) END
                      > CASE WHEN n.size = 32 THEN 2 * width ELSE width END AS opened
            FROM lockstep_private.summaries n
            WHERE (n.run_id, n.series_id, n.size) = (s.run_id, s.id, tree.size)
                AND n.start >= tree.start AND n.start < tree.stop
                AND n.max_step >= f.from_step AND n.min_step <= f.to_step
                AND n.max_time >= f.from_time AND n.min_time <= f.to_time
            OFFSET 0) AS n
        WHERE tree.opened AND tree.size >= 32
    )
    SELECT p.step, p.time, p.value, tree.start, p.weight
    FROM tree, LATERAL (
        VALUES ((node).low_step, (node).low_time, (node).low, (node).size),
               ((node).high_step, (node).high_time, (node).high, 0),
               ((node).gap_step, (node).gap_time, (node).gap, CASE WHEN (node).low IS NULL THEN (node).size ELSE 0 END)
    ) AS p (step, time, value, weight)
    WHERE NOT opened AND p.value IS NOT NULL
    UNION ALL
    SELECT p.*, 1
    FROM (SELECT unnest(steps) AS step, unnest(times) AS time, unnest(numbers),
                 generate_series(start + 1, start + cardinality(steps))
          FROM (SELECT c.* FROM tree, LATERAL (
                    SELECT c.start, c.steps, c.times, c.numbers FROM lockstep_private.chunks c
                    WHERE (c.run_id, c.series_id, c.start) = (s.run_id, s.id, tree.start) OFFSET 0) AS c
                WHERE opened AND size < 32
                UNION ALL
                SELECT chunked, s.steps, s.times, s.numbers) AS packed) AS p
    WHERE p.step BETWEEN f.from_step AND f.to_step AND p.time BETWEEN f.from_time AND f.to_time;
END $$;

-- The same for one rank's curve: all of its attempts, each up to the step where it was redone.
CREATE FUNCTION lockstep_private.curve_outline(
    run bigint, series_name text, of_rank integer, f lockstep_private.frame, width double precision
) RETURNS TABLE (attempt integer, step bigint, "time" timestamptz, value double precision, ordinal bigint,
                 weight integer) STABLE
BEGIN ATOMIC
    SELECT s.attempt, p.step, p.time, p.value, p.ordinal, p.weight
    FROM lockstep_private.series s
    JOIN lockstep_private.cut_series c USING (run_id, name, attempt, rank),
        lockstep_private.outline(s, (f.by_time, f.from_step, least(f.to_step, c.redone_step - 1),
                                     f.from_time, f.to_time), width) AS p
    WHERE (s.run_id, s.name, s.rank) = (run, series_name, of_rank) AND (s.min_step < c.redone_step) IS NOT FALSE;
END;

CREATE FUNCTION lockstep_private.check_points(points integer, fewest integer) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF points IS NULL OR points NOT BETWEEN fewest AND 1000000 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('points must be from %s to 1000000', fewest);
    END IF;
END $$;

-- Cuts each rank's axis into equal buckets, and keeps the ends and each bucket's lowest, highest and a gap.
CREATE FUNCTION lockstep_private.thin(
    run bigint, series_name text, most integer, only_rank integer, f lockstep_private.frame
) RETURNS TABLE (rank integer, attempt integer, step bigint, "time" timestamptz, value double precision)
LANGUAGE plpgsql STABLE SET work_mem = '32MB'
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    curve record;
    width double precision;
BEGIN
    PERFORM lockstep_private.check_points(most, 5);
    FOR curve IN
        SELECT s.rank, (most - 2) / CASE WHEN bool_or(has_gaps) THEN 3 ELSE 2 END AS buckets,
               greatest(f.from_step, min(min_step)) AS from_step,
               least(f.to_step, max(least(max_step, redone_step - 1))) AS to_step,
               greatest(f.from_time, min(min_time)) AS from_time, least(f.to_time, max(max_time)) AS to_time
        FROM lockstep_private.cut_series s
        WHERE (s.run_id, s.name) = (run, series_name) AND (s.rank = only_rank) IS NOT FALSE
            AND (min_step < redone_step) IS NOT FALSE
        GROUP BY s.rank ORDER BY s.rank
    LOOP
        CONTINUE WHEN curve.from_step > curve.to_step OR curve.from_time > curve.to_time;
        width := greatest(1e-9, CASE WHEN f.by_time THEN lockstep_private.distance(curve.from_time, curve.to_time)
                                     ELSE lockstep_private.distance(curve.from_step, curve.to_step) END)
                 / curve.buckets;
        RETURN QUERY
        WITH points AS MATERIALIZED (
            SELECT *, CASE WHEN f.by_time THEN lockstep_private.distance(curve.from_time, time)
                           ELSE lockstep_private.distance(curve.from_step, step) END AS place
            FROM lockstep_private.curve_outline(run, series_name, curve.rank, f, width)
        ), ranked AS (
            SELECT *, lag(false, 1, true) OVER bucket AS lowest, lead(false, 1, finite) OVER bucket AS highest
            FROM (SELECT *, least(floor(place / width)::integer, curve.buckets - 1) AS number,
                         abs(value) < 'Infinity' AS finite FROM points) AS numbered
            WINDOW bucket AS (PARTITION BY number, finite ORDER BY value, place)
        ), total AS (
            SELECT sum(weight) <= most AS fits, min(place) AS first, max(place) AS last FROM points
        ), kept AS (
            SELECT attempt, step, time, value, ordinal FROM ranked WHERE lowest OR highest
            UNION (SELECT attempt, step, time, value, ordinal FROM points WHERE place = (SELECT first FROM total)
                   ORDER BY attempt, ordinal LIMIT 1)
            UNION (SELECT attempt, step, time, value, ordinal FROM points WHERE place = (SELECT last FROM total)
                   ORDER BY attempt DESC, ordinal DESC LIMIT 1)
        )
        SELECT curve.rank, attempt, step, time, value
        FROM (SELECT * FROM kept WHERE NOT (SELECT fits FROM total)
              UNION ALL
              SELECT attempt, step, time, value, ordinal
              FROM lockstep_private.curve_outline(run, series_name, curve.rank, f, -1) WHERE (SELECT fits FROM total)
        ) AS chosen
        ORDER BY CASE WHEN f.by_time THEN time END, step, attempt, ordinal, time;
    END LOOP;
END $$;

CREATE FUNCTION lockstep.thin_by_step(
    run_uid text, name text, points integer DEFAULT 1000,
    from_step bigint DEFAULT NULL, to_step bigint DEFAULT NULL, only_rank integer DEFAULT NULL
) RETURNS TABLE (rank integer, attempt integer, step bigint, "time" timestamptz, value double precision)
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT * FROM lockstep_private.thin(
        lockstep_private.visible_run(run_uid), name, points, only_rank,
        (false, coalesce(from_step, -9223372036854775808), coalesce(to_step, 9223372036854775807),
         '-infinity', 'infinity'));
END;

CREATE FUNCTION lockstep.thin_by_time(
    run_uid text, name text, points integer DEFAULT 1000,
    from_time timestamptz DEFAULT NULL, to_time timestamptz DEFAULT NULL, only_rank integer DEFAULT NULL
) RETURNS TABLE (rank integer, attempt integer, step bigint, "time" timestamptz, value double precision)
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT * FROM lockstep_private.thin(
        lockstep_private.visible_run(run_uid), name, points, only_rank,
        (true, -9223372036854775808, 9223372036854775807,
         coalesce(from_time, '-infinity'), coalesce(to_time, 'infinity')));
END;

-- The points of one row of `series` that follow its first `after`.
CREATE FUNCTION lockstep.points_after(
    run_uid text, name text, attempt integer, rank integer, after bigint, points integer DEFAULT 10000
) RETURNS TABLE (ordinal bigint, step bigint, "time" timestamptz, value double precision)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    run bigint := lockstep_private.visible_run(run_uid);
    s lockstep_private.series;
BEGIN
    PERFORM lockstep_private.check_points(points, 1);
    SELECT * INTO s FROM lockstep_private.series x
    WHERE (x.run_id, x.name, x.attempt, x.rank) = (run, name, attempt, rank);
    after := least(greatest(after, 0), s.points);
    RETURN QUERY
    SELECT packed.start + p.place, p.step, p.time, p.value
    FROM (SELECT c.start, c.steps, c.times, c.numbers FROM lockstep_private.chunks c
          WHERE (c.run_id, c.series_id) = (run, s.id) AND c.start > after - 32 AND c.start < after + points
          UNION ALL
          SELECT s.points - cardinality(s.steps), s.steps, s.times, s.numbers) AS packed,
        unnest(packed.steps, packed.times, packed.numbers) WITH ORDINALITY AS p (step, time, value, place)
    WHERE packed.start + p.place BETWEEN after + 1 AND after + points
    ORDER BY 1;
END $$;

-- A row for each worker and bucket of time: the mean use of the CPU, and the greatest of every reading.
CREATE FUNCTION lockstep.thin_resources(
    run_uid text, points integer DEFAULT 500,
    from_time timestamptz DEFAULT NULL, to_time timestamptz DEFAULT NULL, only_rank integer DEFAULT NULL
) RETURNS TABLE (
    rank integer, attempt integer, "time" timestamptz, cpu_cores double precision, max_cpu_cores double precision,
    cpu_seconds double precision, cpu_limit_cores double precision, throttled_seconds double precision,
    memory_bytes bigint, memory_peak_bytes bigint, memory_limit_bytes bigint, oom_kills bigint,
    disk_read_bytes bigint, disk_written_bytes bigint, network_received_bytes bigint, network_sent_bytes bigint
) LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '32MB'
SET jit = off SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    run bigint := lockstep_private.visible_run(run_uid);
    earliest timestamptz;
    latest timestamptz;
    width double precision;
    whole_minutes tstzrange := 'empty';
BEGIN
    PERFORM lockstep_private.check_points(points, 1);
    SELECT greatest(from_time, min(first.time)), least(to_time, max(last.time)) INTO earliest, latest
    FROM lockstep_private.workers w,
        LATERAL (SELECT minute, time FROM lockstep_private.resource_minutes m
                 WHERE (m.run_id, m.attempt, m.rank) = (w.run_id, w.attempt, w.rank)
                 ORDER BY minute DESC LIMIT 1) AS last,
        LATERAL (SELECT time FROM lockstep_private.resources u
                 WHERE (u.run_id, u.attempt, u.rank) = (w.run_id, w.attempt, w.rank)
                 ORDER BY lockstep_private.minute_of(time), time LIMIT 1) AS first
    WHERE w.run_id = run HAVING count(*) > 0;
    IF (earliest <= latest) IS NOT TRUE THEN
        RETURN;
    END IF;
    width := greatest(1e-6, lockstep_private.distance(earliest, latest) / points);
    IF width >= 60 AND latest - earliest >= '2 minutes' THEN
        whole_minutes := tstzrange(lockstep_private.minute_of(earliest) + '1 minute',
                                   lockstep_private.minute_of(latest));
    END IF;
    RETURN QUERY
    SELECT u.rank, u.attempt, max(time), sum(cpu_cores_sum) / nullif(sum(cpu_cores_count), 0)::double precision,
           max(cpu_cores), max(u.cpu_seconds), max(cpu_limit_cores), max(throttled_seconds), max(memory_bytes),
           max(memory_peak_bytes), max(memory_limit_bytes), max(oom_kills), max(disk_read_bytes),
           max(disk_written_bytes), max(network_received_bytes), max(network_sent_bytes)
    FROM lockstep_private.workers w, LATERAL (
        SELECT * FROM lockstep_private.resource_minutes m
        WHERE (m.run_id, m.attempt, m.rank) = (w.run_id, w.attempt, w.rank)
            AND minute >= lower(whole_minutes) AND minute < upper(whole_minutes)
        UNION ALL
        SELECT u.* FROM unnest(tstzmultirange(tstzrange(lockstep_private.minute_of(earliest),
                                                        lockstep_private.minute_of(latest) + '1 minute'))
                               - tstzmultirange(whole_minutes)) AS rest, LATERAL (
            SELECT *, coalesce(cpu_cores, 0), (cpu_cores IS NOT NULL)::integer, time
            FROM lockstep_private.resources r
            WHERE (r.run_id, r.attempt, r.rank) = (w.run_id, w.attempt, w.rank)
                AND lockstep_private.minute_of(time) >= lower(rest) AND lockstep_private.minute_of(time) < upper(rest)
                AND time BETWEEN earliest AND latest OFFSET 0) AS u
    ) AS u
    WHERE w.run_id = run AND (w.rank = only_rank) IS NOT FALSE
    GROUP BY u.rank, u.attempt, least(floor(lockstep_private.distance(earliest, time) / width), points - 1)
    ORDER BY 1, 3, 2;
END $$;

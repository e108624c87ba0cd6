-- The private tables. Only the schema lockstep is a stable interface.
--
-- Every table of a run's records has an index that starts with run_id. In place of foreign keys, which cost a
-- query for each row, a writer locks the run's row FOR KEY SHARE and deletion waits for that.

CREATE TABLE lockstep_private.runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid text NOT NULL UNIQUE,
    namespace text NOT NULL,
    name text NOT NULL,
    labels jsonb NOT NULL,
    spec jsonb NOT NULL,
    workers integer,
    created_at timestamptz NOT NULL,
    phase text NOT NULL,
    started_at timestamptz,
    finished_at timestamptz,
    status jsonb NOT NULL,
    login name UNIQUE, -- The role that may add to this run, while there is one.
    granted_at timestamptz,
    -- A deleted run keeps an emptied row, so that a late write cannot bring it back.
    deleted boolean NOT NULL DEFAULT false,
    purged boolean NOT NULL DEFAULT false
);
CREATE INDEX ON lockstep_private.runs (name, created_at) WHERE NOT deleted;
CREATE INDEX ON lockstep_private.runs (created_at) WHERE NOT deleted;
CREATE INDEX ON lockstep_private.runs (finished_at) WHERE NOT deleted;
CREATE INDEX ON lockstep_private.runs (id) WHERE deleted AND NOT purged;

-- A stream is one sender's numbered entries. Those at or below `sequence` are stored.
CREATE TABLE lockstep_private.streams (
    run_id bigint NOT NULL,
    key text NOT NULL,
    sequence bigint NOT NULL,
    PRIMARY KEY (run_id, key)
) WITH (fillfactor = 50);

-- Each batch locks its worker's row, so that two streams of one worker take turns.
CREATE TABLE lockstep_private.workers (
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    heard_at timestamptz NOT NULL,
    cpu_seconds double precision,
    peak_memory_bytes bigint,
    PRIMARY KEY (run_id, attempt, rank)
) WITH (fillfactor = 50);

-- A series holds its newest 1 to 32 points itself, and hands older ones to `chunks` in whole chunks. So a slow
-- series is packed as tightly as a fast one, and nothing is merged later. No indexed column ever changes, and half
-- of each page is kept free, so that Postgres reuses the room of old versions without a vacuum.
CREATE TABLE lockstep_private.series (
    id bigint GENERATED ALWAYS AS IDENTITY,
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    points bigint NOT NULL,
    min_step bigint NOT NULL,
    max_step bigint NOT NULL,
    min_time timestamptz NOT NULL,
    max_time timestamptz NOT NULL,
    last_time timestamptz NOT NULL, -- With last_value: the latest point at max_step.
    last_value double precision NOT NULL,
    low double precision, -- Finite, like high.
    high double precision,
    has_gaps boolean NOT NULL, -- Whether any value is not finite.
    name text NOT NULL,
    steps bigint[] NOT NULL,
    times timestamptz[] NOT NULL,
    numbers double precision[] NOT NULL,
    PRIMARY KEY (run_id, name, attempt, rank)
) WITH (fillfactor = 50, toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);

-- What thinning needs to know of `size` consecutive points after the first `start` of a series: their extent, the
-- lowest and the highest finite one, and one that is not finite. Four chunks make a span, and four spans a larger.
CREATE TABLE lockstep_private.spans (
    run_id bigint NOT NULL,
    series_id bigint NOT NULL,
    start bigint NOT NULL,
    size integer NOT NULL,
    min_step bigint NOT NULL,
    max_step bigint NOT NULL,
    min_time timestamptz NOT NULL,
    max_time timestamptz NOT NULL,
    low_step bigint, low_time timestamptz, low double precision,
    high_step bigint, high_time timestamptz, high double precision,
    gap_step bigint, gap_time timestamptz, gap double precision,
    PRIMARY KEY (run_id, series_id, size, start)
);

-- A span of 32, with its points. Eight fill a page. They are never updated.
CREATE TABLE lockstep_private.chunks (
    LIKE lockstep_private.spans,
    steps bigint[] NOT NULL,
    times timestamptz[] NOT NULL,
    numbers double precision[] NOT NULL,
    PRIMARY KEY (run_id, series_id, start)
);

CREATE VIEW lockstep_private.summaries AS
TABLE lockstep_private.spans
UNION ALL
SELECT run_id, series_id, start, 32, min_step, max_step, min_time, max_time,
       low_step, low_time, low, high_step, high_time, high, gap_step, gap_time, gap
FROM lockstep_private.chunks;

CREATE FUNCTION lockstep_private.minute_of(moment timestamptz) RETURNS timestamptz IMMUTABLE
RETURN date_bin('1 minute', moment, '2000-01-01Z');

CREATE TABLE lockstep_private.resources (
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    cpu_cores double precision,
    cpu_seconds double precision,
    cpu_limit_cores double precision,
    throttled_seconds double precision,
    memory_bytes bigint,
    memory_peak_bytes bigint,
    memory_limit_bytes bigint,
    oom_kills bigint,
    disk_read_bytes bigint,
    disk_written_bytes bigint,
    network_received_bytes bigint,
    network_sent_bytes bigint,
    source text
);
-- By the minute, because equal keys share one entry of the index.
CREATE INDEX ON lockstep_private.resources (run_id, attempt, rank, lockstep_private.minute_of(time));

-- Each minute's greatest readings, and what gives its mean use of the CPU.
CREATE TABLE lockstep_private.resource_minutes (
    LIKE lockstep_private.resources,
    cpu_cores_sum double precision NOT NULL,
    cpu_cores_count bigint NOT NULL,
    minute timestamptz NOT NULL,
    PRIMARY KEY (run_id, attempt, rank, minute)
) WITH (fillfactor = 70);

-- A row for each path. It outlasts its file, so that an earlier attempt's late report cannot bring that back.
CREATE TABLE lockstep_private.checkpoints (
    run_id bigint NOT NULL,
    attempt integer NOT NULL, -- The first to report this content.
    last_attempt integer NOT NULL, -- The latest to say anything about this path.
    removed boolean NOT NULL,
    step bigint NOT NULL,
    path text NOT NULL,
    bytes bigint,
    checksum text,
    time timestamptz NOT NULL
);
-- A path can be too long for an index.
CREATE UNIQUE INDEX ON lockstep_private.checkpoints (run_id, hashtextextended(path, 0));

CREATE TABLE lockstep_private.logs (
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (run_id, attempt, rank)
);

CREATE TABLE lockstep_private.events (
    run_id bigint NOT NULL,
    key text, -- NULL for an agent's events, which its stream keeps from repeating.
    attempt integer,
    rank integer,
    time timestamptz NOT NULL,
    warning boolean NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    UNIQUE (run_id, key)
);

-- What each worker last said of a param, a tag or its provenance. The views choose among workers, so the order
-- in which their reports arrive does not matter.
CREATE TABLE lockstep_private.facts (
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    value text -- NULL once removed.
);
CREATE UNIQUE INDEX ON lockstep_private.facts (run_id, kind, hashtextextended(name, 0), attempt, rank);

CREATE TABLE lockstep_private.artifacts (
    run_id bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    bytes bigint,
    name text,
    path text NOT NULL,
    checksum text
);
CREATE UNIQUE INDEX ON lockstep_private.artifacts (run_id, hashtextextended(path, 0), attempt, rank);

CREATE TABLE lockstep_private.readers (
    name text PRIMARY KEY,
    login name NOT NULL UNIQUE,
    namespaces text[], -- NULL for all.
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE FUNCTION lockstep_private.tables_of_records() RETURNS SETOF regclass STABLE
BEGIN ATOMIC
    SELECT c.oid FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = 'lockstep_private'::regnamespace AND c.relkind = 'r' AND a.attname = 'run_id';
END;

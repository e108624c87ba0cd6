-- The private tables. Only the views in the schema lockstep are a stable interface.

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
    login name UNIQUE -- The role that may add to this run, while there is one.
);
CREATE INDEX ON lockstep_private.runs (name, created_at);
CREATE INDEX ON lockstep_private.runs (created_at);

-- A stream is one sender's numbered batches. A batch at or below `sequence` is a repeat.
CREATE TABLE lockstep_private.streams (
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
    key text NOT NULL,
    sequence bigint NOT NULL,
    PRIMARY KEY (run_id, key)
);

CREATE TABLE lockstep_private.series (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
    first_step bigint NOT NULL,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    name text NOT NULL,
    UNIQUE (run_id, name, rank, attempt)
);

-- Points are packed into parallel arrays, which take less than half the room of a row each.
CREATE TABLE lockstep_private.chunks (
    series_id bigint NOT NULL REFERENCES lockstep_private.series ON DELETE CASCADE,
    steps bigint[] NOT NULL,
    times timestamptz[] NOT NULL,
    numbers double precision[] NOT NULL
);
CREATE INDEX ON lockstep_private.chunks (series_id);

CREATE TABLE lockstep_private.resources (
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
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
CREATE INDEX ON lockstep_private.resources (run_id);

-- A row for each path. It outlasts its file, so that an earlier attempt's late report cannot bring that back.
CREATE TABLE lockstep_private.checkpoints (
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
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
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (run_id, attempt, rank)
);

CREATE TABLE lockstep_private.events (
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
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
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    value text -- NULL once removed.
);
CREATE UNIQUE INDEX ON lockstep_private.facts (run_id, kind, hashtextextended(name, 0), attempt, rank);

CREATE TABLE lockstep_private.artifacts (
    run_id bigint NOT NULL REFERENCES lockstep_private.runs ON DELETE CASCADE,
    attempt integer NOT NULL,
    rank integer NOT NULL,
    time timestamptz NOT NULL,
    bytes bigint,
    name text,
    path text NOT NULL,
    checksum text
);
CREATE UNIQUE INDEX ON lockstep_private.artifacts (run_id, hashtextextended(path, 0), attempt, rank);

-- Only the UIDs, so that a late write cannot bring a deleted run back.
CREATE TABLE lockstep_private.deleted_runs (uid text PRIMARY KEY);

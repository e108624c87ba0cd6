/** What the API answers. Rows have the columns of the SQL views. */

/** NaN and the infinities come as strings, which Number() reads. */
export type Value = number | string;

export interface Goal {
  metric: string;
  atLeast?: number;
  atMost?: number;
}

export interface Run {
  uid: string;
  namespace: string;
  name: string;
  labels: Record<string, string> | null;
  phase: string;
  reason: string | null;
  message: string | null;
  spec: { goal?: Goal } | null;
  workers: number;
  restarts: number | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
  seconds_to_goal: number | null;
  step: number | null;
  samples: number | null;
  metrics: Record<string, Value> | null;
  cpu_seconds: number | null;
  peak_memory_bytes: number | null;
}

interface OfWorker {
  attempt: number;
  rank: number;
}

export interface Series extends OfWorker {
  name: string;
  points: number;
  first_step: number;
  last_step: number;
  first_time: string;
  last_value: Value;
  min_value: number | null;
  max_value: number | null;
}

export interface StoredFile {
  path: string;
  bytes: number | null;
  checksum: string | null;
  time: string;
}

export interface RunDetail extends Run {
  series: Series[];
  params: Record<string, string>;
  tags: Record<string, string>;
  checkpoints: (StoredFile & { step: number })[];
  artifacts: (StoredFile & { name: string | null })[];
  provenance: (OfWorker & { name: string; value: string })[];
}

export interface Scalar extends OfWorker {
  name: string;
  step: number;
  time: string;
  value: Value;
}

export interface Resource extends OfWorker {
  time: string;
  cpu_cores: number | null;
  cpu_limit_cores: number | null;
  memory_bytes: number | null;
  memory_limit_bytes: number | null;
}

export interface RunEvent {
  time: string;
  type: string;
  reason: string;
  message: string | null;
  rank: number | null;
}

export interface Log extends OfWorker {
  text: string;
}

export interface Facets {
  namespaces: string[];
  phases: Record<string, number>;
  labels: Record<string, string[]>;
  metrics: string[];
}

export interface Comparison {
  runs: (Run & { names: string[] })[];
  differences: { kind: string; name: string; values: (string | null)[] }[];
}

export interface Status {
  database: boolean;
  authenticated: boolean;
}

export type Message =
  | { type: "ready" }
  | { type: "runs" }
  | { type: "database"; available: boolean }
  | { type: "run"; run: Run }
  | { type: "scalars"; run_uid: string; scalars: Scalar[] }
  | { type: "resources" | "reset"; run_uid: string };

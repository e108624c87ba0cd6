openapi: 3.1.0
info:
  title: Lockstep's read API
  version: set by the server
  description: >-
    Rows have the columns of the SQL views. Times are RFC 3339 in UTC. A parameter with an empty value counts as
    absent, and one that a path does not take is refused. Later releases may add members and types of message.
security: [{bearer: []}, {}]

paths:
  /api/v1/runs:
    get:
      operationId: listRuns
      summary: The runs that match all filters, newest first
      parameters:
        - {name: namespace, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - name: phase
          in: query
          description: Any of these
          schema: {type: array, items: {$ref: "#/components/schemas/Phase"}}
        - name: label
          in: query
          description: All of these, each as KEY=VALUE
          schema: {type: array, maxItems: 64, items: {type: string, pattern: "^[^=]+="}}
        - {name: uid, in: query, description: Any of these, schema: {type: array, maxItems: 64, items: {type: string}}}
        - name: search
          in: query
          description: A part of NAMESPACE/NAME in any case, or the start of a UID
          schema: {type: string}
        - name: sort
          in: query
          description: A leading minus descends. Runs without a value, or with NaN, come last either way.
          schema:
            type: string
            default: -created_at
            pattern: "^-?(name|namespace|phase|workers|created_at|duration|step|seconds_to_goal|cpu_seconds|\
              peak_memory_bytes|metric:.+)$"
        - name: limit
          in: query
          description: 0, only with format=csv, exports all.
          schema: {type: integer, minimum: 0, maximum: 10000, default: 100}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: One page of runs
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [runs, total]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
                  total: {type: integer, description: How many match}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/facets:
    get:
      operationId: getFacets
      summary: The values to filter and sort by
      responses:
        "200":
          description: The values
          content:
            application/json:
              schema:
                type: object
                required: [namespaces, phases, labels, metrics]
                properties:
                  namespaces: {type: array, maxItems: 1000, items: {type: string}}
                  phases: {type: object, description: The runs in each, additionalProperties: {type: integer}}
                  labels:
                    type: object
                    description: The 100 commonest keys, each with its 100 newest values
                    additionalProperties: {type: array, items: {type: string}}
                  metrics:
                    type: array
                    description: The 100 commonest names among the newest 200 runs
                    items: {type: string}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/compare:
    get:
      operationId: compareRuns
      summary: Several runs, and the settings in which they differ
      parameters:
        - name: run
          in: query
          required: true
          description: UIDs. One that is repeated counts once.
          schema: {type: array, minItems: 1, maxItems: 50, items: {type: string}}
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Runs and values are in the order given. CSV has only the runs.
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [runs, differences]
                properties:
                  runs:
                    type: array
                    items:
                      $ref: "#/components/schemas/Run"
                      required: [names]
                      properties:
                        names: {type: array, description: Of its scalars, items: {type: string}}
                  differences:
                    type: array
                    items:
                      type: object
                      required: [kind, name, values]
                      properties:
                        kind: {enum: [spec, param]}
                        name: {type: string}
                        values: {type: array, items: {type: [string, "null"]}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/runs/{uid}:
    get:
      operationId: getRun
      summary: A run, with what the small views hold of it
      parameters:
        - $ref: "#/components/parameters/uid"
      responses:
        "200":
          description: The run
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Run"
                required: [series, params, tags, checkpoints, artifacts, provenance]
                properties:
                  series: {type: array, items: {$ref: "#/components/schemas/Series"}}
                  params: {type: object, additionalProperties: {type: string}}
                  tags: {type: object, additionalProperties: {type: string}}
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
                  artifacts: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
                  provenance: {type: array, items: {$ref: "#/components/schemas/Provenance"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/runs/{uid}/scalars:
    get:
      operationId: listScalars
      summary: Its curves, thinned so that spikes and gaps remain
      parameters:
        - $ref: "#/components/parameters/uid"
        - name: name
          in: query
          description: Without any, the first 64 names, or all in an export.
          schema: {type: array, maxItems: 64, items: {type: string}}
        - name: points
          in: query
          description: The most for each name and rank; at least 5. 0, only with format=csv, exports every point.
          schema: {type: integer, minimum: 0, maximum: 100000, default: 1000}
        - {name: axis, in: query, schema: {enum: [step, time], default: step}}
        - {name: from, in: query, description: "The first step or time, by axis", schema: {type: string}}
        - {name: to, in: query, description: The last, schema: {type: string}}
        - $ref: "#/components/parameters/rank"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: By name and rank, and then along the axis; in an export, as they arrived.
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [scalars, omitted_names]
                properties:
                  scalars: {type: array, items: {$ref: "#/components/schemas/Scalar"}}
                  omitted_names: {type: integer, description: "How many are past the first 64, if none was given"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/runs/{uid}/resources:
    get:
      operationId: listResources
      summary: What each worker used, for equal stretches of time
      parameters:
        - $ref: "#/components/parameters/uid"
        - {name: points, in: query, schema: {type: integer, minimum: 1, maximum: 100000, default: 500}}
        - {name: from, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: to, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - $ref: "#/components/parameters/rank"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: By rank and time
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [resources]
                properties:
                  resources: {type: array, items: {$ref: "#/components/schemas/Resources"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/runs/{uid}/events:
    get:
      operationId: listEvents
      summary: Its events, oldest first
      parameters:
        - $ref: "#/components/parameters/uid"
        - name: limit
          in: query
          description: 0, only with format=csv, exports all.
          schema: {type: integer, minimum: 0, maximum: 10000, default: 1000}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: One page of events
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [events, total]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  total: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/runs/{uid}/logs:
    get:
      operationId: listLogs
      summary: The kept end of each worker's output
      parameters:
        - $ref: "#/components/parameters/uid"
        - {name: attempt, in: query, schema: {type: integer, minimum: 0}}
        - $ref: "#/components/parameters/rank"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: By attempt and rank
          content:
            text/csv: {}
            application/json:
              schema:
                type: object
                required: [logs]
                properties:
                  logs: {type: array, items: {$ref: "#/components/schemas/Log"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/live:
    get:
      operationId: follow
      summary: A WebSocket of changes. The server sends each Message as JSON text, and ignores what it is sent.
      parameters:
        - name: run
          in: query
          description: UIDs, which need not exist yet. Without any, it follows the list of runs.
          schema: {type: array, maxItems: 50, items: {type: string}}
      responses:
        "101":
          description: The messages
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Message"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/status:
    get:
      operationId: getStatus
      summary: Answers without a token or a database
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/session:
    post:
      operationId: openSession
      summary: Sets an HttpOnly cookie that stands for the token, since a browser's WebSocket cannot send headers
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/openapi.json:
    get:
      operationId: getDescription
      summary: This document
      security: []
      responses:
        "200":
          description: The document
          content:
            application/json: {}
        default: {$ref: "#/components/responses/Refusal"}

  /healthz:
    get:
      operationId: getHealth
      summary: For probes. It takes any Host, and is 200 while the process serves.
      security: []
      responses:
        "200":
          description: It serves
          content:
            application/json:
              schema:
                type: object
                required: [database]
                properties:
                  database: {type: boolean}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: Needed if the server has a token}

  parameters:
    uid: {name: uid, in: path, required: true, schema: {type: string}}
    rank: {name: rank, in: query, schema: {type: integer, minimum: 0}}
    offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    format: {name: format, in: query, schema: {enum: [json, csv], default: json}}

  responses:
    Refusal:
      description: >-
        400 for a bad parameter, which the error names, 401 for the token, 403 for Host or Origin, 404 for an unknown
        run or path, and 503 when the database is away or too slow, or the server is full.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string}
    Status:
      description: The server's state
      content:
        application/json:
          schema:
            type: object
            required: [version, database, authenticated]
            properties:
              version: {type: string}
              database: {type: boolean}
              authenticated: {type: boolean, description: Whether this request would be let in}

  schemas:
    Phase: {enum: [Pending, Running, Restarting, Suspended, Succeeded, Failed]}
    Time: {type: string, format: date-time}
    Value:
      oneOf: [{type: number}, {enum: ["NaN", "Infinity", "-Infinity"]}]

    Run:
      type: object
      required: [uid, namespace, name, labels, phase, spec, attempts, restarts, created_at, metrics]
      properties:
        uid: {type: string}
        namespace: {type: string}
        name: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
        phase: {$ref: "#/components/schemas/Phase"}
        reason: {type: [string, "null"]}
        message: {type: [string, "null"]}
        spec: {type: object, additionalProperties: true}
        workers: {type: [integer, "null"]}
        attempts: {type: integer}
        restarts: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        started_at: {type: [string, "null"], format: date-time}
        finished_at: {type: [string, "null"], format: date-time}
        seconds_to_goal: {type: [number, "null"]}
        step: {type: [integer, "null"]}
        samples: {type: [integer, "null"]}
        train_seconds: {type: [number, "null"]}
        metrics: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        checkpoint: {type: [string, "null"]}
        cpu_seconds: {type: [number, "null"]}
        peak_memory_bytes: {type: [integer, "null"]}

    Scalar:
      type: object
      required: [name, rank, attempt, step, time, value]
      properties:
        name: {type: string}
        rank: {type: integer}
        attempt: {type: integer}
        step: {type: integer, format: int64}
        time: {$ref: "#/components/schemas/Time"}
        value: {$ref: "#/components/schemas/Value"}

    Series:
      type: object
      properties:
        run_uid: {type: string}
        attempt: {type: integer}
        rank: {type: integer}
        name: {type: string}
        points: {type: integer}
        first_step: {type: integer}
        last_step: {type: integer}
        redone_step: {type: [integer, "null"]}
        first_time: {$ref: "#/components/schemas/Time"}
        last_time: {$ref: "#/components/schemas/Time"}
        last_value: {$ref: "#/components/schemas/Value"}
        min_value: {type: [number, "null"]}
        max_value: {type: [number, "null"]}

    Resources:
      type: object
      description: The mean of cpu_cores, and the greatest of every other reading. Null where none could be taken.
      required: [rank, attempt, time]
      properties:
        rank: {type: integer}
        attempt: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        cpu_cores: {type: [number, "null"]}
        max_cpu_cores: {type: [number, "null"]}
        cpu_seconds: {type: [number, "null"]}
        cpu_limit_cores: {type: [number, "null"]}
        throttled_seconds: {type: [number, "null"]}
        memory_bytes: {type: [integer, "null"]}
        memory_peak_bytes: {type: [integer, "null"]}
        memory_limit_bytes: {type: [integer, "null"]}
        oom_kills: {type: [integer, "null"]}
        disk_read_bytes: {type: [integer, "null"]}
        disk_written_bytes: {type: [integer, "null"]}
        network_received_bytes: {type: [integer, "null"]}
        network_sent_bytes: {type: [integer, "null"]}

    Checkpoint:
      type: object
      properties:
        run_uid: {type: string}
        attempt: {type: integer}
        step: {type: integer}
        path: {type: string}
        bytes: {type: [integer, "null"]}
        checksum: {type: [string, "null"]}
        time: {$ref: "#/components/schemas/Time"}

    Artifact:
      type: object
      properties:
        run_uid: {type: string}
        attempt: {type: integer}
        rank: {type: integer}
        name: {type: [string, "null"]}
        path: {type: string}
        bytes: {type: [integer, "null"]}
        checksum: {type: [string, "null"]}
        time: {$ref: "#/components/schemas/Time"}

    Provenance:
      type: object
      properties:
        run_uid: {type: string}
        attempt: {type: integer}
        rank: {type: integer}
        name: {type: string}
        value: {type: string}
        time: {$ref: "#/components/schemas/Time"}

    Event:
      type: object
      properties:
        run_uid: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        type: {enum: [Normal, Warning]}
        reason: {type: string}
        message: {type: string}
        attempt: {type: [integer, "null"]}
        rank: {type: [integer, "null"]}

    Log:
      type: object
      properties:
        run_uid: {type: string}
        attempt: {type: integer}
        rank: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        text: {type: string}

    Message:
      type: object
      required: [type]
      oneOf:
        - description: At the start and at each change. The socket stays open while the database is away.
          required: [available]
          properties: {type: {const: database}, available: {type: boolean}}
        - description: The starting point is fixed. History that is fetched now may overlap what follows, without a gap.
          properties: {type: {const: ready}}
        - description: New points of the curves
          required: [run_uid, scalars]
          properties:
            type: {const: scalars}
            run_uid: {type: string}
            scalars: {type: array, items: {$ref: "#/components/schemas/Scalar"}}
        - description: There are new samples to fetch.
          required: [run_uid]
          properties: {type: {const: resources}, run_uid: {type: string}}
        - description: The run's row has changed.
          required: [run]
          properties: {type: {const: run}, run: {$ref: "#/components/schemas/Run"}}
        - description: Some run was added, changed or deleted. Only for a viewer of the list.
          properties: {type: {const: runs}}
        - description: >-
            Fetch the history again. A restart cut a curve, over 5,000 points came at once, the run was deleted, or the
            viewer fell behind.
          required: [run_uid]
          properties: {type: {const: reset}, run_uid: {type: string}}

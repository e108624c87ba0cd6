# One image holds the operator, the worker and the agent. Build it from the Dockerfile.
image:
  repository: lockstep
  tag: "" # The chart's appVersion when empty.
  pullPolicy: IfNotPresent

# For the operator, Postgres and the workers, as [{name: ...}]. They must exist in each namespace with runs.
imagePullSecrets: []

crd:
  install: true

operator:
  # One leads, and the others stand by.
  replicas: 2
  # For /healthz, /readyz and /metrics.
  port: 8080
  podAnnotations: {}
  priorityClassName: ""
  # Watch only this namespace, with rights in it alone. All when empty.
  watchNamespace: ""
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

runs:
  # For the claim that is made when a run names none.
  volume:
    size: 10Gi
    storageClassName: "" # The cluster's default when empty.
    accessMode: ReadWriteOnce
  # Merged into every worker's pod, before the run's own podTemplate.
  podTemplate: {}

database:
  # A Secret whose key `url` names your own Postgres. The bundled one is then left out.
  # Its key `ca.crt`, if there is one, holds the authority that vouches for that server.
  existingSecret: ""
  # A run is deleted from Postgres this many days after it ended. 0 keeps all.
  retentionDays: 0

postgres:
  enabled: true
  image:
    repository: postgres
    tag: 15.15-bookworm
    pullPolicy: IfNotPresent
  # Agents share these: on a crowded server, each connects only to deliver.
  maxConnections: 100
  storage:
    size: 8Gi
    storageClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

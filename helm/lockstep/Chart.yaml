apiVersion: v2
name: lockstep
description: Distributed training on Kubernetes, with its metrics in Postgres
type: application
version: 0.1.0
appVersion: "0.1.0"
# Native sidecars.
kubeVersion: ">=1.29.0-0"

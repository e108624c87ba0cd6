# What the API server demands of any resource's metadata, as a schema.
type: object
properties:
  name:
    type: string
    maxLength: 63
    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
  generateName: {type: string, pattern: '^[a-z0-9][-a-z0-9.]*$'}
  namespace: {type: string, maxLength: 63, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$'}
  labels:
    type: object
    additionalProperties:
      type: string
      maxLength: 63
      pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
  annotations: {type: object, additionalProperties: {type: string}}
  uid: &any {x-kubernetes-preserve-unknown-fields: true}
  resourceVersion: *any
  generation: *any
  creationTimestamp: *any
  deletionTimestamp: *any
  deletionGracePeriodSeconds: *any
  selfLink: *any
  finalizers: &list {type: array, items: *any}
  ownerReferences: *list
  managedFields: *list

# A small knowledge graph, such as UMLS or CoDEx-S: lines of head, relation and tail, with tabs between them.
# Bring your own, and see what a run makes of it with `lockstep data inspect` on this file.
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: knowledge-graph
spec:
  data:
    # They start at this file's folder, or on a cluster at the root of spec.volume.claimName.
    # With one list only, hold edges out of it: validationFraction: 0.05, testFraction: 0.05.
    train: {path: train.txt}
    validation: {path: valid.txt}
    test: {path: test.txt}
  # ComplEx, with an operator for each direction of a relation. `lockstep validate` shows the defaults.
  model: {type: graph}

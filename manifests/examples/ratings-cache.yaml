# A factorization on the parameter server. To see what the workers' cache is worth on your (user, item, rating) rows:
#   lockstep sweep manifests/examples/ratings-cache.yaml --set spec.data.train.path=$PWD/ratings.csv \
#     --vary spec.sync.cache.enabled=true,false
# `scripts/plot-strategies --run --only cache` does that with made-up rows.
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: ratings-cache
  labels: {plot: cache} # scripts/plot-strategies finds the runs by this.
spec:
  workers: 2
  data:
    train: {path: ratings.csv}
    validationFraction: 0.05
  model: {type: factorization, dimension: 32, regularization: 0.02}
  training: {epochs: 4, batchSize: 256, threads: 1}
  sync: {strategy: parameter-server}
  evaluation: {everySteps: 500, offline: true}

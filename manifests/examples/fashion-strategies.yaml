# The first example, made for comparing strategies (docs/strategies.md):
#   lockstep sweep manifests/examples/fashion-strategies.yaml --vary spec.sync.strategy=allreduce,local-sgd,asgd
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: fashion-strategies
  labels: {plot: strategies} # scripts/plot-strategies finds the runs by this.
spec:
  workers: 2
  data:
    train:
      path: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
    validationFraction: 0.1
  model: {type: mlp, hidden: [256, 128]}
  optimizer: {type: adam, learningRate: 0.001}
  training: {epochs: 10, batchSize: 256, threads: 1}
  sync: {strategy: allreduce}
  evaluation: {everySteps: 96, offline: true}
  goal: {metric: validation/accuracy, atLeast: 0.87}

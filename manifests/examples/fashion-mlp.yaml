apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: fashion-mlp
spec:
  workers: 2
  data:
    train:
      path: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
    test:
      path: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  model: {type: mlp, hidden: [256, 128]}
  optimizer: {type: adam, learningRate: 0.001}
  training: {epochs: 20, batchSize: 256}
  goal: {metric: test/accuracy, atLeast: 0.88}

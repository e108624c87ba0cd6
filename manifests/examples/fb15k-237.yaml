# Link prediction on FB15k-237 (Toutanova and Chen, 2015): put its train.txt, valid.txt and test.txt beside this file.
# The settings were chosen on the validation split.
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: fb15k-237
spec:
  data:
    train: {path: train.txt}
    validation: {path: valid.txt}
    test: {path: test.txt}
  model: {type: graph, dimension: 400, uniformNegatives: 1000, regularization: 0.05}
  optimizer: {learningRate: 0.3, schedule: {type: cosine}}
  training: {epochs: 10}

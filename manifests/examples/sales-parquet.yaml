# A table as Spark or pandas writes it. Bring your own: change the path and the columns' names, and see what the
# trainer makes of them with `lockstep data inspect` on this file. For CSV or JSON Lines, only the path differs.
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: sales-parquet
spec:
  workers: 2
  data:
    # A file, a glob, a URL, or a folder such as sales/year=2024/part-0.parquet.
    # It starts at this file's folder, or on a cluster at the root of spec.volume.claimName.
    train: {path: sales/}
    label: returned
    # The rest is optional: by default, numbers are standardised, text is one-hot coded, and ids are left out.
    filter: year >= 2023 and amount > 0
    testFraction: 0.2
    transforms:
    - {columns: [amount], type: log}
    - {columns: [discount], fill: 0}
    - {columns: [zip], type: onehot}
  model: {type: mlp, hidden: [64]}
  optimizer: {type: adam, learningRate: 0.01}
  training: {epochs: 10, batchSize: 256}

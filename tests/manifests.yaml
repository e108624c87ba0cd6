# Manifests that `lockstep validate` and the API server must judge alike. Each case's `spec`, `metadata` and
# `top` entries replace those of `base`. With `refused`, both must refuse it and name that field.
base:
  apiVersion: lockstep.dev/v1alpha1
  kind: TrainingRun
  metadata: {name: case}
  spec:
    data: {train: {path: train.svm}}
    model: {type: logistic}
cases:
- {name: only data and model}
- name: lbfgs with asgd
  spec: {optimizer: {type: lbfgs}, sync: {strategy: asgd}}
  refused: spec.optimizer.type
- name: an unstable alpha
  spec: {workers: 4, sync: {strategy: easgd, alpha: 0.3}}
  refused: spec.sync.alpha
- {name: the greatest stable alpha, spec: {workers: 4, sync: {strategy: easgd, alpha: 0.25}}}
- {name: a whole alpha, spec: {sync: {strategy: easgd, alpha: 1}}}
- {name: the settings of another strategy, spec: {workers: 4, sync: {alpha: 0.5, period: 3, staleness: 2}}}
- name: every setting of the parameter server
  spec:
    sync:
      strategy: parameter-server
      staleness: unbounded
      cache: {enabled: true, size: 1Gi, refresh: age, everySteps: 2, everyMilliseconds: 50}
    evaluation: {offline: true}
- {name: a staleness below 0, spec: {sync: {staleness: -1}}, refused: spec.sync.staleness}
- {name: a staleness in other words, spec: {sync: {staleness: infinite}}, refused: spec.sync.staleness}
- name: every setting of a factorization
  spec:
    data: {train: {path: a}, features: [user, item], label: rating, testFraction: 0.1}
    model: {type: factorization, dimension: 8, regularization: 0, nonNegative: true, intercept: false}
    goal: {metric: test/rmse, atMost: 0.9}
- {name: biases alone, spec: {model: {type: factorization, dimension: 0}}}
- name: a factorization with lbfgs
  spec: {model: {type: factorization}, optimizer: {type: lbfgs}}
  refused: spec.optimizer.type
- name: a factorization of three columns
  spec: {model: {type: factorization}, data: {train: {path: a}, features: [0, 1, 3]}}
  refused: spec.data.features
- name: a factorization with transforms
  spec: {model: {type: factorization}, data: {train: {path: a}, transforms: [{type: log}]}}
  refused: spec.data.transforms
- name: the accuracy of a factorization
  spec:
    model: {type: factorization}
    data: {train: {path: a}, testFraction: 0.1}
    goal: {metric: test/accuracy, atLeast: 0.5}
  refused: spec.goal.metric
- {name: a factorization with l1, spec: {model: {type: factorization, l1: 1}}, refused: spec.model.l1}
- {name: a factorization with l2, spec: {model: {type: factorization, l2: 0.1}}, refused: spec.model.l2}
- name: neither vectors nor biases
  spec: {model: {type: factorization, dimension: 0, intercept: false}}
  refused: spec.model.dimension
- name: no vectors to keep non-negative
  spec: {model: {type: factorization, dimension: 0, nonNegative: true}}
  refused: spec.model.nonNegative
- {name: the dimension of an mlp, spec: {model: {type: mlp, dimension: 8}}, refused: spec.model.dimension}
- {name: a non-negative svm, spec: {model: {type: svm, nonNegative: true}}, refused: spec.model.nonNegative}
- name: the regularization of a linear model
  spec: {model: {type: linear, regularization: 0.1}}
  refused: spec.model.regularization
- name: every field
  spec:
    workers: 512
    seed: 4294967295
    volume: {size: 1.5Gi, storageClassName: fast, accessMode: ReadWriteMany, retain: false}
    data:
      train: {path: a.gz, format: idx, labels: b.gz}
      validation: {path: "dir with spaces/ü.csv"}
      test: {path: "parts/*.h5", format: hdf5}
      label: 3
      features: [0, age]
      shuffle: none
    model: {type: mlp, hidden: [4, 4], task: regression, l1: 0.5, l2: 1.0e-5, intercept: false}
    optimizer:
      {type: sgd, learningRate: 1, momentum: 0.9, weightDecay: 0.1, beta1: 0, beta2: 0.5, epsilon: 1.0e-6,
       history: 64, tolerance: 0, schedule: {type: step, warmupSteps: 5, everyEpochs: 2, factor: 0.5}}
    training: {epochs: 1, batchSize: 1, maxSteps: 1000000000000, threads: 2}
    sync: {strategy: allreduce, transport: file, timeoutSeconds: 5}
    goal: {metric: validation/rmse, atMost: 0.1}
    evaluation: {everySteps: 10}
    resources: {requests: {cpu: 0.5, memory: 1Gi}, limits: {cpu: 2, example.com/gpu: "1"}}
    podTemplate: {metadata: {labels: {team: a}}, spec: {nodeSelector: {disk: ssd}}}
    maxRestarts: 0
    startDeadlineSeconds: 1
    checkpoint: {everySeconds: 5, everySteps: 100, keep: 1, from: earlier}
    suspend: true
    activeDeadlineSeconds: 100
    stallSeconds: 10
    metrics: {sampleSeconds: 0.5, spoolLimit: 2Gi}
    ttlSecondsAfterFinished: 0
- name: your own trainer
  spec:
    model: null
    data: null
    image: example.com/trainer:1
    command: [torchrun, train.py]
    env: [{name: A, value: "1"}, {name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: b}}}]
    files: scripts
    processesPerWorker: 2
    volume: {enabled: false}
- {name: an image's own entry point, spec: {model: null, data: null, image: trainer}}
- {name: null means absent, spec: {workers: null, goal: null, sync: {transport: null}}}
- {name: named claim, spec: {volume: {claimName: data}}}
- {name: name with dots and a leading digit, metadata: {name: 2-lr-0.01}}
- {name: goal on the training loss, spec: {goal: {metric: train/loss, atMost: 0}}}
- name: accuracy goal
  spec: {data: {train: {path: a}, test: {path: b}}, goal: {metric: test/accuracy, atLeast: 1}}

- {name: unknown field, spec: {wrokers: 2}, refused: spec.wrokers}
- {name: unknown nested field, spec: {optimizer: {learning_rate: 0.1}}, refused: spec.optimizer.learning_rate}
- {name: wrong case, spec: {Workers: 2}, refused: spec.Workers}
- {name: unknown top field, top: {workers: 2}, refused: workers}
- {name: unknown metadata, metadata: {lables: {a: b}}, refused: metadata.lables}
- {name: misplaced pod field, spec: {podTemplate: {nodeName: a}}, refused: spec.podTemplate.nodeName}
- {name: text for a number, spec: {workers: two}, refused: spec.workers}
- {name: quoted number, spec: {workers: "2"}, refused: spec.workers}
- {name: fraction for a count, spec: {workers: 1.5}, refused: spec.workers}
- {name: number for a switch, spec: {model: {type: svm, intercept: 1}}, refused: spec.model.intercept}
- {name: number for a list, spec: {model: {type: mlp, hidden: 128}}, refused: spec.model.hidden}
- {name: text for a mapping, spec: {data: {train: train.svm}}, refused: spec.data.train}
- {name: fraction for a column, spec: {data: {train: {path: a}, label: 0.5}}, refused: spec.data.label}
- name: every field of preparation
  spec:
    data:
      train: {path: "s3://bucket/rows", format: parquet}
      testFraction: 0.2
      validationFraction: 0.1
      filter: age >= 18
      transforms:
      - {columns: [income, 3], type: log, fill: 0.5}
      - {columns: [zip], type: onehot, maxCategories: 500, minCount: 3}
      - {fill: 0}
      labelMap: {">50K.": ">50K", "no": 0}
      csv: {separator: ";", header: false, decimal: ",", skipRows: 2, missing: ["?"], columns: [a], encoding: utf-8}
      shuffle: stream
      shuffleBuffer: 1000
      s3: {secretName: keys, endpoint: "http://store:9000", region: eu-west-1}
      cache: {path: cache, size: 10Gi, files: true}
    goal: {metric: test/accuracy, atLeast: 0.9}
- {name: HDFS by URL, spec: {data: {train: {path: "hdfs://namenode/rows"}}}, refused: spec.data.train.path}
- {name: an unknown scheme, spec: {data: {train: {path: a}, test: {path: "gs://b/k"}}}, refused: spec.data.test.path}
- name: a checksum of a local file
  spec: {data: {train: {path: a, checksum: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}}}
  refused: spec.data.train.checksum
- name: a share beside a source
  spec: {data: {train: {path: a}, test: {path: b}, testFraction: 0.2}}
  refused: spec.data.testFraction
- {name: a share in percent, spec: {data: {train: {path: a}, testFraction: 20}}, refused: spec.data.testFraction}
- {name: a bare checksum, spec: {data: {train: {path: a, checksum: abc}}}, refused: spec.data.train.checksum}
- name: a transform that says nothing
  spec: {data: {train: {path: a}, transforms: [{columns: [a]}]}}
  refused: "spec.data.transforms[0].type"
- name: categories of a logarithm
  spec: {data: {train: {path: a}, transforms: [{type: log, minCount: 2}]}}
  refused: "spec.data.transforms[0].type"
- name: a number for a missing category
  spec: {data: {train: {path: a}, transforms: [{type: onehot, fill: 0}]}}
  refused: "spec.data.transforms[0].fill"
- {name: switch for a column, spec: {data: {train: {path: a}, label: true}}, refused: spec.data.label}
- {name: negative column, spec: {data: {train: {path: a}, label: -1}}, refused: spec.data.label}
- {name: no workers, spec: {workers: 0}, refused: spec.workers}
- {name: too many workers, spec: {workers: 513}, refused: spec.workers}
- {name: zero rate, spec: {optimizer: {learningRate: 0}}, refused: spec.optimizer.learningRate}
- {name: momentum of one, spec: {optimizer: {momentum: 1}}, refused: spec.optimizer.momentum}
- {name: negative penalty, spec: {model: {type: svm, l2: -1}}, refused: spec.model.l2}
- {name: empty layer, spec: {model: {type: mlp, hidden: [8, 0]}}, refused: "spec.model.hidden[1]"}
- {name: no layers, spec: {model: {type: mlp, hidden: []}}, refused: spec.model.hidden}
- {name: unknown model, spec: {model: {type: forest}}, refused: spec.model.type}
- {name: no training data, spec: {data: {test: {path: a}}}, refused: spec.data.train}
- {name: empty path, spec: {data: {train: {path: ""}}}, refused: spec.data.train.path}
- {name: bad size, spec: {volume: {size: 10 GB}}, refused: spec.volume.size}
- {name: bad quantity, spec: {resources: {limits: {memory: lots}}}, refused: spec.resources.limits.memory}
- {name: upper-case name, metadata: {name: Fashion}, refused: metadata.name}
- name: long name
  metadata: {name: a123456789b123456789c123456789d123456789e123456789f123456789g123}
  refused: metadata.name
- {name: bad label, metadata: {labels: {team: "a b"}}, refused: metadata.labels}
- {name: claim named and sized, spec: {volume: {claimName: a, size: 1Gi}}, refused: spec.volume.claimName}
- {name: named claim not retained, spec: {volume: {claimName: a, retain: false}}, refused: spec.volume.claimName}
- {name: hidden layers in an svm, spec: {model: {type: svm, hidden: [8]}}, refused: spec.model.hidden}
- {name: task of an svm, spec: {model: {type: svm, task: regression}}, refused: spec.model.task}
- {name: goal without a value, spec: {goal: {metric: train/loss}}, refused: spec.goal}
- {name: goal with two values, spec: {goal: {metric: train/loss, atLeast: 0, atMost: 1}}, refused: spec.goal}
- {name: goal without test data, spec: {goal: {metric: test/auc, atLeast: 1}}, refused: spec.goal.metric}
- {name: goal without validation data, spec: {goal: {metric: validation/loss, atMost: 1}}, refused: spec.goal.metric}
- name: rmse of a classifier
  spec: {data: {train: {path: a}, test: {path: b}}, goal: {metric: test/rmse, atMost: 1}}
  refused: spec.goal.metric
- name: accuracy of a regression
  spec:
    data: {train: {path: a}, test: {path: b}}
    model: {type: linear}
    goal: {metric: test/accuracy, atLeast: 1}
  refused: spec.goal.metric
- name: accuracy in percent
  spec: {data: {train: {path: a}, test: {path: b}}, goal: {metric: test/accuracy, atLeast: 88}}
  refused: spec.goal.atLeast
- {name: neither model nor command, spec: {model: null, data: null}, refused: spec.model}
- {name: a model without data, spec: {data: null}, refused: spec.data}
- {name: a model and a command, spec: {command: [train]}, refused: spec.command}
- {name: processes of a built-in trainer, spec: {processesPerWorker: 2}, refused: spec.processesPerWorker}
- {name: a model without a volume, spec: {volume: {enabled: false}}, refused: spec.volume.enabled}
- {name: a command as one line, spec: {model: null, command: python train.py}, refused: spec.command}
- name: a number as a variable
  spec: {env: [{name: A, value: 1}]}
  refused: "spec.env[0].value"
- name: a variable with two sources
  spec: {env: [{name: A, value: a, valueFrom: {secretKeyRef: {name: a, key: b}}}]}
  refused: "spec.env[0]"
- name: a goal for a command
  spec: {model: null, command: [train], goal: {metric: train/loss, atMost: 1}}
  refused: spec.goal
- name: a first checkpoint for a command
  spec: {model: null, command: [train], checkpoint: {from: other}}
  refused: spec.checkpoint.from
- name: no volume but a claim
  spec: {model: null, command: [train], volume: {enabled: false, claimName: a}}
  refused: spec.volume.enabled
- name: a spool limit without a unit
  spec: {metrics: {spoolLimit: "1000"}}
  refused: spec.metrics.spoolLimit
- name: samples too close together
  spec: {metrics: {sampleSeconds: 0}}
  refused: spec.metrics.sampleSeconds
- {name: a graph, spec: {model: {type: graph}}}
- name: every setting of a graph
  spec:
    data: {train: {path: a}, entities: e, features: [from, 1, to], weight: strength, testFraction: 0.1}
    model:
      type: graph
      dimension: 33
      operator: translation
      comparator: cos
      loss: ranking
      margin: 0.2
      partitions: 4
      batchNegatives: 0
      uniformNegatives: 10
      allNegatives: false
      regularization: 0.01
      dynamicRelations: false
      bias: true
      globalEmbedding: true
      maxNorm: 1
      initScale: 0.1
      entities: [{name: user}, {name: tag, partitioned: false}]
      relations:
      - {name: follows, lhs: user, rhs: user}
      - {name: likes, lhs: user, rhs: tag, operator: diagonal, weight: 2, allNegatives: true}
    optimizer: {type: adagrad, learningRate: 0.1, relationLearningRate: 0, weightDecay: 0, schedule: {type: cosine}}
    goal: {metric: test/hits@10, atLeast: 0.5}
- name: a goal on a split that a graph's folder may have
  spec: {model: {type: graph}, goal: {metric: validation/mrr, atLeast: 0.3}}
- name: mrr in percent
  spec: {model: {type: graph}, goal: {metric: test/mrr, atLeast: 34}}
  refused: spec.goal.atLeast
- name: the accuracy of a graph
  spec: {model: {type: graph}, goal: {metric: test/accuracy, atLeast: 0.5}}
  refused: spec.goal.metric
- name: the mrr of a classifier
  spec: {data: {train: {path: a}, test: {path: b}}, goal: {metric: test/mrr, atLeast: 0.5}}
  refused: spec.goal.metric
- {name: a graph with adam, spec: {model: {type: graph}, optimizer: {type: adam}}, refused: spec.optimizer.type}
- name: a graph with weight decay
  spec: {model: {type: graph}, optimizer: {weightDecay: 0.1}}
  refused: spec.optimizer.weightDecay
- name: a graph with an epsilon
  spec: {model: {type: graph}, optimizer: {epsilon: 0.1}}
  refused: spec.optimizer.epsilon
- {name: a graph with a strategy, spec: {model: {type: graph}, sync: {strategy: asgd}}, refused: spec.sync.strategy}
- name: a relation rate without a graph
  spec: {optimizer: {relationLearningRate: 0.1}}
  refused: spec.optimizer.relationLearningRate
- {name: an entity folder without a graph, spec: {data: {train: {path: a}, entities: e}}, refused: spec.data.entities}
- {name: weights without a graph, spec: {data: {train: {path: a}, weight: 3}}, refused: spec.data.weight}
- {name: an operator without a graph, spec: {model: {type: mlp, operator: none}}, refused: spec.model.operator}
- name: partitions without a graph
  spec: {model: {type: factorization, partitions: 2}}
  refused: spec.model.partitions
- name: a graph with one column
  spec: {model: {type: graph}, data: {train: {path: a}, features: [a]}}
  refused: spec.data.features
- name: a graph with a label
  spec: {model: {type: graph}, data: {train: {path: a}, label: a}}
  refused: spec.data.label
- name: a graph with a label map
  spec: {model: {type: graph}, data: {train: {path: a}, labelMap: {a: b}}}
  refused: spec.data.labelMap
- name: a graph with transforms
  spec: {model: {type: graph}, data: {train: {path: a}, transforms: [{type: log}]}}
  refused: spec.data.transforms
- name: a graph with a filter
  spec: {model: {type: graph}, data: {train: {path: a}, filter: a > 1}}
  refused: spec.data.filter
- name: a graph with a choice of shuffle
  spec: {model: {type: graph}, data: {train: {path: a}, shuffle: none}}
  refused: spec.data.shuffle
- {name: a graph with l2, spec: {model: {type: graph, l2: 0.1}}, refused: spec.model.l2}
- {name: a graph with no intercept, spec: {model: {type: graph, intercept: false}}, refused: spec.model.intercept}
- {name: a graph with no dimension, spec: {model: {type: graph, dimension: 0}}, refused: spec.model.dimension}
- {name: a graph with an odd dimension, spec: {model: {type: graph, dimension: 33}}, refused: spec.model.dimension}
- name: a graph with only a bias
  spec: {model: {type: graph, dimension: 1, operator: none, bias: true}}
  refused: spec.model.bias
- name: a graph with a margin for softmax
  spec: {model: {type: graph, loss: softmax, margin: 1}}
  refused: spec.model.margin
- name: a graph with N3 on matrices
  spec: {model: {type: graph, operator: affine, regularization: 0.1}}
  refused: spec.model.regularization
- name: a graph with no negatives
  spec: {model: {type: graph, batchNegatives: 0, uniformNegatives: 0}}
  refused: spec.model.uniformNegatives
- name: a graph with too many partitions
  spec: {model: {type: graph, partitions: 257}}
  refused: spec.model.partitions
- name: a graph with types and no relations
  spec: {model: {type: graph, entities: [{name: a}, {name: b}]}}
  refused: spec.model.relations
- name: a graph with two dynamic relations
  spec: {model: {type: graph, dynamicRelations: true, relations: [{name: r, lhs: a, rhs: a}, {name: s, lhs: a, rhs: a}]}}
  refused: spec.model.relations
- name: a graph with a slash in a type
  spec: {model: {type: graph, entities: [{name: a/b}]}}
  refused: "spec.model.entities[0].name"
- name: a graph with more workers than partitions
  spec: {workers: 3, model: {type: graph, partitions: 2}}
  refused: spec.workers

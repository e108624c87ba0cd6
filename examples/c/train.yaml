# With Lockstep installed, in this folder:
#   cc -O2 train.c -o train $(pkg-config --cflags --libs lockstep)
#   lockstep run train.yaml
# On a cluster, add an `image` that holds the program and liblockstep, and give the program's path there.
apiVersion: lockstep.dev/v1alpha1
kind: TrainingRun
metadata:
  name: c-regression
spec:
  workers: 2
  command: [./train, "1000"]
  stallSeconds: 60

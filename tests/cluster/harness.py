"""The cluster as its users see it: through kubectl, helm and lockstep."""

import csv
import io
import json
import subprocess

from support import BIN, manifest, wait_for

SYSTEM = "lockstep"
FASHION = "/usr/share/datasets/fashion-mnist"
TEN_THOUSAND_IMAGES = {
    "path": f"{FASHION}/t10k-images-idx3-ubyte.gz",
    "labels": f"{FASHION}/t10k-labels-idx1-ubyte.gz",
}


def short_run(name, **spec):
    defaults = {
        "workers": 2,
        "data": {"train": TEN_THOUSAND_IMAGES, "test": TEN_THOUSAND_IMAGES},
        "model": {"type": "logistic"},
        "training": {"epochs": 1, "batchSize": 250},
    }
    return manifest(name, **{**defaults, **spec})


def endless_run(name, **spec):
    defaults = {"training": {"epochs": 100000, "batchSize": 250}, "resources": {"limits": {"cpu": "200m"}}}
    return short_run(name, **{**defaults, **spec})


class Cluster:
    def __init__(self, prefix, image, shared_class, namespace):
        self.prefix, self.image, self.shared_class, self.namespace = prefix, image, shared_class, namespace

    def call(self, *command, input=None, check=True, timeout=180):
        command = [*self.prefix, *map(str, command)]
        result = subprocess.run(command, input=input, capture_output=True, text=True, timeout=timeout)
        assert not check or result.returncode == 0, f"{command}: {result.stderr}"
        return result

    def kubectl(self, *arguments, namespace=None, **options):
        return self.call("kubectl", "-n", namespace or self.namespace, *arguments, **options)

    def lockstep(self, *arguments, **options):
        return self.call(BIN / "lockstep", *arguments, **options)

    def get(self, *arguments, **options):
        return json.loads(self.kubectl("get", *arguments, "-o", "json", **options).stdout)

    def apply(self, document):
        """Returns its UID."""
        arguments = ["apply", "-f", "-", "-o", "jsonpath={.metadata.uid}"]
        return self.kubectl(*arguments, input=json.dumps(document)).stdout

    def make_claim(self, name):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}
        self.apply({**claim, "spec": spec})

    def pods(self, run):
        return self.get("pods", "-l", f"lockstep.dev/run={run}")["items"]

    def names(self, kind, uid):
        return [item["metadata"]["name"] for item in self.get(kind, "-l", f"lockstep.dev/uid={uid}")["items"]]

    def wait(self, run, seconds=90, **wanted):
        """Returns the status once its fields have those values, or pass those functions."""

        def probe():
            status = self.get("trainingrun", run).get("status", {})
            found = {name: status.get(name) for name in wanted}
            if all(
                want(found[name]) if callable(want) else found[name] == want for name, want in wanted.items()
            ):
                return status
            assert status.get("phase") not in ("Succeeded", "Failed"), status

        return wait_for(f"{wanted} in {run}", probe, seconds, pause=0.4)

    def wait_recorded(self, run):
        self.kubectl("wait", "--for=condition=Recorded", f"trainingrun/{run}", "--timeout=90s")

    def wait_settled(self, run):
        """Until the agents have ended and the operator is done with the run."""

        def probe():
            return "finalizers" not in self.get("trainingrun", run)["metadata"]

        self.wait_recorded(run)
        wait_for(f"{run} to lose its finalizer", probe, 90, pause=0.4)

    def wait_installed(self):
        for workload in ["deployment/lockstep-operator", "statefulset/lockstep-postgres"]:
            self.kubectl("rollout", "status", workload, "--timeout=150s", namespace=SYSTEM)

    def sql(self, query):
        command = ["exec", "deploy/lockstep-operator", "--", "lockstep", "sql", query]
        return list(csv.DictReader(io.StringIO(self.kubectl(*command, namespace=SYSTEM).stdout)))

    def ranks_in(self, view, uid):
        query = f"select distinct rank from lockstep.{view} where run_uid = '{uid}' order by 1"
        return [int(row["rank"]) for row in self.sql(query)]

    def outcome(self, uid):
        (row,) = self.sql(f"select phase, reason from lockstep.runs where uid = '{uid}'")
        return row["phase"], row["reason"]

    def described_events(self, run):
        return self.kubectl("describe", "trainingrun", run).stdout.split("Events:")[1]

    def has_login(self, uid):
        return bool(self.sql(f"select 1 from pg_roles where rolname like '%{uid[:8]}%'"))

    def report(self):
        """What one would look at after a failure."""
        commands = [
            ["get", "pods,trainingruns,pvc", "--all-namespaces", "-o", "wide"],
            ["get", "events", "--all-namespaces", "--field-selector=type=Warning"],
            ["logs", "-n", SYSTEM, "-l", "app.kubernetes.io/name=lockstep", "--all-containers", "--tail=30"],
            ["logs", "-l", "lockstep.dev/rank", "--all-containers", "--prefix", "--tail=8"],
        ]
        return "\n".join(self.kubectl(*command, check=False).stdout for command in commands)

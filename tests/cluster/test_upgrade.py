"""Changing how Lockstep is installed."""

import json

import pytest

from cluster import lab
from cluster.harness import SYSTEM, short_run
from support import ROOT


def reinstall(cluster, watched):
    values = ["--reuse-values", "--set", f"operator.watchNamespace={watched}"]
    cluster.call("helm", "upgrade", "lockstep", lab.CHART, "-n", SYSTEM, *values)
    cluster.wait_installed()


@pytest.mark.full
def test_one_namespace_needs_and_has_no_rights_elsewhere(cluster):
    def may(verb, resource, namespace):
        account = f"--as=system:serviceaccount:{SYSTEM}:lockstep-operator"
        answer = cluster.kubectl("auth", "can-i", verb, resource, account, namespace=namespace, check=False)
        return answer.stdout.startswith("yes")

    assert may("get", "secrets", "default") and not may("update", "leases/another", SYSTEM)
    reinstall(cluster, cluster.namespace)
    try:
        for verb, resource in [("get", "secrets"), ("create", "pods"), ("list", "trainingruns")]:
            assert may(verb, resource, cluster.namespace)
            assert not may(verb, resource, "default") and not may(verb, resource, SYSTEM)
        elsewhere = short_run("elsewhere", volume={"claimName": "never"}, startDeadlineSeconds=1)
        cluster.kubectl("create", "-f", "-", input=json.dumps(elsewhere), namespace="default")
        uid = cluster.apply(short_run("here"))
        cluster.wait_settled("here")
        assert cluster.outcome(uid) == ("Succeeded", "Completed")
        assert "status" not in cluster.get("trainingrun", "elsewhere", namespace="default")
    finally:
        reinstall(cluster, "")
    cluster.kubectl("wait", "--for=condition=Recorded", "trainingrun/elsewhere", namespace="default")
    cluster.kubectl("delete", "trainingrun/elsewhere", namespace="default")


def test_plain_manifests_take_over_from_helm(cluster):
    before = cluster.apply(short_run("before", volume={"claimName": "never"}, startDeadlineSeconds=1))
    cluster.wait_settled("before")
    cluster.call("helm", "uninstall", "lockstep", "-n", SYSTEM)
    pods = ["pods", "-l", "app.kubernetes.io/name=lockstep"]
    cluster.kubectl("wait", "--for=delete", *pods, "--timeout=90s", namespace=SYSTEM)
    assert cluster.get("trainingrun", "before")["status"]["phase"] == "Failed"
    # A new password must open the old database.
    cluster.kubectl("delete", "secret", "lockstep-database", namespace=SYSTEM)

    text = (ROOT / "manifests/install.yaml").read_text()
    default_image = lab.default_images()[0]
    cluster.call(
        "kubectl", "apply", "-f", "-", input=text.replace(default_image, cluster.image or default_image)
    )
    cluster.wait_installed()
    after = cluster.apply(short_run("after"))
    cluster.wait("after", phase="Succeeded")
    cluster.wait_settled("after")
    cluster.kubectl("rollout", "status", "deployment/lockstep-dashboard", "--timeout=90s", namespace=SYSTEM)
    assert cluster.ranks_in("scalars", after) == [0, 1]
    assert cluster.outcome(before) == ("Failed", "StartDeadlineExceeded")

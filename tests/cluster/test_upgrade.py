"""Changing how Lockstep is installed."""

from cluster import lab
from cluster.harness import SYSTEM, short_run
from support import ROOT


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
    assert cluster.ranks_in("scalars", after) == [0, 1]
    assert cluster.outcome(before) == ("Failed", "StartDeadlineExceeded")

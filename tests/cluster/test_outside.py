"""The operator outside the cluster, on a kubeconfig. It watches a namespace with no runs."""

import base64
import contextlib
import json
import os
import subprocess

from support import BIN, wait_for


@contextlib.contextmanager
def operator(cluster, folder, config):
    (folder / "config").write_text(json.dumps(config))
    command = [BIN / "lockstep-operator", "--kubeconfig", folder / "config", "--namespace", "no-runs-here"]
    environment = {**os.environ, "LOCKSTEP_DATABASE_URL": f"host={folder} user=nobody"}
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [*cluster.prefix, "timeout", "60", *command], env=environment, stderr=log, start_new_session=True
        )
    try:
        yield (folder / "log").read_text
    finally:
        os.killpg(process.pid, 15)
        process.wait(30)


def test_server_is_trusted_only_by_its_own_authority(installed, tmp_path):
    config = json.loads(installed.kubectl("config", "view", "--minify", "--flatten", "-o", "json").stdout)
    with operator(installed, tmp_path, config) as log:
        wait_for("the operator to watch", lambda: "watching /apis/lockstep.dev" in log())

    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=other"]
    other = subprocess.run(
        [*request, "-keyout", tmp_path / "key"], capture_output=True, check=True, timeout=30
    )
    config["clusters"][0]["cluster"]["certificate-authority-data"] = base64.b64encode(other.stdout).decode()
    with operator(installed, tmp_path, config) as log:
        wait_for("the operator to refuse the server", lambda: "SSL certificate problem" in log())
        assert "watching" not in log()

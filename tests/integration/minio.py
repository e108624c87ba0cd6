"""A MinIO server on loopback, and as much of a client as it takes to fill it."""

import hashlib
import hmac
import http.client
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

from support import unavailable, wait_for

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not/a+real=secret"}
REGION = "eu-test-1"


class Minio:
    def __init__(self, folder):
        program = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/minio/bin/minio"
        if not program.exists():
            unavailable("needs MinIO, from `scripts/setup s3`")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.host = f"127.0.0.1:{free.getsockname()[1]}"
        self.url = f"http://{self.host}"
        environment = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_SITE_REGION": REGION,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_DRIVE_SYNC": "off",
        }
        command = [program, "server", "--quiet", "--address", self.host, folder / "objects"]
        self.process = subprocess.Popen(command, env=environment)

    def await_ready(self):
        def ready():
            try:
                return self.request("GET", "/")[0] == 200
            except OSError:
                return False

        wait_for("MinIO", ready, seconds=60)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def request(self, method, path, body=b"", query="", service="s3", headers=None):
        moment, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
        headers = {**(headers or {}), "host": self.host, "x-amz-content-sha256": digest, "x-amz-date": moment}
        names, scope = ";".join(sorted(headers)), [moment[:8], REGION, service, "aws4_request"]
        lines = "".join(f"{name}:{headers[name]}\n" for name in sorted(headers))
        canonical = hashlib.sha256("\n".join([method, quote(path), query, lines, names, digest]).encode())
        key = ("AWS4" + KEYS["AWS_SECRET_ACCESS_KEY"]).encode()
        for step in [*scope, "\n".join(["AWS4-HMAC-SHA256", moment, "/".join(scope), canonical.hexdigest()])]:
            key = hmac.digest(key, step.encode(), "sha256")
        credential = "/".join([KEYS["AWS_ACCESS_KEY_ID"], *scope])
        signature = f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={key.hex()}"
        connection = http.client.HTTPConnection(self.host, timeout=60)
        try:
            connection.request(
                method, f"{quote(path)}?{query}", body, {**headers, "Authorization": signature}
            )
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def put(self, path, body=b"", **options):
        status, text = self.request("PUT", f"/{path}", body, **options)
        assert status < 300, text

"""Running `lockstep serve`."""

import json
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections import namedtuple

Reply = namedtuple("Reply", "status headers body")


class Server:
    """Use it in a `with` block, which stops it and checks that it ended cleanly. `url` has no final slash."""

    def __init__(self, lockstep, *options, listen="127.0.0.1:0"):
        self.errors = tempfile.TemporaryFile("a+")
        self.process = lockstep.start("serve", "--listen", listen, *options, stderr=self.errors)
        self.url = self.process.stdout.readline().strip().rstrip("/")
        assert self.url, self.log()
        self.port = urllib.parse.urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
        assert self.process.wait() == 0, self.log()

    def log(self):
        self.errors.seek(0)
        return self.errors.read()

    def ask(self, path, headers=None, method="GET", **parameters):
        """A list as a parameter's value repeats it."""
        query = "?" + urllib.parse.urlencode(parameters, doseq=True) if parameters else ""
        request = urllib.request.Request(self.url + path + query, headers=headers or {}, method=method)
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path, status=200, **options):
        """The JSON at a path under /api/v1."""
        reply = self.ask("/api/v1" + path, **options)
        assert reply.status == status, reply.body
        return json.loads(reply.body)

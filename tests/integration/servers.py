"""Running `lockstep serve`."""

import json
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import namedtuple

import websocket

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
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

    def open(self, path, headers=None, method="GET", **parameters):
        """A list as a parameter's value repeats it."""
        query = "?" + urllib.parse.urlencode(parameters, doseq=True) if parameters else ""
        request = urllib.request.Request(self.url + path + query, headers=headers or {}, method=method)
        try:
            return DIRECT.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            return refusal

    def ask(self, path, headers=None, **options):
        with self.open(path, headers, **options) as reply:
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path, status=200, **options):
        """The JSON at a path under /api/v1."""
        reply = self.ask("/api/v1" + path, **options)
        assert reply.status == status, reply.body[:1000]
        return json.loads(reply.body)


def connect(server, receive_bytes=None):
    """A small `receive_bytes` lets a client that stops reading hold the server up sooner."""
    connection = socket.socket()
    if receive_bytes:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", server.port))
    return connection


class Viewer:
    """A client of the WebSocket, for a `with` block. `seen` has every message that it has read."""

    def __init__(self, server, *uids, receive_bytes=None, **options):
        url = f"ws://127.0.0.1:{server.port}/api/v1/live?" + urllib.parse.urlencode({"run": uids}, doseq=True)
        connection = connect(server, receive_bytes)
        self.socket = websocket.create_connection(
            url, socket=connection, skip_utf8_validation=True, **options
        )
        self.seen = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.shutdown()

    def next(self, kind):
        """Reads up to the next message of that type."""
        deadline = time.monotonic() + 30
        while True:
            # Pings count too, or they would keep a wait alive for ever.
            opcode, data = self.socket.recv_data(control_frame=True)
            assert time.monotonic() < deadline, f"gave up waiting for {kind}"
            if opcode == websocket.ABNF.OPCODE_TEXT:
                self.seen.append(json.loads(data))
                if self.seen[-1]["type"] == kind:
                    return self.seen[-1]

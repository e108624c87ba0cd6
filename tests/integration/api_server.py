"""Just enough of an API server to elect a leader and keep it writing, and to misbehave on request."""

import json
import threading
import time
import uuid
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import manifest

# `who` is the caller's token, and `holder` is who had the Lease when the call came.
Call = namedtuple("Call", "time who method lease status holder")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        api, who = self.server, self.headers["Authorization"].split()[1]
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        lease = "/leases" in self.path
        with api.lock:
            holder = api.holder()
            if status := api.refuse(who, self.command, lease):
                body = {"message": "not now"}
            elif lease:
                status, body = api.serve_lease(self.command, sent)
            else:
                status, body = 200, {"items": [], "metadata": {"resourceVersion": "1"}}
            api.calls.append(Call(time.monotonic(), who, self.command, lease, status, holder))
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", str(api.retry_after))
        self.end_headers()
        if status == 200 and "watch=true" in self.path:
            self.stream()
        else:
            self.wfile.write(json.dumps(body).encode())

    def stream(self):
        """A new run comes ten times a second, and each makes a leader write its finalizer."""
        while not self.server.closing.wait(0.1):
            run = manifest("run", model={"type": "svm"}, data={"train": {"path": "a"}})
            run["metadata"].update(namespace="runs", uid=str(uuid.uuid4()), resourceVersion="2")
            if "trainingruns" in self.path:
                self.wfile.write(json.dumps({"type": "ADDED", "object": run}).encode() + b"\n")
                self.wfile.flush()

    do_GET = do_PUT = do_POST = do_PATCH = serve


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.lease, self.version, self.calls, self.retry_after = None, 0, [], 1
        self.trouble = lambda who, lease: None
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Callers are killed in mid-call."""

    def refuse(self, who, method, lease):
        """Writes to runs always conflict, which needs no state and is tried again quietly."""
        return self.trouble(who, lease) or (409 if method != "GET" and not lease else None)

    def holder(self):
        return self.lease and self.lease["spec"]["holderIdentity"]

    def serve_lease(self, method, sent):
        if method == "GET":
            return (200, self.lease) if self.lease else (404, {})
        if sent["metadata"].get("resourceVersion") != (self.lease and str(self.version)):
            return 409, {}
        self.version += 1
        self.lease = {**sent, "metadata": {**sent["metadata"], "resourceVersion": str(self.version)}}
        return 200, self.lease

    def writes(self, who, since=0):
        """To anything but the Lease."""
        mine = [call for call in self.calls[:] if call.who == who and call.time > since]
        return [call for call in mine if call.method != "GET" and not call.lease]

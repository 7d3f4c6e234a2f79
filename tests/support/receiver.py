"""An HTTP server on loopback that keeps the JSON posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually


class Receiver:
    """It answers with the next of `statuses`, then with 202. While `open` is cleared it does not answer."""

    def __init__(self, decode=json.loads):
        self.posts = []
        self.statuses = []
        self.open = threading.Event()
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = decode(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.statuses.pop(0) if receiver.statuses else 202
                receiver.posts.append(body)
                receiver.open.wait()
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A sender that gave up.
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def matching(self, containing="", **fields):
        return [post for post in self.posts if containing in post["message"] and fields.items() <= post.items()]

    def wait(self, containing="", count=1, **fields):
        """The posts with that text and those fields, once there are `count`."""

        def enough():
            found = self.matching(containing, **fields)
            assert len(found) >= count, [(post["reason"], post["message"]) for post in self.posts]
            return found

        return eventually(enough, what=f"{count} posts with {containing!r} {fields}")

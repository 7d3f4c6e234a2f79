"""Plays notification-controller's part: receives what the controller posts to `--events-addr`."""

import json
import queue
from http.server import BaseHTTPRequestHandler

from kustos.localcluster.admin import Object
from kustos.localcluster.server import LoopbackServer


class NotificationReceiver(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.received: queue.SimpleQueue[Object] = queue.SimpleQueue()

    def respond(self, request: BaseHTTPRequestHandler) -> None:
        try:
            self.received.put(json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0)))))
        except ValueError:
            request.send_error(400)
            return
        request.send_response(202)
        request.send_header("Content-Length", "0")
        request.end_headers()

"""Stand-ins on loopback for the services that notification-controller reports to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually

# What each service is told of one failure, and of one success. Only the Git hosts hear of the latter.
FAILED = {"github": ["failure"], "gitlab": ["failed"], "gitea": ["failure"], "pagerduty": ["trigger"]}
SUCCEEDED = {"github": ["success"], "gitlab": ["success"], "gitea": ["success"], "pagerduty": []}

_GIT_HOSTS = {"/api/v3/": "github", "/api/v4/": "gitlab", "/api/v1/": "gitea"}


class Providers:
    """GitHub, GitLab, Gitea, PagerDuty and Slack, on one port.

    `verdicts` has the commit states and incident actions that each service was sent, and `chat` has Slack's messages.
    """

    def __init__(self, token_secret):
        self.verdicts = {name: [] for name in FAILED}
        self.chat = []
        providers = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200, {"version": "1.24.0"} if self.path.endswith("/version") else [])

            def do_POST(self):
                providers._record(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.reply(201, {})

            def reply(self, status, content):
                body = json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.specs = [
            *(
                {"type": name, "address": f"{url}/org/repo", "secretRef": {"name": token_secret}}
                for name in _GIT_HOSTS.values()
            ),
            {"type": "pagerduty", "address": url, "channel": "routing-key"},
            {"type": "slack", "address": f"{url}/slack"},
        ]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def wait_for(self, verdicts):
        """Waits until the services have been sent exactly these."""

        def arrived():
            assert self.verdicts == verdicts, self.verdicts
            return True

        eventually(arrived, what=f"the verdicts {verdicts}")

    def _record(self, path, body):
        if path == "/slack":
            self.chat.append(body["attachments"][0]["text"])
        elif path == "/v2/enqueue":
            self.verdicts["pagerduty"].append(body["event_action"])
        elif host := _GIT_HOSTS.get(path[:8]):
            self.verdicts[host].append(body["state"])

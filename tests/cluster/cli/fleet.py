"""A stand-in API server with more Kustomizations than a test could create, for the status page.

python -m tests.cluster.cli.fleet [SCREENSHOT]   times the page at 20,000
"""

import contextlib
import json
import queue
import random
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from kustos.kube.config import ClusterConfig
from kustos.ui.background import page_in_background
from tests.cluster.cli.browser import chromium

TEAM_SIZE = 100


def kustomization(index, failed=False, version=1):
    """Each team's first needs the very first; the others need one or two earlier ones of their team."""
    team, member = divmod(index, TEAM_SIZE)
    earlier = random.Random(index).sample(range(index - member, index), min(member, 1 + index % 2))
    needs = [{"name": f"app-{each}"} for each in earlier] or [{"name": "app-0", "namespace": "team-0"}][:index]
    ready = {"type": "Ready", "status": "True", "reason": "ReconciliationSucceeded", "message": "Applied revision: v1"}
    if failed:
        ready |= {"status": "False", "reason": "BuildFailed", "message": "kustomize build failed"}
    return {
        "metadata": {
            "name": f"app-{index}",
            "namespace": f"team-{team}",
            "generation": 1,
            "resourceVersion": str(version),
        },
        "spec": {"sourceRef": {"kind": "Bucket", "name": "b"}, "interval": "1h", "prune": True, "dependsOn": needs},
        "status": {"observedGeneration": 1, "conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]},
    }


@contextlib.contextmanager
def page_of_fleet(items):
    """Takes Kustomizations or their number. Yields the page's address, and a function that announces a change."""
    if isinstance(items, int):
        items = [kustomization(index, failed=index % 997 == 500) for index in range(items)]
    size, news = len(items), queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if not url.path.endswith("/v1/kustomizations"):
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            query = parse_qs(url.query)
            if "watch" not in query:
                start = int(query.get("continue", [0])[0])
                end = start + int(query["limit"][0])
                metadata = {"resourceVersion": "1", "continue": str(end) if end < size else ""}
                return self.wfile.write(json.dumps({"metadata": metadata, "items": items[start:end]}).encode())
            while obj := news.get():
                self.wfile.write(json.dumps({"type": "MODIFIED", "object": obj}).encode() + b"\n")
            return None

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            with page_in_background(ClusterConfig(f"http://127.0.0.1:{server.server_port}")) as address:
                yield address, news.put
        finally:
            news.put(None)
            server.shutdown()


# The median time from an action to the end of the next frame's work.
TIMED = """async (action) => {
  const $ = (selector) => document.querySelector(selector);
  const actions = {
    search: (i) => Object.assign($("#search"), { value: i % 2 ? "app-1" + i : "" }).dispatchEvent(new Event("input")),
    scroll: (i) => Object.assign($("#list"), { scrollTop: i * 40000 }).dispatchEvent(new Event("scroll")),
    "redraw all": () => $("#fit").click(),
    zoom: (i) => $(i < 10 ? "#zoom-in" : "#zoom-out").click(),
    select: (i) => { location.hash = `team-${i}/app-${i * 100 + 50}`; dispatchEvent(new Event("hashchange")); },
  };
  const times = [];
  for (let i = 0; i < 21; i++) {
    const began = performance.now();
    actions[action](i);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b).filter((_, i) => i == 10 || i == 20);
}"""


def measure(screenshot=None):
    with chromium() as browser, page_of_fleet(20_000) as (address, _):
        page = browser.new_page(viewport={"width": 1400, "height": 880})
        for load in ("first load, with the list from the server", "reload"):
            began = time.monotonic()
            page.goto(address)
            page.get_by_text("20,000 Kustomizations").wait_for()
            print(f"{load}: {time.monotonic() - began:.2f} s")
        if screenshot:
            page.screenshot(path=screenshot)
        for action in ("search", "scroll", "redraw all", "zoom", "select"):
            print("{}: median {:.0f} ms, slowest {:.0f} ms".format(action, *page.evaluate(TIMED, action)))


if __name__ == "__main__":
    measure(*sys.argv[1:])

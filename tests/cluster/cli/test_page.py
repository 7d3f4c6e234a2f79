"""The status page, in headless Chromium."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from kustos.kube.kubeconfig import load_config
from kustos.ui.background import page_in_background
from tests.cluster.cli.browser import chromium
from tests.cluster.cli.fleet import kustomization, page_of_fleet
from tests.support.manifests import config_map, deployment, secret
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=\"document.title='run'\"><b id=injected>"

HAS_PIXEL_OF = """(tone) => {
  const canvas = document.querySelector("canvas");
  const hex = getComputedStyle(canvas).getPropertyValue(`--${tone}`);
  const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] > 150 && wanted.every((value, j) => Math.abs(value - data[i + j]) < 8)) return true;
  }
  return false;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the page's policy."""
    problems = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        yield page
    assert not problems


@pytest.mark.parity
def test_shows_a_root_cause_and_follows_it_live_until_it_is_fixed(flux, api, kustos, page):
    source = flux.source({"db/all.yaml": [deployment("db"), secret("login", {"password": "hunter2-hunter2"})]})
    source.update({"web/a.yaml": config_map("a")})
    db = flux.kustomization(source, name="db", path="./db", wait=True)
    web = flux.kustomization(source, name="web", path="./web", dependsOn=[{"name": "db"}])
    api.wait_for("Deployment", "db")
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "message": MARKUP}
    api.set_status("Deployment", "db", {"observedGeneration": 1, "conditions": [stuck]})
    requests, frames = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))

    with page_in_background(load_config(kustos.kubeconfig)) as address:
        page.goto(address)
        page.get_by_role("option").filter(has_text="web").click()
        expect(page.locator("#causes")).to_contain_text(f"Deployment {flux.namespace}/db")
        expect(page.locator("#causes")).to_contain_text(MARKUP)
        expect(page.locator("#injected")).to_have_count(0)
        eventually(lambda: page.evaluate(HAS_PIXEL_OF, "wait"))

        page.locator("#chain").get_by_role("link", name=f"{flux.namespace}/db").click()
        expect(page.locator("#objects")).to_contain_text("1 of 2 healthy")
        expect(page.locator("#events")).to_contain_text("HealthCheckFailed")
        api.roll_out("db")
        expect(page.locator("#objects")).to_contain_text("2 of 2 healthy")
        db.reconcile()
        web.request_reconcile()
        expect(page.locator("#history")).to_contain_text("Succeeded")
        expect(page.locator("#states")).to_contain_text("Ready2")

        web.delete()
        expect(page.get_by_role("option")).to_have_count(1)
    expect(page.locator("#connection")).to_have_text("Disconnected")
    assert all(url.startswith(address) for url in requests)
    assert frames
    assert not re.search("hunter2|aHVudGVyMi", "".join(frames))


def test_the_command_serves_until_it_is_stopped(flux, api, kustos, page):
    api.create(flux.manifest(flux.source(), suspend=True, annotations={"kustos/limit-to-namespace": "true"}))
    command = [sys.executable, "-m", "kustos", "ui", "--kubeconfig", kustos.kubeconfig]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())
            page.goto(address[0])
            expect(page.get_by_role("option")).to_have_count(1)
            page.locator("canvas").click()  # A lone node is in the middle.
            expect(page.locator("#causes code")).to_have_text(f"kustos resume app -n {flux.namespace}")
            expect(page.locator("#notes")).to_contain_text(f"Confined to the namespace {flux.namespace}")

            background = "getComputedStyle(document.body).backgroundColor"
            light = page.evaluate(background)
            page.emulate_media(color_scheme="dark")
            assert page.evaluate(background) != light
        finally:
            process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_twenty_thousand_are_listed_searched_and_drawn(page):
    with page_of_fleet(20_000) as (address, announce):
        page.goto(address)
        expect(page.locator("#count")).to_have_text("20,000 Kustomizations")
        expect(page.get_by_role("option").first).to_contain_text("Failed")
        assert page.get_by_role("option").count() < 40
        eventually(lambda: page.evaluate(HAS_PIXEL_OF, "bad"))

        page.evaluate("document.getElementById('list').scrollTop = 1e9")
        expect(page.get_by_role("option").last).to_have_attribute("aria-posinset", "20000")

        page.get_by_role("searchbox").fill("team-123 app-12345")
        expect(page.locator("#count")).to_have_text("1 of 20,000 Kustomizations")
        announce(kustomization(12345, failed=True, version=2))
        expect(page.get_by_role("option")).to_contain_text("kustomize build failed")

        page.get_by_role("searchbox").fill("")
        page.get_by_role("button", name="Failed").click()
        expect(page.locator("#count")).to_have_text("21 of 20,000 Kustomizations")


def test_the_layout_copes_with_cycles_and_long_chains(page):
    script = """async () => {
      const { layOut } = await import("./layout.js");
      const nodes = Array.from({ length: 20003 }, (_, id) => ({ id, needs: [], dependants: [] }));
      const link = (from, to) => (nodes[to].needs.push(nodes[from]), nodes[from].dependants.push(nodes[to]));
      for (let i = 1; i < 20000; i++) link(i - 1, i);
      [[20000, 20001], [20001, 20000], [20002, 20002]].forEach((pair) => link(...pair));
      layOut(nodes, 1.6);
      const ordered = nodes.slice(1, 20000).every((node) => node.x > node.needs[0].x);
      return [ordered, new Set(nodes.map(({ x, y }) => `${x} ${y}`)).size];
    }"""
    with page_of_fleet(0) as (address, _):
        page.goto(address)
        expect(page.locator("#hint")).to_have_text("There are no Kustomizations here yet.")
        assert page.evaluate(script) == [True, 20_003]

"""The status page, in headless Chromium. The tests share one browser, one cluster's contents and one large fleet."""

import contextlib
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from kustos.kube.kubeconfig import load_config
from kustos.ui.background import page_in_background
from tests.cluster.cli.browser import chromium
from tests.cluster.cli.conftest import Kustos
from tests.cluster.cli.fleet import kustomization, page_of_fleet
from tests.cluster.cli.incident import LONG, MARKUP, Incident
from tests.support.fault_proxy import FaultProxy
from tests.support.flux import Flux
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, namespace, secret
from tests.support.waiting import eventually

DESKTOP = {"width": 1400, "height": 880}
PHONE = {"width": 390, "height": 664}
# The page promises 10 s. The rest is for a loaded machine.
STALE_WITHIN_MS = 20_000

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
        yield browser.new_context(viewport=DESKTOP, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="module")
def incident(plane, artifact_server, shared_controller, tmp_path_factory):
    with contextlib.closing(
        Flux(plane, artifact_server, shared_controller, tmp_path_factory.mktemp("page"), "page")
    ) as flux:
        yield Incident(flux)


@pytest.fixture(scope="module")
def address(incident, plane):
    with page_in_background(load_config(plane.kubeconfig), notice="No Pods run here.") as address:
        yield address


@pytest.fixture(scope="module")
def address_with_token(incident, plane):
    with page_in_background(load_config(plane.kubeconfig), allow_actions=True) as address:
        yield address


@pytest.fixture(scope="module")
def large_fleet():
    with page_of_fleet(20_000) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def kustos(plane):
    """Runs a command and returns its output. Playwright has an event loop running on this thread."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda *arguments: thread.submit(Kustos(plane.kubeconfig), *arguments).result().stdout


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the page's policy."""
    problems = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        yield page
    assert not problems


def row(page, name):
    return page.locator(f'.row[data-id="{name}"]')


def listed(page):
    return page.locator("#list").get_by_role("option")


def button(page, name, within="#actions"):
    return page.locator(within).get_by_role("button", name=name, exact=True)


@contextlib.contextmanager
def kustos_ui(kubeconfig, *flags):
    """Yields the command's process and the address that it printed."""
    command = [sys.executable, "-m", "kustos", "ui", "--kubeconfig", kubeconfig, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")


# What is shown is true


@pytest.mark.parity
def test_shows_a_root_cause_and_follows_it_live_until_it_is_fixed(incident, address, page):
    requests, frames = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
    page.goto(address)
    row(page, incident.id("web")).click()
    expect(page.locator("#causes")).to_contain_text(f"Deployment {incident.id('db')}")
    expect(page.locator("#causes")).to_contain_text(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)
    eventually(lambda: page.evaluate(HAS_PIXEL_OF, "wait"))

    page.locator("#chain").get_by_role("link", name=incident.id("db")).click()
    expect(page.locator("#objects")).to_contain_text("1 of 2 healthy")
    expect(page.locator("#events")).to_contain_text("HealthCheckFailed")
    incident.api.roll_out("db")
    expect(page.locator("#objects")).to_contain_text("2 of 2 healthy")
    incident.ks["db"].reconcile()
    expect(page.locator("#history")).to_contain_text("Succeeded")
    expect(row(page, incident.id("web")).locator(".word")).to_have_text("Ready")

    incident.ks["web"].delete()
    expect(row(page, incident.id("web"))).to_have_count(0)
    assert all(url.startswith(address) for url in requests)
    assert frames
    assert not re.search("hunter2|aHVudGVyMi", "".join(frames))


def test_silence_of_the_cluster_or_of_kustos_is_stale_and_the_details_recover(incident, plane, tmp_path, page):
    app = incident.flux.deploy({"a.yaml": config_map("vpn")}, name="vpn")
    connection = page.locator("#connection")
    with FaultProxy(plane, tmp_path) as proxy:
        with kustos_ui(proxy.kubeconfig) as (process, address):
            page.goto(f"{address}#{incident.id('vpn')}")
            expect(page.locator("#causes")).to_contain_text("Applied revision")
            expect(connection).to_have_text("Live")
            expect(page.locator("#actions code").first).to_contain_text(f"--kubeconfig={proxy.kubeconfig}")
            proxy.open_watches(plural="events")
            with proxy.hang():
                proxy.freeze_watches()
                app.source.update({"a.yaml": "a: ["})
                expect(connection).to_have_text("Stale", timeout=STALE_WITHIN_MS)
                expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
                app.wait_reason("BuildFailed")
            expect(connection).to_have_text("Live")
            expect(row(page, incident.id("vpn"))).to_contain_text("Failed", timeout=5000)
            expect(page.locator("#causes")).to_contain_text("BuildFailed", timeout=5000)

            process.send_signal(signal.SIGSTOP)
            expect(connection).to_have_text("Stale", timeout=STALE_WITHIN_MS)
            process.send_signal(signal.SIGCONT)
            expect(connection).to_have_text("Live")
        expect(connection).to_have_text("Disconnected")


def test_the_list_the_details_and_the_commands_agree(incident, address, kustos, page):
    expected = {
        "child": ["Failed"],
        "parent": ["Ready", "unhealthy"],
        "unwatched": ["Ready", "unhealthy"],
        "locked-out": ["Ready", "source-failed"],
        "farm": ["Waiting"],
        "hen": ["Waiting", "cycle"],
    }
    for name, words in expected.items():
        page.goto(f"{address}#{incident.id(name)}")
        expect(page.locator(".title h2")).to_contain_text(name)
        expect(page.locator(".title .state, .title .badge")).to_have_text(words)
        expect(row(page, incident.id(name)).locator(".badge, .word")).to_have_text([*words[1:], words[0]])
        expect(row(page, incident.id(name))).not_to_have_class(re.compile("good"))
    expect(page.locator("#causes .state")).to_have_text("Waiting")
    for names in (expected, ()):
        states = dict(line.split()[:2] for line in kustos("get", "-n", incident.namespace, *names).splitlines())
        assert {name: states[name].split(",") for name in expected} == expected
    assert f"{incident.id('hen')} is Waiting (Cycle)" in kustos("why", incident.id("hen"))


def test_a_missing_workload_gives_a_badge_and_one_that_was_skipped_does_not(incident, address, kustos, plane, page):
    incident.api.create(deployment("skipped"))
    skipped = deployment("skipped", annotations={"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"})
    incident.flux.deploy({"a.yaml": [deployment("lost"), skipped]}, name="lost")
    badges = page.locator(".title .badge")
    page.goto(f"{address}#{incident.id('lost')}")
    expect(badges).to_have_text(["unready"])
    for name in ("lost", "skipped"):
        incident.api.roll_out(name)
    expect(badges).to_have_count(0)

    incident.api.delete("Deployment", "lost")
    expect(badges).to_have_text(["unhealthy"])
    assert "Ready,unhealthy" in kustos("get", incident.id("lost"))
    with page_in_background(load_config(plane.kubeconfig)) as opened_later:
        page.goto(f"{opened_later}#{incident.id('lost')}")
        expect(badges).to_have_text(["unhealthy"])


def test_a_failed_child_has_its_error_among_its_parents_objects(incident, address, page):
    page.goto(f"{address}#{incident.id('parent')}")
    expect(page.locator("#objects li .state")).to_have_text("Failed")
    expect(page.locator("#objects li")).to_contain_text("a.yaml")


def test_a_warning_ends_with_its_cause_and_a_build_failure_names_its_revision(incident, address, page):
    app = incident.flux.deploy({"a.yaml": config_map("typo") | {"dta": {"a": "b"}}}, name="typo")
    page.goto(f"{address}#{incident.id('typo')}")
    expect(page.locator("#notes")).to_contain_text("unknown field")
    app.source.update({"a.yaml": config_map("typo")})
    expect(page.locator("#notes .card", has_text="unknown field")).to_have_count(0)

    revision = app.source.update({"a.yaml": "a: ["})[: len("main@sha1:") + 8]
    expect(page.locator(".facts")).to_contain_text(f"Failing{revision}")
    expect(page.locator("#history li").first).to_contain_text(f"BuildFailed {revision}")


def test_what_a_tenant_may_not_read_is_not_unhealthy_and_what_it_may_not_do_is_refused(incident, plane, tmp_path, page):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(plane.kubeconfig_text(token=incident.viewer_token))
    with kustos_ui(kubeconfig, "-n", incident.namespace, "--allow-actions") as (_, address):
        page.goto(f"{address}#{incident.id('unwatched')}")
        expect(page.locator("#objects h3")).to_have_text("Objects · 0 of 1 healthy · 2 could not be read")
        expect(page.locator(".title .badge")).to_have_text("unhealthy")
        expect(page.locator("#notice")).to_contain_text("GitRepository")
        expect(page.locator("#objects li").first).to_contain_text("Its Pods could not be read")
        button(page, "Suspend").click()
        expect(page.locator("#outcome")).to_contain_text(f'{incident.namespace}:viewer" cannot patch')
        page.get_by_role("button", name="Sources").click()
        expect(page.locator("#hint")).to_have_text("The sources cannot be read.")
        page.goto(f"{page.url.partition('#')[0]}#GitRepository/{incident.id('repo')}")
        expect(page.locator("#detail")).to_contain_text("cannot be read")


def test_no_edge_passes_behind_a_node(address, page):
    script = """async () => {
      const { NODE, layOut, route } = await import("./layout.js");
      const { trace } = await import("./painter.js");
      let seed = 1;
      const random = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
      const nodes = Array.from({ length: 90 }, (_, id) => ({ id, needs: [], dependants: [] }));
      const link = (from, to) => (nodes[to].needs.push(nodes[from]), nodes[from].dependants.push(nodes[to]));
      for (let i = 1; i < 90; i++) for (let n = 0; n < (i < 50 ? 2 : 1); n++) link(i < 50 ? random(i) : 0, i);
      [[45, 30], [31, 31], [49, 5]].forEach((pair) => link(...pair));
      layOut(nodes, 1.6);
      let [crossings, long] = [0, 0];
      for (const to of nodes) for (const from of to.needs) {
        const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
        const steps = [];
        const step = (letter) => (...numbers) => steps.push(letter, ...numbers);
        trace({ moveTo: step("M"), lineTo: step("L"), bezierCurveTo: step("C") }, route(from, to));
        path.setAttribute("d", steps.join(" "));
        long += to.column !== from.column + 1;
        for (let at = 0, length = path.getTotalLength(); at < length; at += length / 30) {
          const { x, y } = path.getPointAtLength(at);
          crossings += nodes.some((n) => x > n.x + 1 && x < n.x + NODE.width - 1 && y > n.y && y < n.y + NODE.height);
        }
      }
      return [crossings, long > 40];
    }"""
    page.goto(address)
    assert page.evaluate(script) == [0, True]


def test_a_distant_root_cause_is_in_view_and_there_is_no_graph_without_edges(page):
    chain = [kustomization(index, failed=index == 0) for index in range(30)]
    for index, each in enumerate(chain):
        each["spec"]["dependsOn"] = [{"name": f"app-{index - 1}"}] if 0 < index < 29 else []
        if index:
            each["status"]["conditions"][0] |= {"status": "False", "reason": "DependencyNotReady"}
    with page_of_fleet(chain) as (address, _):
        page.goto(f"{address}#team-0/app-28")
        eventually(lambda: page.evaluate(HAS_PIXEL_OF, "accent") and page.evaluate(HAS_PIXEL_OF, "bad"))
        page.goto(f"{address}#team-0/app-29")
        expect(page.locator("#graph")).to_be_hidden()
    with page_of_fleet(chain[:1]) as (address, _):
        page.goto(address)
        expect(page.locator("#hint")).to_contain_text("None depends on another")
        expect(page.locator("#graph")).to_be_hidden()


# Real names and real hands


def test_long_names_can_be_told_apart_and_a_long_kind_crushes_none(incident, address, page):
    page.set_viewport_size(PHONE)
    page.goto(f"{address}#?q={LONG}")
    expect(listed(page)).to_have_count(3)
    assert len({listed(page).nth(index).screenshot() for index in range(3)}) == 3

    page.goto(f"{address}#{incident.id('unwatched')}")
    name = page.locator("#objects .name", has_text="policies")
    assert name.bounding_box()["height"] < 25


def test_names_that_differ_in_the_middle_can_be_told_apart(page):
    twins = [kustomization(0), kustomization(0)]
    for each, region in zip(twins, ("eu", "us"), strict=True):
        each["metadata"]["name"] = f"{LONG}-{region}-central-1-production"
    with page_of_fleet(twins) as (address, _):
        page.goto(address)
        expect(listed(page)).to_have_count(2)
        assert page.locator(".row b").evaluate_all("(names) => names.every((b) => b.scrollHeight <= b.clientHeight)")
        assert listed(page).first.screenshot() != listed(page).last.screenshot()


def test_the_address_holds_the_view_and_back_undoes_a_step(incident, address, page):
    page.goto(address)
    page.get_by_role("searchbox").press_sequentially("payments")
    page.get_by_role("button", name="Suspended").click()
    page.get_by_label("Namespace").select_option(incident.namespace)
    expect(listed(page)).to_have_count(2)
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "ArrowDown"):
        page.locator("#list").press(key)

    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("payments")
    expect(page.get_by_label("Namespace")).to_have_value(incident.namespace)
    expect(page.get_by_role("button", name="Suspended")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".title h2")).to_contain_text(f"{LONG}-staging")
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    page.go_back()
    expect(listed(page)).to_have_count(3)
    page.go_back()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    assert page.url == address


def test_an_address_that_names_nothing_says_so(address, page):
    for fragment, words in (
        ("no/such", "does not exist"),
        ("100%", "names nothing"),
        ("Bucket/no/such", "no such source"),
    ):
        page.goto(f"{address}#{fragment}")
        expect(page.locator("#detail")).to_contain_text(words)
    page.goto(f"{address}#?ns=absent")
    expect(page.locator("#hint")).to_contain_text("No Kustomization matches")


def test_an_address_typed_by_hand_sets_only_filters_that_can_be_seen(incident, address, page):
    page.goto(f"{address}#?state=failed,bogus&list=bogus")
    expect(page.locator("[aria-pressed=true]")).to_have_text([re.compile("Failed"), "Kustomizations"])
    expect(row(page, incident.id("child"))).to_be_visible()
    source = f"GitRepository/{incident.id('repo')}"
    page.goto(f"{address}#{source}")
    expect(row(page, source)).to_have_attribute("aria-selected", "true")


def test_the_focus_follows_a_link_into_the_details(incident, address, page):
    page.goto(f"{address}#{incident.id('farm')}")
    page.locator("#chain").get_by_role("link", name=incident.id("egg")).press("Enter")
    expect(page.locator(".title h2")).to_contain_text("egg")
    expect(page.locator("#detail")).to_be_focused()


def test_an_update_keeps_focus_selected_text_and_scroll_position(incident, address, page):
    app = incident.flux.deploy({"a.yaml": [config_map(f"many-{index}") for index in range(60)]}, name="many")
    page.goto(f"{address}#{incident.id('many')}")
    name = page.locator("#objects .name", has_text="many-40")
    name.evaluate("(name) => name.scrollIntoView()")
    name.select_text()
    page.locator(".facts a").evaluate("(link) => link.focus({ preventScroll: true })")
    state = "(name) => [document.activeElement.tagName, String(getSelection()), name.getBoundingClientRect().top]"
    before = name.evaluate(state)
    assert before[:2] == ["A", incident.id("many-40")]
    assert page.locator("#detail").evaluate("(box) => box.scrollTop") > 0

    app.source.update({"b.yaml": config_map("added")})
    expect(page.locator("#objects h3")).to_contain_text("61 of 61")
    after = name.evaluate(state)
    assert after[:2] == before[:2]
    assert abs(after[2] - before[2]) < 2


def test_on_a_phone_the_details_are_a_view_of_their_own(incident, address, page):
    page.set_viewport_size(PHONE)
    page.goto(address)
    row(page, incident.id("child")).wait_for()
    assert page.locator("header").bounding_box()["height"] < 90
    row(page, incident.id("child")).click()
    expect(page.locator("#causes")).to_be_in_viewport()
    expect(page.locator("#list")).to_be_hidden()
    expect(page.locator("#detail")).to_be_focused()
    assert page.locator("header").bounding_box()["height"] < 50
    assert page.evaluate("[document.body, detail].every((box) => box.scrollWidth <= innerWidth)")
    button(page, "Close", "#detail").click()
    expect(page.locator("#list")).to_be_focused()


def test_search_knows_ready_from_not_ready_and_finds_paths_and_sources(incident, address, page):
    page.goto(address)
    expect(row(page, incident.id("farm"))).to_contain_text("not ready")
    for query, found, missed in (
        ("ready", "parent", "farm"),
        ("not ready", "farm", "parent"),
        ('"ready"', "parent", "farm"),
        ("not  ready", "farm", "parent"),
        (incident.ks["parent"].source.revision.rpartition(":")[2], "parent", "locked-out"),
        ("./broken", "child", "parent"),
        (f"gitrepository/{incident.id('locked-out')}", "locked-out", "child"),
    ):
        page.get_by_role("searchbox").fill(query)
        expect(row(page, incident.id(missed))).to_have_count(0)
        expect(row(page, incident.id(found))).to_be_visible()


def test_twenty_thousand_are_listed_searched_drawn_and_walked_by_keys(large_fleet, page):
    address, announce = large_fleet
    page.goto(f"{address}#team-150/app-15050")
    expect(page.locator("#count")).to_have_text("20,000 Kustomizations")
    selected = row(page, "team-150/app-15050")
    expect(selected).to_be_in_viewport()
    assert listed(page).count() < 40

    top = selected.bounding_box()["y"]
    announce(kustomization(19999, failed=True, version=2))
    expect(page.locator("#states")).to_contain_text("Failed21")
    assert selected.bounding_box()["y"] == top

    for key, position in (("End", "20000"), ("Home", "1")):
        page.locator("#list").press(key)
        active = page.locator("#list [aria-selected=true]")
        expect(active).to_have_attribute("aria-posinset", position)
        expect(active).to_be_in_viewport()
        expect(page.locator("#list")).to_have_attribute("aria-activedescendant", active.get_attribute("id"))
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    eventually(lambda: page.evaluate(HAS_PIXEL_OF, "bad"))

    page.get_by_role("searchbox").fill("team-123 app-12345")
    expect(page.locator("#count")).to_have_text("1 of 20,000 Kustomizations")
    announce(kustomization(12345, failed=True, version=2))
    expect(listed(page)).to_contain_text("kustomize build failed")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Failed").click()
    expect(page.locator("#count")).to_have_text("22 of 20,000 Kustomizations")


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


# Sources, Pods and actions


def test_names_the_cluster_and_shows_sources_with_their_users(incident, address, page):
    page.goto(address)
    expect(page.locator("#cluster")).to_have_text("sandbox")
    expect(page.locator("#notice")).to_have_text("No Pods run here.")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light

    page.get_by_role("button", name="Sources").click()
    row(page, f"GitRepository/{incident.id('locked-out')}").click()
    expect(page.locator("#causes")).to_contain_text("authentication required")
    expect(page.locator(".facts")).to_have_text(re.compile(r"Revisionmain@sha1:\w{8}Addresshttps://git\.example"))
    page.locator("#users").get_by_role("link").click()
    expect(row(page, incident.id("locked-out"))).to_have_attribute("aria-selected", "true")
    expect(page.locator("#notes")).to_contain_text("https://git.example.com/fleet: authentication required")


def test_a_workload_leads_to_its_pods_and_their_reasons(incident, address, kustos, page):
    page.goto(f"{address}#{incident.id('unwatched')}")
    expect(page.locator(".pods li")).to_be_visible()
    expect(page.locator(".pods li")).to_have_text(re.compile("api-1 · 3 restarts.*CrashLoopBackOff: back-off 40s"))
    tree = kustos("tree", incident.id("unwatched"))
    assert re.search(f"│   └── Pod/{incident.id('api-1')} +NotReady +container api: CrashLoopBackOff", tree)


def test_a_workload_whose_pods_are_left_out_says_where_to_see_them(incident, address, page, monkeypatch):
    monkeypatch.setattr("kustos.ui.detail.MOST_WORKLOADS", 0)
    page.goto(f"{address}#{incident.id('unwatched')}")
    expect(page.locator("#objects code")).to_have_text(
        f"kustos tree unwatched -n {incident.namespace} --context=sandbox"
    )


def test_without_the_flag_it_offers_commands_to_copy(incident, address, page):
    page.goto(f"{address}#{incident.id(f'{LONG}-staging')}")
    command = f"kustos resume {LONG}-staging -n {incident.namespace} --context=sandbox"
    expect(page.locator("#causes code")).to_have_text(command)
    page.locator("#actions button").click()
    expect(page.locator("#actions")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == command


def test_reconciles_suspends_and_resumes(incident, address_with_token, page):
    app = incident.flux.deploy({"a.yaml": config_map("acted-on")}, name="acted-on")
    page.goto(f"{address_with_token}#{incident.id('acted-on')}")
    button(page, "Reconcile").click()
    expect(page.locator("#outcome")).to_contain_text("is Ready")
    assert app.status["lastHandledReconcileAt"]
    assert "token" not in page.url
    expect(page.locator("#outcome")).not_to_have_class("good")
    expect(page.locator("#outcome + time")).to_contain_text("ago")

    page.reload()
    button(page, "Suspend").press("Enter")
    expect(button(page, "Resume")).to_be_visible()
    expect(page.locator("#detail")).to_be_focused()
    page.keyboard.press("Escape")
    row(page, incident.id("acted-on")).click()
    button(page, "Resume").click()
    expect(page.locator("#confirm")).to_be_visible()
    page.go_back()
    expect(page.locator("#confirm")).to_be_hidden()
    page.go_forward()
    revision = app.source.update({"b.yaml": config_map("acted-on-2")})
    button(page, "Resume").click()
    expect(page.locator("#confirm")).to_contain_text(f"The source is at: {revision[:18]}")
    assert app.get()["spec"]["suspend"]
    button(page, "Resume", "#confirm").click()
    expect(page.locator("#outcome")).to_contain_text("resumed, and is Ready")


def test_approves_only_the_deletions_that_it_has_shown(incident, address_with_token, page):
    files = {f"{name}.yaml": config_map(f"held-{name}") for name in "abcd"}
    app = incident.flux.deploy(files, name="held", annotations={"kustos/prune-limit": "1"})
    app.source.update({"a.yaml": None, "b.yaml": None})
    page.goto(f"{address_with_token}#{incident.id('held')}")
    expect(page.locator("#held li")).to_contain_text(["held-a", "held-b"])
    button(page, "Approve").click()
    expect(page.locator("#confirm")).to_contain_text("These 2 objects will be deleted")

    app.source.update({"c.yaml": None})
    app.wait_reason("PruneFailed", "pruning 3 of")
    button(page, "Approve", "#confirm").click()
    expect(page.locator("#confirm")).to_contain_text(re.compile("Nothing was done.*These 3 objects"))
    assert incident.api.find("ConfigMap", "held-a")
    button(page, "Approve", "#confirm").click()
    expect(page.locator("#outcome")).to_contain_text("approved, and is Ready")
    assert app.inventory_names == {"ConfigMap/held-d"}


def test_says_when_another_controller_ignores_the_annotations(incident, address, page):
    source, limit = {"kind": "GitRepository", "name": "none"}, {"kustos/prune-limit": "1"}
    incident.api.create(incident.flux.manifest(source, name="theirs", suspend=True, annotations=limit))
    eventually(lambda: incident.flux.controller.logs(name="theirs", msg="Reconciliation is suspended for this object"))
    incident.api.set_status(KIND, "theirs", {"lastAppliedRevision": "a", "history": None})
    page.goto(f"{address}#{incident.id('theirs')}")
    expect(page.locator("#notes")).to_contain_text("No effect: kustos/prune-limit")
    expect(page.locator(".title .badge").first).to_have_text("annotations-ignored")
    incident.api.force_delete(KIND, "theirs")


def test_shows_each_change_with_its_diff_and_rolls_back_and_unpins(incident, address_with_token, page):
    def release(words):
        return {"a.yaml": [config_map("release", {"key": words}), secret("release", {"password": f"hunter2-{words}"})]}

    app = incident.flux.deploy(release("good"), name="release", annotations={"kustos/keep-revisions": "3"})
    good, bad = app.source.revision[:18], app.source.commit(release("worse"))[:18]
    page.goto(f"{address_with_token}#{incident.id('release')}")
    expect(page.locator("#history li")).to_contain_text([f"Succeeded {bad} running", f"Succeeded {good}"])
    page.locator("#history summary").first.click()
    expect(page.locator("#history pre .good")).to_contain_text(["key: worse"])
    assert "hunter2" not in page.locator("#history").inner_text()

    for action, words, value, badges in (("Roll back", good, "good", ["pinned"]), ("Unpin", bad, "worse", [])):
        button(page, action).click()
        expect(page.locator("#confirm")).to_contain_text(words)
        expect(page.locator("#confirm pre .good")).to_contain_text([f"key: {value}"])
        assert incident.api.get("ConfigMap", "release")["data"] != {"key": value}
        button(page, action, "#confirm").click()
        expect(page.locator("#outcome")).to_contain_text("and is Ready")
        assert incident.api.get("ConfigMap", "release")["data"] == {"key": value}
        expect(page.locator(".title .badge")).to_have_text(badges)
        unpin = f"kustos unpin release -n {incident.namespace} --context=sandbox"
        expect(page.locator("#notes code")).to_have_text([unpin] if badges else [])


def test_shows_deferred_deletions_with_their_objects(incident, address, page):
    flux, shared = incident.flux, incident.flux.unique("shared")
    files = {"a.yaml": namespace(shared), "b.yaml": config_map("owner", namespace=flux.namespace)}
    owner = flux.deploy(files, name="owner", targetNamespace=None)
    flux.deploy({"a.yaml": config_map("guest")}, name="guest", targetNamespace=shared)
    owner.source.update({"a.yaml": None})
    page.goto(f"{address}#{incident.id('owner')}")
    expect(page.locator("#deferred li")).to_have_text(f"Namespace/{shared}HasContents")
    expect(page.locator(".title .badge")).to_have_text("deferred")

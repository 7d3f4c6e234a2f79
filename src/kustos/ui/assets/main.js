// Keeps the header, the list, the graph and the details in step with the server's rows and the address.

import { Actions } from "./actions.js";
import { followAddress, go, isSource, takeToken, view } from "./address.js";
import { Connection } from "./connection.js";
import { Detail } from "./detail.js";
import { element, oncePerFrame, render } from "./dom.js";
import { Graph } from "./graph.js";
import { counted, toneOf } from "./labels.js";
import { List } from "./list.js";
import { STATES, kustomizations, sources } from "./store.js";

const LARGE_GRAPH = 60;
const KUSTOMIZATION_ID = /^[\w.-]{1,63}\/[\w.-]{1,253}$/;

const byId = (id) => document.getElementById(id);
const select = (selected, gesture) => go({ selected }, gesture);
const refresh = oncePerFrame(draw);

const connection = new Connection(receive, showVerdict);
const actions = new Actions(byId("confirm"), takeToken(), refresh);
const list = new List(byId("list"), byId("search"), select);
const graph = new Graph(document.querySelector("canvas"), select);
const detail = new Detail(byId("detail"), actions, refresh, () => select(""));
let lastStatus = "";
// The table whose namespaces the menu offers.
let namespacesOf = null;
// The row to scroll to may not have arrived yet.
let mustReveal = false;

function receive(message) {
  if (message.type === "open") {
    for (const table of [kustomizations, sources]) table.reconnected();
  } else if (message.type === "rows") {
    const { rows, removed, status } = message;
    kustomizations.receive(rows, removed, status.synced);
    sources.receive(message.sources, message.removedSources, status.synced);
    const hasNews = [rows, removed, message.sources, message.removedSources].some((each) => each.length);
    if (!hasNews && lastStatus === JSON.stringify(status)) return;
    lastStatus = JSON.stringify(status);
  } else {
    detail.receive(message);
  }
  refresh();
}

function showVerdict(word, tone, problem) {
  render(byId("connection"), word);
  byId("connection").className = `state ${tone}`;
  showText("problem", problem);
  document.body.classList.toggle("stale", word !== "Live");
}

function showText(id, text) {
  render(byId(id), text);
  byId(id).hidden = !text;
}

function draw() {
  const { status } = connection;
  const focused = document.activeElement;
  const table = view.list === "sources" ? sources : kustomizations;
  const isOutside = (namespace) => status.selector || (status.namespace && status.namespace !== namespace);
  if (sources.settle()) namespacesOf = null;
  if (kustomizations.settle()) {
    namespacesOf = null;
    graph.rebuild(kustomizations.sorted, isOutside);
  }
  const wanted = view.state.split(",").filter(Boolean);
  const groups = table.search(view.q, view.ns);
  const shown = [].concat(...STATES.filter((state) => !wanted.length || wanted.includes(state)).map((state) => groups.get(state)));
  const filtered = Boolean(view.q.trim() || view.state || view.ns);

  drawHeader(status, groups, wanted);
  drawFilters(table);
  document.body.classList.toggle("opened", Boolean(view.selected));
  list.show(shown, view.selected);
  if (mustReveal && (list.reveal() || (status.synced && table === kustomizations))) mustReveal = false;
  render(byId("count"), (filtered ? `${shown.length.toLocaleString()} of ` : "") + counted(table.rows.size, table.noun));

  const onlyRelated = view.related ? view.related === "1" : kustomizations.rows.size > LARGE_GRAPH;
  const hasGraph = table === kustomizations && graph.hasEdges(view.selected);
  byId("graph").hidden = !hasGraph;
  byId("focus").checked = onlyRelated;
  byId("focus-label").hidden = !view.selected;
  graph.show(view.selected, onlyRelated, filtered && table === kustomizations ? new Set(shown) : null);
  showText("hint", view.selected ? "" : hint(table, shown, hasGraph));
  Object.assign(actions, { allowed: status.actions, commandFlags: status.commandFlags });
  detail.draw(status);
  // What had the focus may be gone now, as a link that was followed is, or hidden, as the list is on a phone.
  if (!focused.checkVisibility({ visibilityProperty: true })) byId(view.selected ? "detail" : "list").focus({ preventScroll: true });
}

function drawHeader(status, groups, wanted) {
  const button = (state) => {
    const pressed = wanted.includes(state);
    const click = () => go({ state: STATES.filter((each) => (each === state) !== wanted.includes(each)).join(",") });
    const count = element("b", {}, groups.get(state).length.toLocaleString());
    return element("button", { "data-key": state, class: toneOf(state), "aria-pressed": String(pressed), click }, state, count);
  };
  render(byId("states"), STATES.filter((state) => groups.get(state).length || wanted.includes(state)).map(button));
  showText("cluster", status.cluster);
  render(byId("server"), [status.server, status.namespace, status.selector].filter(Boolean).join(" · "));
  const unwatched = status.unwatched?.length && `Badges leave out ${status.unwatched.join(", ")}, which cannot be watched.`;
  showText("notice", [status.notice, unwatched].filter(Boolean).join(" "));
  document.title = [view.selected, status.cluster, "kustos"].filter(Boolean).join(" · ");
}

function drawFilters(table) {
  for (const button of byId("views").querySelectorAll("button")) button.ariaPressed = button.value === view.list;
  byId("list").ariaLabel = `${table.noun}s`;
  if (namespacesOf === table) return;
  namespacesOf = table;
  const names = [...new Set(["", view.ns, ...table.sorted.map((row) => row.namespace)])].sort();
  render(byId("namespace"), names.map((value) => element("option", { "data-key": value, value }, value || "All namespaces")));
  byId("namespace").value = view.ns;
}

function hint(table, shown, hasGraph) {
  const hasUnreadSource = (row) => connection.status.unwatched?.includes(row.source.split("/")[0]);
  if (!table.rows.size && kustomizations.sorted.some(hasUnreadSource)) return "The sources cannot be read.";
  if (!table.rows.size) return connection.status.synced ? `There are no ${table.noun}s here yet.` : "Loading…";
  if (!shown.length) return `No ${table.noun} matches the search and the filters.`;
  if (hasGraph) return "Arrows lead to what waits. Click a node for details, drag to pan, scroll to zoom.";
  if (table === sources) return "Select a source to see its revision and the Kustomizations that use it.";
  return "Select a Kustomization to see its details. None depends on another, so there is no graph.";
}

followAddress((before) => {
  if (byId("search").value !== view.q) byId("search").value = view.q;
  if (before.ns !== view.ns) namespacesOf = null;
  const refiltered = ["q", "state", "ns", "list"].some((name) => before[name] !== view[name]);
  if (refiltered) byId("list").scrollTop = 0;
  mustReveal = Boolean(view.selected) && (refiltered || before.selected !== view.selected);
  if (before.selected !== view.selected) {
    const isKustomization = KUSTOMIZATION_ID.test(view.selected);
    connection.follow(isKustomization ? view.selected : "");
    detail.open(view.selected, isKustomization || isSource(view.selected));
    byId("confirm").close();
  }
  refresh();
});

byId("search").addEventListener("input", (event) => go({ q: event.target.value }, "typing"));
byId("namespace").addEventListener("change", (event) => go({ ns: event.target.value }));
for (const button of byId("views").querySelectorAll("button")) {
  button.addEventListener("click", () => button.value !== view.list && go({ list: button.value, selected: "", state: "" }));
}
byId("fit").addEventListener("click", () => graph.fit());
byId("zoom-in").addEventListener("click", () => graph.zoom(1.5));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.5));
byId("focus").addEventListener("change", (event) => go({ related: event.target.checked ? "1" : "0" }));
addEventListener("keydown", (event) => {
  if (byId("confirm").open) return;
  const searching = event.target === byId("search");
  if (event.key === "Escape") go(searching && view.q ? { q: "" } : view.selected ? { selected: "" } : { q: "" });
  if (event.key === "/" && !searching) {
    event.preventDefault();
    byId("search").focus();
  }
});

// The view, which lives in the address so that a link or a reload shows the same:
//   #namespace/name?q=words&state=Failed,Waiting&ns=namespace&list=sources&related=1

import { STATES } from "./store.js";

const PARAMETERS = ["q", "state", "ns", "list", "related"];

export const isSource = (id) => id.split("/").length === 3;

export const view = read();
let onChange;
let lastGesture;

export function followAddress(listener) {
  onChange = listener;
  addEventListener("hashchange", () => {
    lastGesture = undefined;
    change(read());
  });
  listener({});
}

/** Changes the view. A run of changes by one `gesture`, such as typing, is a single step for the Back button. */
export function go(changes, gesture) {
  const hash = format({ ...view, ...changes });
  if (hash === format(view)) return;
  const continues = gesture && gesture === lastGesture;
  lastGesture = gesture;
  change(changes);
  history[continues ? "replaceState" : "pushState"](null, "", hash === "#" ? location.pathname : hash);
}

/** The address of a Kustomization or a source, with the present filters. */
export function linkTo(selected) {
  const list = isSource(selected) ? "sources" : "";
  return format({ ...(list === view.list && view), selected, list });
}

/** Moves the token for actions out of the address, so that a shared link does not carry it. */
export function takeToken() {
  const token = new URLSearchParams(location.search).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.hash);
  }
  return sessionStorage.getItem("token");
}

function change(changes) {
  const before = { ...view };
  Object.assign(view, changes);
  onChange(before);
}

function read() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const parameters = new URLSearchParams(query);
  // Unlike decodeURIComponent, this takes a stray percent sign.
  const selected = new URLSearchParams(`id=${path}`).get("id");
  const given = Object.fromEntries(PARAMETERS.map((name) => [name, parameters.get(name) ?? ""]));
  // A filter that has no button could not be turned off.
  const state = STATES.filter((each) => given.state.toLowerCase().split(",").includes(each.toLowerCase())).join(",");
  const ofSources = selected ? isSource(selected) : given.list === "sources";
  return { ...given, selected, state, list: ofSources ? "sources" : "" };
}

function format(wanted) {
  const query = String(new URLSearchParams(PARAMETERS.filter((name) => wanted[name]).map((name) => [name, wanted[name]])));
  return `#${encodeURI(wanted.selected)}${query && "?"}${query}`;
}

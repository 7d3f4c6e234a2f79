// The buttons that act on a Kustomization, or where the page is read-only, the commands that do the same.

import { view } from "./address.js";
import { element, render } from "./dom.js";
import { faint, text, timeLabel } from "./labels.js";

const LABELS = { rollback: "Roll back" };

const labelOf = (verb) => LABELS[verb] ?? verb[0].toUpperCase() + verb.slice(1);

export class Actions {
  allowed = false;
  commandFlags = "";
  // By Kustomization: the latest action, and how it went.
  #reports = new Map();
  #copied = "";

  constructor(dialog, token, onChange) {
    Object.assign(this, { dialog, token, onChange });
  }

  get enabled() {
    return Boolean(this.allowed && this.token);
  }

  bar(detail) {
    const offers = Object.entries(detail.actions);
    if (!this.enabled) {
      const how = this.allowed ? "Open the address that kustos ui printed" : "Run kustos ui --allow-actions";
      const commands = offers.map(([, command]) => this.command(this.withFlags(command)));
      return element("div", { id: "actions", title: `${how} to get buttons.` }, faint("Read-only. Copy:"), commands);
    }
    const report = this.#reports.get(detail.uid);
    return element(
      "div",
      { id: "actions" },
      offers.map(([verb]) => this.button(detail, verb)),
      element("p", { id: "outcome", class: report?.tone ?? "idle", role: "status" }, report?.message),
      timeLabel(report?.time),
    );
  }

  button(detail, verb, label = labelOf(verb), fields = {}) {
    const click = () => this.#run(verb, { ...orderFor(detail), ...fields });
    return element("button", { "data-key": verb, click }, label);
  }

  /** The command, for the cluster that the page shows. */
  withFlags = (command) => `${command} ${this.commandFlags}`.trim();

  command(command) {
    const click = async () => {
      await navigator.clipboard.writeText(command);
      this.#copied = command;
      this.onChange();
    };
    const attributes = { "data-key": command, class: "command", "aria-label": `Copy: ${command}`, click };
    return element("button", attributes, element("code", {}, command), this.#copied === command && faint(" Copied"));
  }

  async #run(verb, order) {
    const report = { tone: "busy", message: `${labelOf(verb)}…` };
    this.#reports.set(order.uid, report);
    this.onChange();
    const { result, preview, error } = await post(`actions/${verb}`, order, { Authorization: `Bearer ${this.token}` });
    // It is never green, since it stays while the state moves on.
    const message = error ? `${labelOf(verb)}: ${error}` : result;
    Object.assign(report, { tone: error ? "bad" : "idle", message, time: message && new Date().toISOString() });
    this.onChange();
    // Someone who has moved on is interrupted only to hear that what they confirmed was not done.
    if (preview && (order.confirmed || view.selected === `${order.namespace}/${order.name}`)) this.#confirm(verb, order, preview);
  }

  /** The server acts only on the preview that was confirmed. If things have changed, it sends a new one. */
  #confirm(verb, order, { summary, lines, fingerprint }) {
    const { dialog } = this;
    const proceed = () => {
      dialog.close();
      this.#run(verb, { ...order, confirmed: fingerprint });
    };
    render(
      dialog,
      element("h2", { id: "confirm-title" }, `${labelOf(verb)} ${order.namespace}/${order.name}?`),
      order.confirmed && element("div", { class: "card wait" }, "Nothing was done, because this has changed since you read it."),
      text(summary),
      lines.length > 0 && diffBlock(lines),
      element(
        "footer",
        {},
        element("button", { autofocus: "", click: () => dialog.close() }, "Cancel"),
        element("button", { class: "danger", click: proceed }, labelOf(verb)),
      ),
    );
    dialog.showModal();
  }
}

export function orderFor({ id, uid }) {
  const [namespace, name] = id.split("/");
  return { namespace, name, uid };
}

export async function post(path, order, headers = {}) {
  try {
    return await (await fetch(path, { method: "POST", headers, body: JSON.stringify(order) })).json();
  } catch {
    return { error: "no answer came from kustos" };
  }
}

const DIFF_TONES = { "+": "good", "-": "bad" };

export const diffBlock = (lines) =>
  element("pre", {}, lines.map((line) => element("span", { class: DIFF_TONES[line[0]] ?? false }, `${line}\n`)));

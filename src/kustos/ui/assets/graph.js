// The dependency graph: its nodes, and panning, zooming and picking.

import { oncePerFrame } from "./dom.js";
import { NODE, layOut, relatedTo } from "./layout.js";
import { paint } from "./painter.js";

const MARGIN = 18;
const TOOLS_HEIGHT = 22;
const READABLE_SCALE = 0.6;
const LARGEST_SCALE = 2;
const DRAG_THRESHOLD = 4;

export class Graph {
  #nodes = new Map();
  #shown = [];
  #extent = { width: 1, height: 1 };
  #view = { x: 0, y: 0, scale: 1 };
  #selected = "";
  #related = null;
  #onlyRelated = false;
  #matches = null;
  // Until the user moves the view, it follows the graph and the window.
  #moved = false;
  #stale = false;
  #draw = oncePerFrame(() => this.#drawNow());

  constructor(canvas, onSelect) {
    this.canvas = canvas;
    new ResizeObserver(() => this.#rearrange()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", this.#draw);
    this.#listen(onSelect);
  }

  /** For when Kustomizations have come or gone, or their dependencies have changed. */
  rebuild(rows, partial) {
    this.#nodes = new Map(rows.map((row) => [row.id, Object.assign(row, { needs: [], dependants: [] })]));
    for (const row of rows) {
      for (const id of row.needIds) {
        if (!this.#nodes.has(id)) this.#nodes.set(id, absentNode(id, partial));
        row.needs.push(this.#nodes.get(id));
        this.#nodes.get(id).dependants.push(row);
      }
    }
    this.#rearrange();
  }

  select(id, onlyRelated) {
    if (onlyRelated || this.#onlyRelated || !id) this.#moved = false;
    [this.#selected, this.#onlyRelated] = [id, onlyRelated];
    this.#rearrange();
  }

  /** Dims all nodes but these; null dims none. */
  highlight(matches) {
    this.#matches = matches;
    this.#draw();
  }

  fit() {
    this.#moved = true;
    this.#frame(0);
    this.#draw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const view = this.#view;
    const scale = Math.min(Math.max(view.scale * factor, this.#fittingScale() / 2), LARGEST_SCALE);
    const ratio = scale / view.scale;
    this.#moveTo({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
  }

  #moveTo(view) {
    [this.#view, this.#moved] = [view, true];
    this.#draw();
  }

  #rearrange() {
    this.#stale = true;
    this.#draw();
  }

  #drawNow() {
    const selected = this.#nodes.get(this.#selected);
    if (this.#stale) this.#arrange(selected);
    const isLit = (node) => (this.#matches ?? this.#related)?.has(node) ?? true;
    paint(this.canvas, this.#view, this.#shown, { selected, isLit });
  }

  #arrange(selected) {
    this.#stale = false;
    this.#related = selected ? relatedTo(selected) : null;
    const all = [...this.#nodes.values()];
    for (const node of all) node.shown = !(selected && this.#onlyRelated) || this.#related.has(node);
    this.#shown = all.filter((node) => node.shown);
    // Not the canvas's own shape, so that opening the details moves no node.
    this.#extent = layOut(this.#shown, 1.6);
    if (!this.#moved) this.#frame(selected ? READABLE_SCALE : 0, selected);
  }

  #fittingScale() {
    const { clientWidth, clientHeight } = this.canvas;
    const [width, height] = [clientWidth - 2 * MARGIN, clientHeight - 2 * MARGIN - TOOLS_HEIGHT];
    return Math.max(Math.min(width / Math.max(this.#extent.width, 1), height / Math.max(this.#extent.height, 1), 1.1), 1e-4);
  }

  /** Shows everything, or where that would be smaller than `leastScale`, what is around the node. */
  #frame(leastScale, node) {
    const fits = this.#fittingScale() >= leastScale;
    const scale = fits ? this.#fittingScale() : 0.9;
    const x = fits ? this.#extent.width / 2 : node.x + NODE.width / 2;
    const y = fits ? this.#extent.height / 2 : node.y + NODE.height / 2;
    const { clientWidth, clientHeight } = this.canvas;
    this.#view = { x: clientWidth / 2 - x * scale, y: (clientHeight - TOOLS_HEIGHT) / 2 - y * scale, scale };
  }

  #nodeAt({ offsetX, offsetY }) {
    const [x, y] = [(offsetX - this.#view.x) / this.#view.scale, (offsetY - this.#view.y) / this.#view.scale];
    return this.#shown.find((node) => x >= node.x && x <= node.x + NODE.width && y >= node.y && y <= node.y + NODE.height);
  }

  #listen(onSelect) {
    const { canvas } = this;
    let press = null;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = { x: event.clientX, y: event.clientY, view: this.#view, dragged: false };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!press) {
        const node = this.#nodeAt(event);
        canvas.style.cursor = node && !node.absent ? "pointer" : "";
        canvas.title = node ? `${node.id}\n${node.message}` : "";
        return;
      }
      const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
      press.dragged ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
      if (press.dragged) this.#moveTo({ ...press.view, x: press.view.x + dx, y: press.view.y + dy });
    });
    canvas.addEventListener("pointerup", (event) => {
      const node = press && !press.dragged && this.#nodeAt(event);
      if (node && !node.absent) onSelect(node.id);
    });
    canvas.addEventListener("lostpointercapture", () => (press = null));
    const onWheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }
}

/** A dependency that has no row: `Kind name`, or a Kustomization that is missing or outside what is watched. */
function absentNode(id, partial) {
  const external = id.includes(" ");
  const [namespace, name] = id.split(external ? " " : "/");
  const state = external || partial(namespace) ? "External" : "NotFound";
  return { id, namespace, name, state, message: "", absent: true, needs: [], dependants: [] };
}

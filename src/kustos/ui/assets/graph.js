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
  #causes = [];
  #onlyRelated = false;
  #matches = null;
  // Until the user moves the view, it follows the graph and the window.
  #moved = false;
  #stale = false;
  #newlySelected = false;
  #draw = oncePerFrame(() => this.#drawNow());

  constructor(canvas, onSelect) {
    this.canvas = canvas;
    new ResizeObserver(this.#draw).observe(canvas);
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
    for (const row of rows) if (!row.needs.length && !row.dependants.length) this.#nodes.delete(row.id);
    this.#stale = true;
  }

  /** Whether there is anything to draw around this node, or with no id, anywhere. */
  hasEdges(id) {
    return id ? this.#nodes.has(id) : this.#nodes.size > 0;
  }

  /** Dims all nodes but the `matches`; null dims none. */
  show(id, onlyRelated, matches) {
    if (id !== this.#selected || onlyRelated !== this.#onlyRelated) {
      if (onlyRelated || this.#onlyRelated || !id) this.#moved = false;
      this.#stale = this.#newlySelected = true;
    }
    [this.#selected, this.#onlyRelated, this.#matches] = [id, onlyRelated, matches];
    this.#drawNow();
  }

  fit() {
    this.#moved = true;
    this.#frame(this.#extent);
    this.#draw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const view = this.#view;
    const scale = Math.min(Math.max(view.scale * factor, this.#fittingScale(this.#extent) / 2), LARGEST_SCALE);
    const ratio = scale / view.scale;
    this.#moveTo({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
  }

  #moveTo(view) {
    [this.#view, this.#moved] = [view, true];
    this.#draw();
  }

  #drawNow() {
    if (!this.canvas.clientWidth) return;
    const selected = this.#nodes.get(this.#selected);
    if (this.#stale) this.#arrange(selected);
    this.#causes = selected ? causesOf(selected) : [];
    const wanted = selected ? [selected, ...this.#causes] : [];
    if (this.#newlySelected && !wanted.every((node) => this.#isInView(node))) this.#moved = false;
    this.#newlySelected = false;
    if (!this.#moved) this.#frame(selected && this.#fittingScale(this.#extent) < READABLE_SCALE ? boundsOf(wanted) : this.#extent);
    const isLit = (node) => (this.#matches ?? this.#related)?.has(node) ?? true;
    paint(this.canvas, this.#view, this.#shown, { selected, causes: this.#causes, isLit });
  }

  #arrange(selected) {
    this.#stale = false;
    this.#related = selected ? relatedTo(selected) : null;
    const all = [...this.#nodes.values()];
    for (const node of all) node.shown = !(selected && this.#onlyRelated) || this.#related.has(node);
    this.#shown = all.filter((node) => node.shown);
    // Not the canvas's own shape, so that opening the details moves no node.
    this.#extent = layOut(this.#shown, 1.6);
  }

  #fittingScale({ width, height }) {
    const { clientWidth, clientHeight } = this.canvas;
    const [across, down] = [clientWidth - 2 * MARGIN, clientHeight - 2 * MARGIN - TOOLS_HEIGHT];
    return Math.max(Math.min(across / Math.max(width, 1), down / Math.max(height, 1), 1), 1e-4);
  }

  #frame({ x = 0, y = 0, width, height }) {
    const scale = this.#fittingScale({ width, height });
    const [across, down] = [this.canvas.clientWidth, this.canvas.clientHeight - TOOLS_HEIGHT];
    this.#view = { x: across / 2 - (x + width / 2) * scale, y: down / 2 - (y + height / 2) * scale, scale };
  }

  #isInView(node) {
    const { x, y, scale } = this.#view;
    const [left, top] = [x + node.x * scale, y + node.y * scale];
    const [right, bottom] = [left + NODE.width * scale, top + NODE.height * scale];
    return left >= 0 && top >= 0 && right <= this.canvas.clientWidth && bottom <= this.canvas.clientHeight;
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

/** Where the waiting ends: the dependencies that are not ready, and do not themselves wait for such a one. */
function causesOf(start) {
  const blockers = (node) => (node.state === "Waiting" ? node.needs.filter((need) => need.state !== "Ready") : []);
  const reached = new Set([start]);
  for (const node of reached) for (const need of blockers(node)) reached.add(need);
  return [...reached].filter((node) => node !== start && (!blockers(node).length || node.badges.includes("cycle")));
}

/** With room for a name above the nodes and beside them. */
function boundsOf(nodes) {
  const span = (axis) => nodes.reduce(([least, most], node) => [Math.min(least, node[axis]), Math.max(most, node[axis])], [Infinity, 0]);
  const [[left, right], [top, bottom]] = [span("x"), span("y")];
  const spare = (right - left) * 0.06;
  return { x: left - spare, y: top, width: right - left + NODE.width + 2 * spare, height: bottom - top + NODE.height };
}

/** A dependency that has no row: `Kind name`, or a Kustomization that is missing or outside what is watched. */
function absentNode(id, partial) {
  const external = id.includes(" ");
  const [namespace, name] = id.split(external ? " " : "/");
  const state = external || partial(namespace) ? "External" : "NotFound";
  return { id, namespace, name, state, message: "", absent: true, needs: [], dependants: [] };
}

// Draws the part of the graph that is in view, with less detail the further out it is.

import { toneOf, toneOfRow } from "./labels.js";
import { NODE, route } from "./layout.js";

const MOST_EDGES = 600;
const LABELLED_FROM = 0.42;
const U_TURN = 26;
const DIMMED = 0.45;
const FONT = "Inter, system-ui, sans-serif";

export function paint(canvas, view, nodes, { selected, causes, isLit }) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const pen = canvas.getContext("2d");
  pen.resetTransform();
  pen.clearRect(0, 0, across, down);
  pen.setTransform(view.scale * ratio, 0, 0, view.scale * ratio, view.x * ratio, view.y * ratio);

  const style = getComputedStyle(canvas);
  const names = ["panel", "edge", "text", "faint", "accent", "good", "busy", "wait", "bad", "idle"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const [left, top] = [-view.x / view.scale - NODE.width, -view.y / view.scale - NODE.height];
  const [right, bottom] = [(width - view.x) / view.scale, (height - view.y) / view.scale];
  const inView = new Set(nodes.filter(({ x, y }) => x > left && x < right && y > top && y < bottom));

  paintEdges(pen, edgesTouching(inView), colours, isLit, view.scale);
  if (view.scale < LABELLED_FROM) paintBlocks(pen, inView, colours, isLit, view.scale);
  else for (const node of inView) paintNode(pen, node, colours, isLit(node));
  if (view.scale < LABELLED_FROM) for (const node of [selected, ...causes]) if (inView.has(node)) paintCallout(pen, node, colours, view.scale);
  if (inView.has(selected)) {
    const margin = 3 / Math.min(view.scale, 1);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: colours.accent, lineWidth: margin * 0.7 });
    pen.beginPath();
    pen.roundRect(selected.x - margin, selected.y - margin, NODE.width + 2 * margin, NODE.height + 2 * margin, 10);
    pen.stroke();
  }
}

/** None where there are too many to tell apart. */
function edgesTouching(inView) {
  const edges = [];
  for (const node of inView) {
    for (const need of node.needs) if (need.shown) edges.push([need, node]);
    if (edges.length > MOST_EDGES) return [];
  }
  const leaving = [];
  for (const node of inView) {
    for (const next of node.dependants) if (next.shown && !inView.has(next)) leaving.push([node, next]);
    if (leaving.length > MOST_EDGES) return edges;
  }
  return edges.concat(leaving);
}

function paintEdges(pen, edges, colours, isLit, scale) {
  pen.lineWidth = Math.max(1.25, 0.8 / scale);
  for (const [from, to] of edges) {
    const blocks = to.state === "Waiting" && !["Ready", "External"].includes(from.state);
    pen.strokeStyle = pen.fillStyle = blocks ? colours[toneOf(from.state)] : colours.edge;
    pen.globalAlpha = isLit(from) && isLit(to) ? 1 : DIMMED;
    from.routes ??= new Map();
    if (!from.routes.has(to)) from.routes.set(to, route(from, to));
    pen.beginPath();
    trace(pen, from.routes.get(to));
    pen.stroke();
    const [x, y] = from.routes.get(to).at(-1);
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x - 7, y - 3.5);
    pen.lineTo(x - 7, y + 3.5);
    pen.fill();
  }
}

/** Adds a route to a path. No curve leaves its gutter. */
export function trace(path, points) {
  path.moveTo(...points[0]);
  for (let i = 1; i < points.length; i++) {
    const [[x1, y1], [x2, y2]] = [points[i - 1], points[i]];
    const turn = x1 + (i === 1 ? U_TURN : -U_TURN);
    const middle = x1 === x2 ? turn : (x1 + x2) / 2;
    if (i % 2) path.bezierCurveTo(middle, y1, middle, y2, x2, y2);
    else path.lineTo(x2, y2);
  }
}

/** Names a node that is too small to hold its name. */
function paintCallout(pen, node, colours, scale) {
  pen.save();
  pen.translate(node.x + NODE.width / 2, node.y);
  pen.scale(1 / scale, 1 / scale);
  Object.assign(pen, { globalAlpha: 1, font: `600 12px ${FONT}`, textAlign: "center", lineWidth: 4, lineJoin: "round" });
  Object.assign(pen, { strokeStyle: colours.panel, fillStyle: colours[toneOfRow(node)] });
  const name = fitted(pen, node.name, NODE.width);
  pen.strokeText(name, 0, -7);
  pen.fillText(name, 0, -7);
  pen.restore();
}

/** What is in trouble is drawn last and never under three pixels, so that it shows among thousands. */
function paintBlocks(pen, nodes, colours, isLit, scale) {
  const tones = { good: [], idle: [], busy: [], wait: [], bad: [] };
  for (const node of nodes) tones[toneOfRow(node)].push(node);
  for (const [tone, members] of Object.entries(tones)) {
    const least = (tone === "good" ? 0.5 : 3) / scale;
    pen.fillStyle = colours[tone];
    for (const node of members) {
      pen.globalAlpha = !isLit(node) ? DIMMED / 2 : tone === "good" ? 0.55 : 1;
      pen.fillRect(node.x, node.y, Math.max(NODE.width, least), Math.max(NODE.height, least));
    }
  }
}

function paintNode(pen, node, colours, lit) {
  const [tone, alpha] = [colours[toneOfRow(node)], lit ? 1 : DIMMED + 0.1];
  pen.beginPath();
  pen.roundRect(node.x, node.y, NODE.width, NODE.height, 7);
  Object.assign(pen, { globalAlpha: 1, fillStyle: colours.panel });
  pen.fill();
  Object.assign(pen, { globalAlpha: alpha * 0.1, fillStyle: tone });
  pen.fill();
  Object.assign(pen, { globalAlpha: alpha * 0.75, strokeStyle: tone, lineWidth: 1 });
  pen.setLineDash(node.absent ? [4, 3] : []);
  pen.stroke();
  pen.setLineDash([]);

  const [x, room] = [node.x + 11, NODE.width - 20];
  Object.assign(pen, { globalAlpha: alpha, fillStyle: colours.text, font: `600 13px ${FONT}` });
  pen.fillText(fitted(pen, node.name, room), x, node.y + 18);
  Object.assign(pen, { fillStyle: tone, font: `500 11px ${FONT}` });
  const state = node.state === "External" ? "" : `${node.state}${node.badges?.length ? " !" : ""}  `;
  pen.fillText(state, x, node.y + 33);
  const used = pen.measureText(state).width;
  Object.assign(pen, { fillStyle: colours.faint, font: `11px ${FONT}` });
  pen.fillText(fitted(pen, node.namespace, room - used), x + used, node.y + 33);
}

/** Cuts out the middle, since it is the ending that tells similar names apart. */
function fitted(pen, text, room) {
  const { width } = pen.measureText(text);
  if (width <= room) return text;
  const half = Math.max(1, Math.floor(((text.length * room) / width - 2) / 2));
  return `${text.slice(0, half)}…${text.slice(-half)}`;
}

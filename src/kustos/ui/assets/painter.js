// Draws the part of the graph that is in view, with less detail the further out it is.

import { toneOf } from "./dom.js";
import { NODE } from "./layout.js";

const MOST_EDGES = 600;
const LABELLED_FROM = 0.42;
const DIMMED = 0.45;
const FONT = "Inter, system-ui, sans-serif";

export function paint(canvas, view, nodes, { selected, isLit }) {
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
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x - 6, to.y + NODE.height / 2];
    const bend = Math.min(Math.max(Math.abs(x2 - x1) / 2, 24), 160);
    // An edge that closes a cycle runs backwards, so it swings clear of the nodes.
    const swing = x2 < x1 ? NODE.height : 0;
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.bezierCurveTo(x1 + bend, y1 + swing, x2 - bend, y2 + swing, x2, y2);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(x2 + 6, y2);
    pen.lineTo(x2 - 1, y2 - 3.5);
    pen.lineTo(x2 - 1, y2 + 3.5);
    pen.fill();
  }
}

/** What is in trouble is drawn last and never under three pixels, so that it shows among thousands. */
function paintBlocks(pen, nodes, colours, isLit, scale) {
  const tones = { good: [], idle: [], busy: [], wait: [], bad: [] };
  for (const node of nodes) tones[toneOf(node.state)].push(node);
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
  const [tone, alpha] = [colours[toneOf(node.state)], lit ? 1 : DIMMED + 0.1];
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
  const state = node.state === "External" ? "" : `${node.state}  `;
  pen.fillText(state, x, node.y + 33);
  const used = pen.measureText(state).width;
  Object.assign(pen, { fillStyle: colours.faint, font: `11px ${FONT}` });
  pen.fillText(fitted(pen, node.namespace, room - used), x + used, node.y + 33);
}

function fitted(pen, text, room) {
  const { width } = pen.measureText(text);
  return width <= room ? text : `${text.slice(0, Math.max(0, Math.floor((text.length * room) / width) - 2))}…`;
}

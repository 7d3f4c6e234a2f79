// Places nodes in columns, each right of what it needs, and routes edges between them.
// Placing takes close to linear time, and nothing recurses.

export const NODE = { width: 176, height: 42 };
const CELL = { width: 224, height: 58 };
const GAP = CELL.height - NODE.height;
const TALLEST_UNWRAPPED = 24;

/** Nodes have `needs` and `dependants`, arrays of nodes. Sets their `x` and `y`, and returns the extent. */
export function layOut(nodes, aspect) {
  const among = new Set(nodes);
  const blocks = componentsOf(nodes, among).map((component) => arrange(component, among, aspect));
  blocks.sort((a, b) => b.height - a.height || b.width - a.width);
  const area = blocks.reduce((sum, block) => sum + block.width * block.height, 0);
  const widest = blocks.reduce((most, block) => Math.max(most, block.width), 0);
  const room = Math.max(widest, Math.ceil(Math.sqrt((area * aspect * CELL.height) / CELL.width)));

  let [x, y, shelf, width] = [0, 0, 0, 0];
  for (const block of blocks) {
    if (x + block.width > room) [x, y, shelf] = [0, y + shelf + (shelf > 1 ? 0.4 : 0), 0];
    const columns = block.columns.map(({ top, count }, index) => ({ x: (x + index) * CELL.width, top: (y + top) * CELL.height, count }));
    for (const node of block.nodes) {
      Object.assign(node, { columns, column: node.x, routes: null });
      node.x = (x + node.x) * CELL.width;
      node.y = (y + node.y) * CELL.height;
    }
    x += block.width;
    shelf = Math.max(shelf, block.height);
    width = Math.max(width, x);
  }
  return { width: (width - 1) * CELL.width + NODE.width, height: (y + shelf - 1) * CELL.height + NODE.height };
}

/**
 * The points of an edge, from the right side of one node to the left side of the other. Its steps alternate: a curve in
 * the gutter between two columns, then a straight line across a column, where no node is.
 */
export function route(from, to) {
  const [start, end] = [from.y + NODE.height / 2, to.y + NODE.height / 2];
  const points = [[from.x + NODE.width, start]];
  // An edge that closes a cycle runs backwards, across the columns of its own two nodes as well.
  const forwards = to.column > from.column;
  const crossed = forwards ? from.columns.slice(from.column + 1, to.column) : from.columns.slice(to.column, from.column + 1).reverse();
  // Edges from different nodes take different lanes through a gap, so that they do not seem to join.
  const lane = ((Math.round((2 * from.y) / CELL.height) + from.column) % 5) * 2.5 - 5;
  crossed.forEach((column, index) => {
    const y = clearOf(column, start + ((end - start) * (index + 1)) / (crossed.length + 1)) + lane;
    const across = [[column.x, y], [column.x + NODE.width, y]];
    points.push(...(forwards ? across : across.reverse()));
  });
  return [...points, [to.x, end]];
}

/** The nearest height at which a line passes between the column's nodes, or above or below them. */
function clearOf({ top, count }, y) {
  const gaps = (y - top + GAP / 2) / CELL.height;
  return gaps < 0 || gaps > count ? y : top - GAP / 2 + Math.round(gaps) * CELL.height;
}

/** The node, all that it waits for, and all that waits for it. */
export function relatedTo(start) {
  const reach = (direction) => {
    const found = new Set([start]);
    for (const node of found) for (const next of node[direction]) found.add(next);
    return found;
  };
  return new Set([...reach("needs"), ...reach("dependants")]);
}

function componentsOf(nodes, among) {
  const unseen = new Set(among);
  const components = [];
  for (const start of nodes) {
    if (!unseen.delete(start)) continue;
    const component = [start];
    for (const node of component) {
      for (const next of node.needs) if (unseen.delete(next)) component.push(next);
      for (const next of node.dependants) if (unseen.delete(next)) component.push(next);
    }
    components.push(component);
  }
  return components;
}

/** In cells. A layer that would be too tall is wrapped into several columns. */
function arrange(nodes, among, aspect) {
  const layers = layersOf(nodes, among);
  const tallest = Math.max(TALLEST_UNWRAPPED, Math.ceil(Math.sqrt((nodes.length * CELL.width) / CELL.height / aspect)));
  const height = layers.reduce((most, layer) => Math.max(most, Math.min(layer.length, tallest)), 1);
  const placed = new Set();
  const columns = [];
  for (const layer of layers) {
    // Near the middle of what it needs, which keeps most edges from crossing.
    for (const node of layer) {
      const needs = node.needs.filter((need) => placed.has(need));
      node.rank = needs.reduce((sum, need) => sum + need.rank, 0) / (needs.length || 1);
    }
    layer.sort((a, b) => a.rank - b.rank || (a.id < b.id ? -1 : 1));
    const top = (height - Math.min(layer.length, tallest)) / 2;
    layer.forEach((node, index) => {
      node.x = columns.length + Math.floor(index / tallest);
      node.y = top + (index % tallest);
      node.rank = (index + 0.5) / layer.length;
      placed.add(node);
    });
    for (let left = layer.length; left > 0; left -= tallest) columns.push({ top, count: Math.min(left, tallest) });
  }
  return { nodes, columns, width: columns.length, height };
}

function layersOf(nodes, among) {
  const unmet = new Map(nodes.map((node) => [node, node.needs.filter((need) => among.has(need)).length]));
  const layers = [];
  let layer = nodes.filter((node) => unmet.get(node) === 0);
  let cursor = 0;
  while (unmet.size) {
    // Only a cycle leaves no node free to go next, and any of those left breaks it.
    while (!layer.length && !unmet.has(nodes[cursor])) cursor++;
    if (!layer.length) layer = [nodes[cursor]];
    layers.push(layer);
    layer.forEach((node) => unmet.delete(node));
    layer = layer.flatMap((node) =>
      node.dependants.filter((next) => unmet.has(next) && unmet.set(next, unmet.get(next) - 1).get(next) === 0),
    );
  }
  return layers;
}

// All text reaches the page through here, as text nodes. The page's policy forbids parsing a string as HTML.

const present = (children) => children.flat(Infinity).filter(Boolean);

/** Makes an element. An attribute that is false is left out, and `click` is a handler. */
export function element(name, { click, style, ...attributes } = {}, ...children) {
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) if (value !== false) made.setAttribute(key, value);
  if (click) made.onclick = click;
  if (style) made.style.cssText = style;
  made.append(...present(children));
  return made;
}

/**
 * Makes the box's content equal to the children, and touches only what differs. That keeps focus, selected text and
 * scroll positions. Elements are matched by `id` or `data-key`, and otherwise by their kind and order.
 */
export function render(box, ...children) {
  const old = Map.groupBy(box.childNodes, keyOf);
  const wanted = present(children).map((child) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const kept = old.get(keyOf(fresh))?.shift();
    return kept ? update(kept, fresh) : fresh;
  });
  for (const unused of old.values()) for (const node of unused) node.remove();
  const inUse = [document.activeElement, getSelection().anchorNode];
  let cursor = box.firstChild;
  for (const node of wanted) {
    // Moving a node drops its focus and selection, so the others move around it.
    if (node === cursor || (node.parentNode === box && inUse.some((each) => node.contains(each)))) cursor = node.nextSibling;
    else box.insertBefore(node, cursor);
  }
}

const keyOf = (node) => `${node.nodeName} ${node.id || (node.dataset?.key ?? node.classList?.[0] ?? "")}`;

function update(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return kept;
  }
  for (const name of new Set([...kept.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a <details> is open is the user's choice.
    if (name === "open" || value === kept.getAttribute(name)) continue;
    if (name === "style") kept.style.cssText = fresh.style.cssText;
    else if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  kept.onclick = fresh.onclick;
  render(kept, ...fresh.childNodes);
  return kept;
}

/** Returns a function that has `work` done before the next frame, once however often it is called. */
export function oncePerFrame(work) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      work();
    });
  };
}

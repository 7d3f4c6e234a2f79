// The list of Kustomizations or sources. Only the rows in view exist in the document.

import { element, render } from "./dom.js";
import { badgeLabels, elided, shortRevision, toneOf, toneOfRow } from "./labels.js";

const ROW_HEIGHT = 72;
const SPARE_ROWS = 4;

export class List {
  #rows = [];
  #selected = "";
  // The rows in view when they were last drawn, each with its place and its group in the order.
  #inView = [];

  /** `onSelect` gets an id, and "keys" if the keyboard chose it. `field` is a text field that also steers the list. */
  constructor(box, field, onSelect) {
    Object.assign(this, { box, field, onSelect });
    box.addEventListener("scroll", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(box);
    box.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) onSelect(row.dataset.id);
    });
    for (const target of [box, field]) target.addEventListener("keydown", (event) => this.#navigate(event));
  }

  /** Rows that come or go above do not move what the user has scrolled to. */
  show(rows, selected) {
    const { box } = this;
    const anchor = box.scrollTop > 0 && this.#inView.find(({ row, group }) => group === groupOf(row) && rows.includes(row));
    const scrollTop = anchor && box.scrollTop + (rows.indexOf(anchor.row) - anchor.index) * ROW_HEIGHT;
    [this.#rows, this.#selected] = [rows, selected];
    box.firstChild.style.height = `${rows.length * ROW_HEIGHT}px`;
    if (anchor && scrollTop !== box.scrollTop) box.scrollTop = scrollTop;
    this.#draw();
  }

  /** Scrolls the selected row into view. Returns false if it is not listed, or the list is hidden. */
  reveal() {
    const top = this.#selectedIndex() * ROW_HEIGHT;
    const { box } = this;
    if (top < 0 || !box.clientHeight) return false;
    box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
    this.#draw();
    return true;
  }

  #navigate(event) {
    const [at, last, page] = [this.#selectedIndex(), this.#rows.length - 1, Math.floor(this.box.clientHeight / ROW_HEIGHT)];
    const moves = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Enter: at };
    // In a field with text, these two move the caret.
    if (event.target !== this.field || !this.field.value) Object.assign(moves, { Home: 0, End: last });
    if (moves[event.key] === undefined || last < 0) return;
    event.preventDefault();
    this.#selected = this.#rows[Math.min(Math.max(moves[event.key], 0), last)].id;
    this.onSelect(this.#selected, "keys");
    this.reveal();
  }

  #selectedIndex() {
    return this.#selected ? this.#rows.findIndex((row) => row.id === this.#selected) : -1;
  }

  #draw() {
    const { scrollTop, clientHeight } = this.box;
    const [top, bottom] = [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)];
    this.#inView = this.#rows.slice(top, bottom).map((row, i) => ({ row, index: top + i, group: groupOf(row) }));
    const first = Math.max(0, top - SPARE_ROWS);
    const indexes = this.#rows.slice(first, bottom + SPARE_ROWS).map((_, i) => first + i);
    // A screen reader can name the active row only while it is in the document.
    const active = this.#selectedIndex();
    if (active >= 0 && !indexes.includes(active)) indexes[active < first ? "unshift" : "push"](active);
    render(this.box.firstChild, indexes.map((index) => this.#item(this.#rows[index], index)));
    for (const target of [this.box, this.field]) {
      if (active < 0) target.removeAttribute("aria-activedescendant");
      else target.setAttribute("aria-activedescendant", `row:${this.#selected}`);
    }
  }

  #item(row, index) {
    return element(
      "div",
      {
        id: `row:${row.id}`,
        class: `row ${toneOfRow(row)}`,
        style: `top: ${index * ROW_HEIGHT}px`,
        role: "option",
        "data-id": row.id,
        "aria-label": [row.id, row.state, ...row.badges, row.message].join(", "),
        "aria-selected": String(row.id === this.#selected),
        "aria-posinset": index + 1,
        "aria-setsize": this.#rows.length,
        title: `${row.id}\n${row.message}`,
      },
      element("b", {}, row.name),
      element(
        "div",
        {},
        elided("span", row.kind ? `${row.kind} · ${row.namespace}` : row.namespace, "faint"),
        badgeLabels(row.badges),
        element("span", { class: `word ${toneOf(row.state)}` }, row.state),
      ),
      element("p", {}, shortRevision(row.message)),
    );
  }
}

const groupOf = (row) => `${row.state} ${row.badges.length > 0}`;

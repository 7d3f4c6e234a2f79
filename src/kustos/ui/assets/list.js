// The list of Kustomizations. Only the rows in view exist in the document.

import { badgeLabels, element, oncePerFrame, toneOf } from "./dom.js";

const ROW_HEIGHT = 50;
const SPARE_ROWS = 6;

export class List {
  #rows = [];
  #selected = "";
  #draw = oncePerFrame(() => this.#drawNow());

  constructor(box, onSelect) {
    this.box = box;
    this.onSelect = onSelect;
    box.addEventListener("scroll", this.#draw);
    new ResizeObserver(this.#draw).observe(box);
    // Not "click": an update can replace the row between the press and the release.
    box.addEventListener("mousedown", (event) => {
      const row = event.target.closest(".row");
      if (row && event.button === 0) onSelect(row.dataset.id);
    });
    box.addEventListener("keydown", (event) => this.navigate(event));
  }

  show(rows, selected) {
    this.#rows = rows;
    this.#selected = selected;
    this.box.firstChild.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.#draw();
  }

  navigate(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || !this.#rows.length) return;
    event.preventDefault();
    const index = Math.min(Math.max(this.#selectedIndex() + step, 0), this.#rows.length - 1);
    this.onSelect(this.#rows[index].id);
  }

  reveal() {
    const top = this.#selectedIndex() * ROW_HEIGHT;
    const { box } = this;
    if (top >= 0) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
  }

  #selectedIndex() {
    return this.#rows.findIndex((row) => row.id === this.#selected);
  }

  #drawNow() {
    const { scrollTop, clientHeight } = this.box;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const last = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    this.box.firstChild.replaceChildren(...this.#rows.slice(first, last).map((row, i) => this.#item(row, first + i)));
  }

  #item(row, index) {
    const item = element(
      "div",
      {
        class: `row ${toneOf(row.state)}`,
        role: "option",
        "data-id": row.id,
        "aria-selected": row.id === this.#selected,
        "aria-posinset": index + 1,
        "aria-setsize": this.#rows.length,
        title: `${row.id}\n${row.message}`,
      },
      element(
        "div",
        {},
        element("b", {}, row.name),
        element("span", { class: "faint" }, row.namespace),
        badgeLabels(row.badges),
        element("span", { class: "word" }, row.state),
      ),
      element("p", {}, row.message),
    );
    item.style.top = `${index * ROW_HEIGHT}px`;
    return item;
  }
}

// A table that shows its rows a hundred at a time. A row leads where its first link does.

import { fill, h } from "../dom.js";
import { number } from "../format.js";

const STEP = 100;

/**
 * A `kind` of "number" aligns right, "wide" takes the spare room, "wraps" is never cut short, and "minor" is left out
 * on a narrow screen.
 * @template Row
 * @typedef {{title: string, kind?: string, cell: (row: Row) => Child}} Column
 */

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows */
export function table(columns, rows, first = STEP) {
  const body = h("tbody", { keydown: move, click: follow });
  const more = h("button", { type: "button", class: "more", click: showMore });
  let limit = first;

  function draw() {
    for (const row of rows.slice(body.rows.length, limit)) {
      body.append(h("tr", {}, ...columns.map(({ kind, cell }) => h("td", { class: kind }, cell(row)))));
    }
    element.dataset.state = `${limit}`;
    more.hidden = rows.length <= limit;
    fill(more, [`Show more (${number(rows.length - limit)} left)`]);
  }

  function showMore() {
    limit += STEP;
    draw();
    body.rows[limit - STEP]?.querySelector("a")?.focus();
  }

  function restore() {
    limit = Number(element.dataset.state);
    draw();
  }

  const titles = h("tr", {}, ...columns.map(({ kind, title }) => h("th", { class: kind, scope: "col" }, title)));
  const element = h("div", { class: "table", restore }, h("table", {}, h("thead", {}, titles), body), more);
  draw();
  /** Call `draw` after adding to `rows`. */
  return Object.assign(element, { draw });
}

/** @param {Event} event */
const rowOf = (event) => (event.target instanceof Element ? event.target.closest("tr") : null);

/** @param {KeyboardEvent} event */
function move(event) {
  const row = rowOf(event);
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a")?.focus();
}

/** @param {MouseEvent} event */
function follow(event) {
  const isControl = event.target instanceof Element && event.target.closest("a, button");
  if (!isControl && getSelection()?.isCollapsed) rowOf(event)?.querySelector("a")?.click();
}

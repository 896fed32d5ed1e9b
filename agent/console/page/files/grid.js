// A folder's entries, to move in and select from. Only the rows in sight are in the document.

import { debounced, fill, h } from "../dom.js";
import { empty, failure } from "../parts/states.js";
import { pages } from "./pages.js";
import { cells, titles } from "./rows.js";
import { MAX_SELECTED, sayTooMany } from "./selection.js";

const ROW_PIXELS = 32;
const SPARE_ROWS = 8;
/** Dragging the scroll bar passes hundreds of pages that nobody sees. */
const SETTLE_MILLISECONDS = 30;

/**
 * @typedef {object} Owner
 * @property {Selector} selection
 * @property {(page: number) => Promise<FolderPage>} fetch
 * @property {(entry: Entry) => void} open
 * @property {() => void} leave
 * @property {(column: string) => void} sort
 * @property {(entry: Entry) => string} link
 * @property {(top: number) => void} moved The user has scrolled or selected.
 */

/** @param {FolderPage} first @param {View} view @param {Owner} owner */
export function grid(first, view, owner) {
  const [length, { selection }] = [first.matching, owner];
  const entries = pages(first, owner.fetch, draw);
  /** @type {Map<number, {element: HTMLElement, entry: Entry | undefined}>} */
  const rows = new Map();
  const canvas = h("div", { class: "canvas", role: "rowgroup" });
  const cover = h("div", { class: "cover" });
  const roles = { role: "grid", "aria-label": "Files", "aria-rowcount": length + 1, "aria-multiselectable": "true" };
  const events = { scroll: onScroll, keydown: onKey };
  const header = titles(view, owner.sort, toggleAll);
  const scroller = h("div", { class: "grid", tabindex: 0, ...roles, ...events }, header, length > 0 && canvas);
  const fetchSoon = debounced(SETTLE_MILLISECONDS, fetchRowsInSight);
  /** A range runs from the anchor to the cursor. */
  let [cursor, anchor] = [first.found ?? -1, first.found ?? 0];
  /** Where `start` has scrolled to, which is not the user's doing. */
  let startTop = -1;

  const rowsInSight = () => Math.floor(scroller.clientHeight / ROW_PIXELS) - 1;

  function fetchRowsInSight() {
    const lacking = [...rows].flatMap(([index, { entry }]) => (entry ? [] : [index]));
    if (!lacking.length || cover.hasChildNodes()) return;
    entries.between(Math.min(...lacking), Math.max(...lacking)).catch((error) => fill(cover, [failure(error, retry)]));
  }

  function retry() {
    fill(cover, []);
    scroller.focus();
    fetchRowsInSight();
  }

  /** @param {number} index */
  function makeRow(index) {
    const click = (/** @type {MouseEvent} */ event) => onClick(event, index);
    const element = h("div", { class: "row", role: "row", id: `row-${index}`, "aria-rowindex": index + 2, click });
    fill(element, cells(undefined, owner.link));
    element.style.top = `${index * ROW_PIXELS}px`;
    canvas.insertBefore(element, rows.get(index + 1)?.element ?? null);
    return { element, entry: /** @type {Entry | undefined} */ (undefined) };
  }

  function draw() {
    const top = Math.floor(scroller.scrollTop / ROW_PIXELS);
    const [from, to] = [Math.max(0, top - SPARE_ROWS), Math.min(length, top + rowsInSight() + SPARE_ROWS)];
    for (const [index, row] of rows) if ((index < from || index >= to) && rows.delete(index)) row.element.remove();
    for (let index = to - 1; index >= from; index--) {
      const row = rows.get(index) ?? makeRow(index);
      rows.set(index, row);
      if (!row.entry && entries.at(index)) {
        row.entry = entries.at(index);
        fill(row.element, cells(row.entry, owner.link));
      }
      row.element.ariaSelected = `${row.entry !== undefined && selection.has(row.entry)}`;
      row.element.classList.toggle("cursor", index === cursor);
    }
    if (rows.has(cursor)) scroller.setAttribute("aria-activedescendant", `row-${cursor}`);
    else scroller.removeAttribute("aria-activedescendant");
    fetchSoon();
  }

  function onScroll() {
    draw();
    if (scroller.scrollTop === startTop) return;
    startTop = -1;
    owner.moved(scroller.scrollTop);
  }

  /** @param {number} index */
  function moveTo(index) {
    cursor = Math.max(0, Math.min(length - 1, index));
    const top = cursor * ROW_PIXELS;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + 2 * ROW_PIXELS - scroller.clientHeight));
    draw();
    owner.moved(scroller.scrollTop);
  }

  /** @param {"replace" | "add" | "toggle"} way @param {number} from @param {number} to */
  function select(way, from = cursor, to = cursor) {
    if (to < 0 || !length) return;
    if (Math.abs(to - from) >= MAX_SELECTED) return sayTooMany();
    if (from === to) anchor = to;
    selection[way](entries.between(from, to));
  }

  const selectAll = () => select("replace", length - 1, 0);

  function toggleAll() {
    if (selection.names().length) selection.clear();
    else selectAll();
  }

  async function open() {
    // The rows in sight say so if it cannot be fetched.
    const [entry] = cursor < 0 ? [] : await entries.between(cursor, cursor).catch(() => []);
    if (entry) owner.open(entry);
  }

  /** @param {MouseEvent} event @param {number} index */
  function onClick(event, index) {
    const isOn = (/** @type {string} */ selector) => event.target instanceof Element && event.target.closest(selector);
    const adds = event.ctrlKey || event.metaKey || isOn(".select");
    event.preventDefault();
    scroller.focus({ preventScroll: true });
    moveTo(index);
    if (event.shiftKey) return select(adds ? "add" : "replace", anchor);
    select(adds ? "toggle" : "replace");
    if (!adds && (isOn("a") || event.detail > 1)) open();
  }

  /** @param {KeyboardEvent} event @returns {unknown} */
  function onKey(event) {
    if (event.target !== scroller || event.altKey) return;
    const [page, isChord] = [rowsInSight(), event.ctrlKey || event.metaKey];
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -length, End: length }[event.key];
    const toggle = () => select("toggle");
    /** @type {Record<string, () => unknown>} */
    const plain = { Enter: open, ArrowRight: open, Backspace: owner.leave, ArrowLeft: owner.leave, " ": toggle };
    const action = isChord ? { a: selectAll, " ": toggle }[event.key] : plain[event.key];
    if (!step && !action) return;
    event.preventDefault();
    if (!step) return action?.();
    moveTo(cursor + step);
    if (event.shiftKey) select("replace", anchor);
    else if (!isChord) select("replace");
  }

  /** For when it is in the document. @param {number | undefined} top @param {boolean} isExact Even with the cursor out of sight. */
  function start(top, isExact) {
    new ResizeObserver(draw).observe(scroller);
    const above = cursor - (top ?? 0) / ROW_PIXELS;
    const isInSight = cursor < 0 || (above >= 0 && above <= rowsInSight());
    scroller.scrollTop = isExact || isInSight ? (top ?? 0) : (cursor - rowsInSight() / 2) * ROW_PIXELS;
    startTop = scroller.scrollTop;
    draw();
  }

  /** For someone who comes down from the filter. */
  function enter() {
    scroller.focus();
    if (cursor >= 0 || !length) return;
    moveTo(0);
    select("replace");
  }

  canvas.style.height = `${length * ROW_PIXELS}px`;
  if (!length)
    fill(cover, [first.total ? empty("search", "No name here matches") : empty("folder", "This folder is empty")]);
  const focus = () => scroller.focus({ preventScroll: true });
  return { element: h("div", {}, scroller, cover), start, enter, draw, focus };
}

// One folder on the screen: its filter, its entries, and the panel for what is selected.

import { call } from "../api.js";
import { debounced, fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { failure } from "../parts/states.js";
import { lastName, parent } from "../routes.js";
import { details } from "./details.js";
import { grid } from "./grid.js";
import { preview } from "./preview.js";
import { selection as makeSelection } from "./selection.js";

const TYPING_MILLISECONDS = 120;

/** @param {Place} place @param {Keeper} keeper @param {FolderPage} first @param {AbortSignal} signal */
export function folder(place, keeper, first, signal) {
  const { state } = keeper;
  const selection = makeSelection(state.names, first.selected, () => {
    keeper.update({ names: selection.names() });
    rows.draw();
    panel.draw();
  });
  keeper.settled = () => selection.settled().then(() => {});
  const panel = details(place, keeper, selection, () => rows.focus(), signal);
  const tally = h("span", { class: "quiet", role: "status" });
  const label = { placeholder: "Filter this folder", "aria-label": "Filter this folder" };
  const filter = () => box.value !== state.view.filter && change({ filter: box.value });
  const events = { input: debounced(TYPING_MILLISECONDS, filter), keydown: goDown };
  const box = h("input", { type: "search", value: state.view.filter, ...label, "data-key": "f", ...events });
  const holder = h("div", { class: "listing" });
  let rows = draw(first, state.view);
  /** The latest change of the order or the filter. */
  let changing = Promise.resolve();

  /** @param {FolderPage} page @param {View} view */
  function draw(page, view) {
    const entries = count(page.total, "entry", "entries");
    fill(tally, [view.filter ? `${number(page.matching)} of ${entries}` : entries]);
    const made = grid(page, view, {
      selection,
      fetch: (page) => call("folder", { ...place, ...view, page }, signal),
      open(entry) {
        if (entry.kind === "folder") keeper.leave(() => keeper.toFolder(entry.path));
        else if (entry.kind === "file") preview({ ...place, path: entry.path });
      },
      leave() {
        if (place.path !== "/") keeper.leave(() => keeper.toFolder(parent(place.path), lastName(place.path)));
      },
      sort(sort) {
        made.focus();
        change({ sort, descending: sort === view.sort ? !view.descending : sort !== "name" });
      },
      link: (entry) => keeper.toFolder(entry.path),
      moved: (top) => keeper.update({ scroll: { top, snapshot: place.snapshot } }),
    });
    fill(holder, [made.element]);
    return made;
  }

  /** @param {Partial<View>} changes */
  function change(changes) {
    keeper.update({ view: { ...state.view, ...changes }, scroll: null });
    changing = show(state.view);
  }

  /** @param {View} view */
  async function show(view) {
    try {
      await selection.settled();
      const page = await call("folder", { ...place, ...view, around: selection.names().at(-1) }, signal);
      if (view !== state.view) return;
      const hadFocus = holder.contains(document.activeElement);
      rows = draw(page, view);
      rows.start(0, false);
      if (hadFocus) rows.focus();
    } catch (error) {
      if (view === state.view) fill(holder, [failure(error, () => change({}))]);
    }
  }

  /** @param {KeyboardEvent} event */
  async function goDown(event) {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    filter();
    await changing;
    rows.enter();
  }

  function shown() {
    // The address may have named a file, which is now selected in its folder.
    state.names = selection.names();
    rows.start(state.scroll?.top, state.scroll?.snapshot === place.snapshot);
    if (!document.activeElement?.matches("input")) rows.focus();
    panel.draw();
  }

  const listing = h("section", { class: "card" }, h("header", {}, box, tally), holder);
  return { element: h("div", { class: "browser" }, listing, panel.element), shown };
}

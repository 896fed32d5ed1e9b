// The ways to another snapshot: a list of all, steps back and forth, and a host's other jobs.

import { h, name } from "../dom.js";
import { short, time } from "../format.js";
import { icon } from "../parts/icons.js";
import { toChanges, toFolder } from "../routes.js";
import { markLabel } from "../views/marks.js";
import { bySeries, covers, seriesKey, seriesName } from "./series.js";

const PAGE_OPTIONS = 10;
/** The list has the others. */
const SHOWN_SERIES = 6;

/** @param {Snapshot} snapshot */
function label(snapshot) {
  const { id, time: when, stats, trash_ends } = snapshot;
  const notes = [markLabel(snapshot), stats.missed > 0 && "Incomplete", trash_ends !== null && "In the trash"];
  return [time(when), ...notes, short(id)].filter(Boolean).join(" · ");
}

/**
 * A closed list changes its value at each key, and so would leave the page. Here keys only move, and Enter goes.
 * @param {string} title @param {Snapshot[]} all @param {Snapshot} shown @param {(snapshot: Snapshot) => void} go
 */
export function snapshotList(title, all, shown, go) {
  const option = (/** @type {Snapshot} */ one) => h("option", { value: one.id, selected: one === shown }, label(one));
  const groups = bySeries(all).map((series) =>
    h("optgroup", { label: series[0] && seriesName(series[0]) }, ...series.map(option)),
  );
  const select = h("select", { "aria-label": title, change: choose, keydown: move, blur: reset }, ...groups);
  const hint = h("span", { class: "hint", role: "status" });

  function choose() {
    const chosen = all.find(({ id }) => id === select.value);
    if (chosen && chosen !== shown) go(chosen);
  }

  function reset() {
    select.value = shown.id;
    hint.textContent = "";
  }

  /** @param {KeyboardEvent} event */
  function move(event) {
    const { length, selectedIndex } = select;
    const arrows = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };
    const step = { ...arrows, PageDown: PAGE_OPTIONS, PageUp: -PAGE_OPTIONS, End: length, Home: -length }[event.key];
    const isEnter = event.key === "Enter" && select.value !== shown.id;
    const isLetter = /^\S$/u.test(event.key);
    if (event.altKey || event.ctrlKey || event.metaKey || !(step || isEnter || isLetter)) return;
    event.preventDefault();
    if (isEnter) return choose();
    select.selectedIndex = Math.max(0, Math.min(length - 1, selectedIndex + (step ?? 0)));
    hint.textContent = select.value === shown.id ? "" : "Enter opens it";
  }

  return h("div", { class: "snapshots" }, select, hint);
}

/** Keeps the path, the order and the selection. @param {Keeper} keeper @param {Snapshot} shown @param {Snapshot[]} all */
export function picker(keeper, shown, all) {
  const { host, path } = keeper.spot;
  /** @param {Snapshot} to */
  function go(to) {
    const hasPath = to.source === shown.source || covers(to, path);
    keeper.leave(() => (hasPath ? keeper.inSnapshot(to.id) : toFolder({ host, snapshot: to.id, path: "" })));
  }
  const series = all.filter(({ source }) => source === shown.source);
  const [before, after] = [-1, 1].map((step) => series[series.indexOf(shown) + step]);
  /** @param {Snapshot | undefined} to @param {"before" | "after"} way @param {string} key */
  const neighbour = (to, way, key) => {
    const text = { "aria-label": `The snapshot ${way}`, title: `The snapshot ${way} (${key})`, "data-key": key };
    return h("button", { type: "button", ...text, disabled: !to, click: () => to && go(to) }, icon(way));
  };
  const changes = before && {
    href: toChanges(before.id, shown.id, path),
    title: "What changed here since the snapshot before (c)",
  };
  return h(
    "div",
    { class: "picker" },
    neighbour(before, "before", "["),
    snapshotList("Snapshot", all, shown, go),
    neighbour(after, "after", "]"),
    changes && h("a", { class: "button", ...changes, "data-key": "c" }, "Changes"),
  );
}

/** A link to the newest snapshot of each series. @param {string} host @param {Snapshot} shown @param {Snapshot[]} all */
export function jobs(host, shown, all) {
  const newest = bySeries(all.filter(({ trash_ends }) => trash_ends === null)).flatMap((series) => series.slice(0, 1));
  const isShown = (/** @type {Snapshot} */ one) => seriesKey(one) === seriesKey(shown);
  const links = newest
    .filter((one, index) => index < SHOWN_SERIES || isShown(one))
    .sort((a, b) => seriesName(a).localeCompare(seriesName(b)))
    .map((one) => {
      const href = toFolder({ host, snapshot: "latest", path: "" }, { job: seriesKey(one) });
      return h("a", { href, "aria-current": isShown(one) && "true" }, name(seriesName(one)));
    });
  const isWorthShowing = links.length > 1 || newest.some(({ job }) => job);
  return isWorthShowing && h("nav", { class: "jobs", "aria-label": "Jobs" }, ...links);
}

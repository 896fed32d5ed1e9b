// A folder in a snapshot, with the way to its neighbours in space and time.

import { CallError, call, recent } from "../api.js";
import { debounced, fill, h, name } from "../dom.js";
import { capital, count, number, short, time } from "../format.js";
import { notice } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";
import { empty, failure } from "../parts/states.js";
import { lastName, parent, readable, remember, toEntry, toFolder, toHost } from "../routes.js";
import { cautions, markLabel } from "../views/marks.js";
import { details } from "./details.js";
import { grid } from "./grid.js";

const TYPING_MILLISECONDS = 120;

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function files({ parts: [, host = "", id = "", ...names], query }, signal) {
  const isWanted = (/** @type {Snapshot} */ one) => (id === "latest" ? one.trash_ends === null : one.id === id);
  const known = await recent("host", { host });
  const snapshots = known.some(isWanted) ? known : await call("host", { host }, signal);
  const snapshot = snapshots.findLast(isWanted);
  if (!snapshot) throw new CallError(404, "this host has no such snapshot; it may have expired");
  const hasPath = names.length > 0 || /\/(\?|$)/.test(location.hash);
  const place = { host, snapshot: snapshot.id, path: hasPath ? `/${names.join("/")}` : snapshot.top };
  const view = { sort: query.get("sort") ?? "name", descending: query.has("desc"), filter: query.get("filter") ?? "" };
  const around = query.get("at") ?? undefined;
  const first = await call("folder", { ...place, ...view, around }, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  place.path = first?.folder ?? place.path;
  const title = readable(lastName(place.path)) || snapshot.host_name;
  const top = h("div", { class: "place" }, crumbs(place, snapshot), picker(place, snapshot, snapshots));
  if (!first) return { title, content: [top, absent(place)] };
  const { element, shown } = folder(place, view, first, signal);
  const warning = first.warning && notice("bad", capital(first.warning));
  return { title, content: [top, warning, ...cautions(host, snapshot, place.path), element], shown };
}

/** @param {Place} place */
function absent(place) {
  const link = h("a", { href: toFolder({ ...place, path: "" }) }, "the top of this one");
  return h(
    "div",
    { class: "card" },
    empty("folder", "This snapshot does not have that path", "Choose another snapshot, or go to ", link, "."),
  );
}

/** @param {Place} place @param {Snapshot} snapshot */
function crumbs(place, { host_name }) {
  const names = place.path.split("/").filter(Boolean);
  const links = ["/", ...names].map((text, depth) => {
    const href = toFolder({ ...place, path: `/${names.slice(0, depth).join("/")}` }, { at: names[depth] });
    return h("a", { href, "aria-current": depth === names.length && "location" }, name(readable(text)));
  });
  const owner = h("a", { href: toHost(place.host) }, icon("host"), name(host_name));
  return h("nav", { class: "crumbs", "aria-label": "Path" }, owner, ...links);
}

/** Keeps the path, the order and the selection. @param {Place} place @param {Snapshot} shown @param {Snapshot[]} all */
function picker(place, shown, all) {
  const go = (/** @type {string} */ snapshot) =>
    location.assign(toFolder({ ...place, snapshot }) + (location.hash.match(/\?.*/)?.[0] ?? ""));
  const label = (/** @type {Snapshot} */ one) =>
    [
      time(one.time),
      short(one.id),
      markLabel(one),
      one.source !== shown.source && one.sources[0],
      one.trash_ends && "in the trash",
    ]
      .filter(Boolean)
      .join(" · ");
  const options = all.map((one) => h("option", { value: one.id, selected: one === shown }, label(one)));
  const select = h("select", { "aria-label": "Snapshot" }, ...options.reverse());
  select.addEventListener("change", () => go(select.value));
  const series = all.filter(({ source }) => source === shown.source);
  /** @param {number} step @param {"before" | "after"} way @param {string} key */
  const neighbour = (step, way, key) => {
    const id = series[series.indexOf(shown) + step]?.id;
    const text = { "aria-label": `The snapshot ${way}`, title: `The snapshot ${way} (${key})`, "data-key": key };
    return h("button", { type: "button", ...text, disabled: !id, click: () => id && go(id) }, icon(way));
  };
  return h("div", { class: "picker" }, neighbour(-1, "before", "["), select, neighbour(1, "after", "]"));
}

/** @param {Place} place @param {View} view @param {FolderPage} first @param {AbortSignal} signal */
function folder(place, view, first, signal) {
  const panel = details(place, signal);
  const tally = h("span", { class: "quiet", role: "status" });
  const box = h("input", {
    type: "search",
    value: view.filter,
    placeholder: "Filter this folder",
    "aria-label": "Filter this folder",
    "data-key": "f",
  });
  const holder = h("div", { class: "listing" });
  let [at, address] = ["", location.hash];

  /** Unless the browser has moved on already. */
  function keepAddress() {
    if (signal.aborted || location.hash !== address) return;
    const { sort, descending, filter } = view;
    remember(toFolder(place, { at, sort: sort !== "name" && sort, desc: descending && "1", filter }));
    address = location.hash;
  }
  const keepAddressSoon = debounced(TYPING_MILLISECONDS, keepAddress);

  /** @param {FolderPage} page */
  function draw(page) {
    const entries = count(page.total, "entry", "entries");
    fill(tally, [view.filter ? `${number(page.matching)} of ${entries}` : entries]);
    const rows = grid(page, view, {
      fetch: (page) => call("folder", { ...place, ...view, page }, signal),
      select(entry) {
        at = lastName(entry?.path ?? "");
        panel.show(entry);
        keepAddressSoon();
      },
      open(entry) {
        if (entry.kind !== "folder") return panel.focus();
        keepAddress();
        location.assign(toFolder({ ...place, path: entry.path }));
      },
      leave() {
        keepAddress();
        if (parent(place.path) !== place.path) location.assign(toEntry(place));
      },
      sort: (sort) => change({ sort, descending: sort === view.sort ? !view.descending : sort !== "name" }, true),
      link: (entry) => toFolder({ ...place, path: entry.path }),
    });
    fill(holder, [rows.element]);
    return rows;
  }

  /** @param {Partial<View>} changes */
  async function change(changes, takesFocus = false) {
    const wanted = { ...view, ...changes };
    view = wanted;
    try {
      const page = await call("folder", { ...place, ...wanted }, signal);
      if (view !== wanted) return;
      rows = draw(page);
      rows.start(takesFocus);
      keepAddress();
    } catch (error) {
      if (view === wanted) fill(holder, [failure(error, () => change({}))]);
    }
  }

  let rows = draw(first);
  box.addEventListener(
    "input",
    debounced(TYPING_MILLISECONDS, () => box.value !== view.filter && change({ filter: box.value })),
  );
  box.addEventListener("keydown", async (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    if (box.value !== view.filter) await change({ filter: box.value });
    rows.enter();
  });
  const listing = h("section", { class: "card" }, h("header", {}, box, tally), holder);
  return { element: h("div", { class: "browser" }, listing, panel.element), shown: () => rows.start(true) };
}

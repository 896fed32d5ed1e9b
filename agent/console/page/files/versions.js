// The versions of the selected file.

import { call, recent } from "../api.js";
import { debounced, fill, h } from "../dom.js";
import { count, size, time } from "../format.js";
import { notice } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";
import { firstMessages } from "../parts/remarks.js";
import { failure, loading } from "../parts/states.js";
import { isInDoubt, markBadge } from "../views/marks.js";
import { download } from "./download.js";

/** Someone who holds an arrow key down does not want the versions of every file on the way. */
const SETTLE_MILLISECONDS = 150;

/** @param {Place} place @param {Version} version @param {Keeper} keeper @param {Snapshot[]} all */
function item(place, { snapshots, mtime, size: bytes, kind }, keeper, all) {
  const ids = new Set(snapshots.map(({ id }) => id));
  const holders = all.filter(({ id }) => ids.has(id));
  const sound = holders.findLast((one) => !isInDoubt(one));
  const marked = sound ? holders.findLast(({ mark }) => mark === "last_good") : holders.at(-1);
  const isShown = snapshots.some(({ id }) => id === place.snapshot);
  const held = isShown ? place : { ...place, snapshot: (sound ?? snapshots.at(-1))?.id ?? "" };
  const title = `${time(mtime)} · ${kind === "file" ? size(bytes) : kind}`;
  const span = `in ${count(snapshots.length, "snapshot")}, up to ${time(snapshots.at(-1)?.time ?? 0).slice(0, 10)}`;
  const label = { "aria-label": `Download the version of ${time(mtime)}`, title: "Download this version" };
  return h(
    "li",
    { "aria-current": isShown && "true" },
    h(
      "div",
      {},
      isShown ? h("b", {}, title) : h("a", { href: keeper.inSnapshot(held.snapshot) }, title),
      h("small", { class: "quiet" }, span),
      marked && markBadge(marked),
    ),
    kind === "file" &&
      h("button", { type: "button", class: "plain", ...label, click: () => download(held) }, icon("download")),
  );
}

/** @param {Place} folder @param {Keeper} keeper @param {AbortSignal} signal */
export function versions(folder, keeper, signal) {
  const element = h("div");
  /** @type {Place | undefined} */
  let file;

  async function load() {
    const place = file;
    if (!place) return;
    try {
      const { versions, missed } = await call("versions", place, signal);
      const all = await recent("host", { host: place.host });
      if (file !== place) return;
      const items = h("ol", { class: "versions" }, ...versions.map((one) => item(place, one, keeper, all)));
      const gaps = missed.count > 0 && notice("warn", "Some snapshots could not be read:", firstMessages(missed));
      fill(element, [h("h3", {}, count(versions.length, "version")), gaps, items]);
    } catch (error) {
      if (file === place) fill(element, [failure(error, load)]);
    }
  }
  const loadSoon = debounced(SETTLE_MILLISECONDS, load);

  /** @param {string | undefined} path */
  function show(path) {
    file = path === undefined ? undefined : { ...folder, path };
    fill(element, [file && loading("Finding versions…")]);
    loadSoon();
  }

  return { element, show };
}

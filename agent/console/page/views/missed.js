// The paths that a backup could not save, and why.

import { CallError, call, recent } from "../api.js";
import { h, name } from "../dom.js";
import { capital, count, number, short, time } from "../format.js";
import { heading } from "../parts/blocks.js";
import { table } from "../parts/table.js";
import { toSnapshot } from "./marks.js";

const FIRST_ROWS = 15;

/** @type {import("../parts/table.js").Column<MissedPath>[]} */
const COLUMNS = [
  { title: "Path", kind: "wraps", cell: ({ path }) => name(path) },
  { title: "Cause", kind: "wraps", cell: ({ cause }) => capital(cause) },
];

/** @param {string} host @param {Snapshot} snapshot */
export async function missedPaths(host, { id, time: when, stats }, firstRows = FIRST_ROWS) {
  const paths = await recent("missed", { host, snapshot: id, path: "/" });
  const link = h("a", { href: toSnapshot(host, id) }, `backup of ${time(when)} (${short(id)})`);
  const isCut = paths.length < stats.missed;
  const rest = isCut && ` The snapshot names ${number(paths.length)} of them, and the backup's own output names all.`;
  return h(
    "div",
    { class: "stack" },
    h("p", {}, "The ", link, ` missed ${count(stats.missed, "path")}.`, rest),
    paths.length > 0 && h("div", { class: "card" }, table(COLUMNS, paths, firstRows)),
  );
}

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function missed({ parts: [, host = "", id] }, signal) {
  const snapshot = (await call("host", { host }, signal)).find((one) => one.id === id);
  if (!snapshot) throw new CallError(404, "this host has no such snapshot; it may have expired");
  const top = heading(h("span", {}, "What ", name(snapshot.host_name), " missed"));
  return { title: "Missed paths", content: [top, await missedPaths(host, snapshot, 100)] };
}

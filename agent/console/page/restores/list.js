// The restores that consoles on this machine have run.

import { call } from "../api.js";
import { h, name } from "../dom.js";
import { targetName } from "../files/target.js";
import { count, time } from "../format.js";
import { badge, heading } from "../parts/blocks.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { refresh } from "../refresh.js";
import { toRestore } from "../routes.js";
import { outcome } from "./outcome.js";
import { result } from "./result.js";

const RUNNING_REFRESH_MILLISECONDS = 2000;

/** @param {ListedRestore} listed */
function what({ restore, count }) {
  return h(
    "div",
    { class: "lines" },
    h("a", { href: toRestore(restore.id) }, targetName(restore, count ?? undefined)),
    h("small", { class: "quiet" }, "into ", name(restore.target)),
    h("small", { class: "quiet narrow" }, time(restore.started)),
  );
}

/** @param {ListedRestore} listed */
function state({ restore }) {
  const [tone, title] = outcome(restore);
  return badge(tone, title.replace(", with warnings", ""));
}

/** @type {import("../parts/table.js").Column<ListedRestore>[]} */
const COLUMNS = [
  { title: "Selection", kind: "wide", cell: what },
  { title: "Host", kind: "minor", cell: ({ restore }) => name(restore.host_name) },
  { title: "Started", kind: "minor", cell: ({ restore }) => time(restore.started) },
  {
    title: "Written",
    kind: "number minor",
    cell: ({ restore: { progress } }) => count(progress.files - progress.unchanged, "file"),
  },
  { title: "State", cell: state },
];

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function restores({ parts: [, id] }, signal) {
  if (id) return result(id, signal);
  const all = await call("restores", {}, signal);
  if (all.some(({ restore }) => restore.state === "running")) {
    setTimeout(() => signal.aborted || refresh(), RUNNING_REFRESH_MILLISECONDS);
  }
  const advice = "Browse a host's files, select some, and choose Restore.";
  const body = all.length ? table(COLUMNS, all) : empty("folder", "Nothing has been restored here", advice);
  return { title: "Restores", content: [heading("Restores"), h("div", { class: "card" }, body)], live: true };
}

// What changed in a folder between two snapshots.

import { CallError, call, recent } from "../api.js";
import { fill, h } from "../dom.js";
import { crumbs } from "../files/crumbs.js";
import { snapshotList } from "../files/picker.js";
import { covers } from "../files/series.js";
import { count } from "../format.js";
import { longCall } from "../lines.js";
import { heading, notice } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";
import { keepPosition } from "../parts/position.js";
import { failure, spinner } from "../parts/states.js";
import { isWithin, parent, pathOf, toChanges, toFolder } from "../routes.js";
import { cautions } from "../views/marks.js";
import { report } from "./report.js";

/** @param {string} host @param {string} id @param {AbortSignal} signal @returns {Promise<Side>} */
async function side(host, id, signal) {
  const isWanted = (/** @type {Snapshot} */ one) => one.id === id;
  const known = await recent("host", { host });
  const all = known.some(isWanted) ? known : await call("host", { host }, signal);
  const snapshot = all.find(isWanted);
  if (!snapshot) throw new CallError(404, "there is no such snapshot; it may have expired");
  return { host, snapshot, all };
}

/** The deepest folder that holds both. @param {string} one @param {string} other @returns {string} */
const shared = (one, other) => (isWithin(other, one) ? one : shared(parent(one), other));

/** @param {Side} from @param {Side} to @param {string} path */
function pickers(from, to, path) {
  /** @param {Snapshot} old @param {Snapshot} next */
  const go = (old, next) =>
    location.assign(toChanges(old.id, next.id, covers(old, path) && covers(next, path) ? path : ""));
  /** @param {string} title @param {Side} side @param {(snapshot: Snapshot) => void} choose */
  const one = (title, { host, snapshot, all }, choose) => {
    const browse = { href: toFolder({ host, snapshot: snapshot.id, path }), "aria-label": `Browse “${title}”` };
    const link = h("a", { class: "button", ...browse, title: "Browse this snapshot" }, icon("folder"));
    return h("div", { class: "picker" }, h("b", {}, title), snapshotList(title, all, snapshot, choose), link);
  };
  return h(
    "div",
    { class: "sides" },
    one("From", from, (old) => go(old, to.snapshot)),
    one("To", to, (next) => go(from.snapshot, next)),
  );
}

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function changes({ parts: [, fromId = "", toId = "", ...names] }, signal) {
  const given = pathOf(names);
  const [fromHost, toHost] = await recent("snapshot-hosts", { snapshots: [fromId, toId] });
  const [from, to] = await Promise.all([side(fromHost, fromId, signal), side(toHost, toId, signal)]);
  const path = given || shared(from.snapshot.top, to.snapshot.top);
  const [body, position] = [h("div", { class: "stack" }), keepPosition(signal)];

  async function run() {
    const progress = h("span", {}, "Comparing…");
    fill(body, [h("div", { class: "status", role: "status" }, spinner(), progress)]);
    const wanted = { from: { host: fromHost, id: fromId }, to: { host: toHost, id: toId }, path };
    try {
      const end = await longCall("changes", wanted, signal, ({ paths }) =>
        fill(progress, [`Comparing… ${count(paths, "change")} so far`]),
      );
      if (end.error !== null) throw new Error(end.error);
      fill(body, report(end, from, to, path));
      position.restore();
    } catch (error) {
      fill(body, [failure(error, run)]);
    }
  }

  const content = [
    heading(
      "Changes",
      crumbs({ id: toHost, name: to.snapshot.host_name }, path, (to) => toChanges(fromId, toId, to)),
    ),
    pickers(from, to, path),
    from.snapshot.time > to.snapshot.time &&
      notice("warn", "“From” is the later snapshot, so what was added shows as removed."),
    from.snapshot.source !== to.snapshot.source && notice("warn", "These two backups were not of the same paths."),
    ...cautions(toHost, to.snapshot, path),
    body,
  ];
  return { title: "Changes", content, shown: run };
}

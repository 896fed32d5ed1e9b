// What must be known of a snapshot before it is trusted.

import { keepButton } from "../actions/snapshots.js";
import { recent } from "../api.js";
import { h } from "../dom.js";
import { count, time } from "../format.js";
import { badge, notice } from "../parts/blocks.js";
import { toChanges, toFolder, toHost } from "../routes.js";

/** @type {Record<Mark, [Tone, string]>} */
const MARKS = {
  last_good: ["good", "Last good"],
  rewrite: ["bad", "Possible ransomware"],
  collapse: ["bad", "Most files gone"],
  in_doubt: ["bad", "In doubt"],
};

/** @type {Record<Exclude<Mark, "last_good">, string>} */
const DOUBTS = {
  rewrite: "This snapshot raised an alert: much of its data was rewritten, as ransomware does.",
  collapse: "This snapshot raised an alert: most of its files were gone.",
  in_doubt: "This snapshot is in doubt: it was saved during an incident, so its files may be encrypted or missing.",
};

/** @param {string} host @param {string} snapshot */
export const toSnapshot = (host, snapshot) => toFolder({ host, snapshot, path: "" });

/** @param {string} host @param {string} snapshot */
export const toMissed = (host, snapshot) => `#/missed/${host}/${snapshot}`;

/** @param {Snapshot} snapshot */
export const markLabel = ({ mark }) => mark && MARKS[mark][1];

/** @param {Snapshot} snapshot */
export const markBadge = ({ mark }) => mark && badge(...MARKS[mark]);

/** @param {Snapshot} snapshot */
export const isInDoubt = ({ mark }) => mark !== null && mark !== "last_good";

/** For where the file view's own notice is out of sight. It shows only if it applies. @param {Place} place */
export function doubtNotice({ host, snapshot }) {
  const text = "This snapshot is in doubt: its files may be encrypted or missing.";
  const element = h("div", { hidden: true }, notice("bad", text));
  recent("host", { host }).then(
    (all) => element.toggleAttribute("hidden", !all.some((one) => one.id === snapshot && isInDoubt(one))),
    () => {},
  );
  return element;
}

/** @param {string} host @param {Snapshot} snapshot @param {string} path */
function doubt(host, { id, mark, last_good }, path) {
  if (mark === null) return null;
  if (mark === "last_good") return notice("good", "This is the last good snapshot from before an incident.");
  const ways = last_good
    ? [
        h("a", { href: toFolder({ host, snapshot: last_good, path }) }, "Open the last good one"),
        ", or ",
        h("a", { href: toChanges(last_good, id) }, "see what changed"),
      ]
    : [h("a", { href: toHost(host) }, "Choose an earlier one")];
  return notice("bad", h("p", {}, `${DOUBTS[mark]} `, ...ways, "."));
}

/** The notices for the top of a page that shows a snapshot. @param {string} host @param {Snapshot} snapshot */
export function cautions(host, snapshot, path = "") {
  const { id, stats, trash_ends } = snapshot;
  const missed = [
    `The backup that made this snapshot missed ${count(stats.missed, "path")}. `,
    h("a", { href: toMissed(host, id) }, "See which, and why"),
    ".",
  ];
  const trash = h("p", {}, `This snapshot is in the trash until ${time(trash_ends ?? 0)}.`);
  return [
    doubt(host, snapshot, path),
    stats.missed > 0 && notice("warn", h("p", {}, ...missed)),
    trash_ends !== null && notice("warn", h("div", { class: "actions" }, trash, keepButton(host, snapshot))),
  ];
}

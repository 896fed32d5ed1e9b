// The outcome of a comparison: its totals, what grew, and each entry that changed.

import { h, name } from "../dom.js";
import { count, number, size } from "../format.js";
import { badge, card, notice, tiles } from "../parts/blocks.js";
import { kindIcon } from "../parts/icons.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { readable, toChanges, toEntry } from "../routes.js";

/** @type {[key: "added" | "removed" | "modified" | "metadata" | "unread", tone: Tone, text: string][]} */
const KINDS = [
  ["added", "quiet", "added"],
  ["removed", "warn", "removed"],
  ["modified", "quiet", "changed"],
  ["metadata", "quiet", "with other metadata"],
  ["unread", "bad", "missed"],
];
const OWN_CHANGES = {
  added: "Added",
  removed: "Removed",
  modified: "Changed",
  replaced: "Replaced",
  metadata: "Only metadata",
};

/** @param {Tally} tally */
function growth({ old_bytes, new_bytes }) {
  if (old_bytes === new_bytes) return "0 B";
  return `${new_bytes > old_bytes ? "+" : "−"}${size(Math.abs(new_bytes - old_bytes))}`;
}

/** @param {ChangedEntry} row */
function whatHappened({ change, is_folder, unread_cause, tally }) {
  if (unread_cause !== null) return [badge("bad", "Missed by the backup"), h("small", {}, unread_cause)];
  const tag = (/** @type {Tone} */ tone, /** @type {string} */ text) => h("span", { class: `badge ${tone}` }, text);
  const own = change && tag(change === "removed" ? "warn" : "quiet", OWN_CHANGES[change]);
  const below = KINDS.filter(([key]) => tally[key] > 0).map(([key, tone, text]) =>
    tag(tone, `${number(tally[key])} ${text}`),
  );
  if (!is_folder) return [own];
  return [
    change === "added" || change === "removed" ? own : !below.length && (own ?? tag("quiet", "Only folders")),
    ...below,
  ];
}

/** @param {Comparison} comparison @param {Side} from @param {Side} to @param {string} folder */
export function report({ total, rows, omitted, heaviest, data_bytes, stored_bytes, unnamed_misses }, from, to, folder) {
  /** @param {Side} side @param {string} path */
  const inSide = ({ host, snapshot }, path) => toEntry({ host, snapshot: snapshot.id, path });
  /** @param {{path: string, is_folder: boolean, change?: string | null}} row @param {string} text */
  const link = ({ path, is_folder, change }, text) => {
    const href = is_folder
      ? toChanges(from.snapshot.id, to.snapshot.id, path)
      : inSide(change === "removed" ? from : to, path);
    return h("a", { href }, kindIcon(is_folder ? "folder" : "file"), name(text));
  };
  if (!rows.length) return [h("div", { class: "card" }, empty("good", "Nothing changed here"))];

  /** @type {import("../parts/table.js").Column<ChangedEntry>[]} */
  const columns = [
    {
      title: "Name",
      kind: "wide",
      cell: (row) =>
        h(
          "div",
          { class: "result" },
          link(row, row.name),
          h("div", { class: "result-notes narrow" }, ...whatHappened(row)),
        ),
    },
    { title: "Change", kind: "minor", cell: (row) => h("span", { class: "badges" }, ...whatHappened(row)) },
    {
      title: "Before",
      kind: "number minor",
      cell: ({ path, change, unread_cause, tally }) =>
        change !== "added" &&
        unread_cause === null &&
        h("a", { href: inSide(from, path), title: "Show it as it was" }, size(tally.old_bytes)),
    },
    {
      title: "After",
      kind: "number minor",
      cell: ({ change, tally }) => change !== "removed" && size(tally.new_bytes),
    },
    {
      title: "Growth",
      kind: "number",
      cell: ({ tally, unread_cause }) => unread_cause === null && growth(tally).replace(" ", "\u00a0"),
    },
  ];
  const sizes = h("span", { class: "quiet minor" }, "Sizes are of the files that changed");
  const unsure = `The second backup missed ${count(unnamed_misses, "path")} that it does not name, so a file that shows as removed may have been missed.`;
  return [
    unnamed_misses > 0 && total.removed > 0 && notice("warn", unsure),
    tiles([
      ["Files added", number(total.added)],
      ["Files changed", number(total.modified), total.metadata > 0 && `and ${number(total.metadata)} only in metadata`],
      [
        "Files removed",
        number(total.removed),
        total.unread > 0 && `and ${number(total.unread)} that the backup missed`,
      ],
      ["Growth", growth(total), "in the files' sizes"],
      ["New data", size(data_bytes), `about ${size(stored_bytes)} as stored`],
    ]),
    heaviest.length > 0 && card("What grew the vault", null, bars(heaviest, data_bytes, folder, link)),
    card("What changed", sizes, table(columns, rows)),
    omitted > 0 &&
      h("p", { class: "quiet" }, `${count(omitted, "more entry", "more entries")} with smaller changes are not shown.`),
  ];
}

/**
 * @param {HeavyPath[]} heaviest @param {number} all @param {string} folder
 * @param {(row: HeavyPath, text: string) => HTMLElement} link
 */
function bars(heaviest, all, folder, link) {
  /** The path of the row above each level. */
  const above = [folder];
  const items = heaviest.map((row) => {
    const start = above[row.level] ?? folder;
    above[row.level + 1] = row.path;
    const label = link(row, readable(row.path.slice(start.length)).replace(/^\//, ""));
    const bar = h("span", { class: "share" });
    label.style.paddingLeft = `${Math.min(row.level, 6) * 16}px`;
    bar.style.width = `${Math.min(100, (100 * row.data_bytes) / all)}%`;
    return h("li", {}, label, h("span", {}, bar), size(row.data_bytes));
  });
  return h("ol", { class: "heaviest" }, ...items);
}

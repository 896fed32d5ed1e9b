// Files by name, in all snapshots of one host or of all.

import { recent } from "../api.js";
import { fill, fixed, h, name } from "../dom.js";
import { ago, capital, count, number, size, time } from "../format.js";
import { longCall } from "../lines.js";
import { badge, heading, notice } from "../parts/blocks.js";
import { forThisVault } from "../parts/command.js";
import { kindIcon } from "../parts/icons.js";
import { keepPosition } from "../parts/position.js";
import { firstMessages } from "../parts/remarks.js";
import { empty, failure, spinner } from "../parts/states.js";
import { table } from "../parts/table.js";
import { address, parent, readable, toEntry, visit } from "../routes.js";

const alphabet = new Intl.Collator(undefined, { numeric: true });

/** The last search that ran to its end, for someone who comes back to it. @type {Searched | undefined} */
let last;

/** @param {LaterState} later_state @returns {Child[]} */
function whatBecameOfIt(later_state) {
  if (later_state.kind === "gone") return [badge("warn", `Gone since ${time(later_state.since).slice(0, 10)}`)];
  if (later_state.kind === "unread")
    return [badge("bad", "Missed by the last backup"), h("small", {}, later_state.cause)];
  return later_state.kind === "unknown"
    ? [badge("warn", "Gone or missed"), h("small", {}, "later snapshots are not whole")]
    : [];
}

/** @param {Found} found */
function what({ entry, host, host_name, snapshot, later_state, trashed, is_in_doubt, has_later_in_doubt }) {
  const link = h("a", { href: toEntry({ host, snapshot, path: entry.path }) }, kindIcon(entry.kind), name(entry.name));
  const owner = h("span", { class: "narrow" }, name(host_name), ": ");
  const notes = [
    is_in_doubt && badge("bad", "In doubt"),
    has_later_in_doubt && badge("warn", "Later versions in doubt"),
    trashed && badge("quiet", "In the trash"),
    ...whatBecameOfIt(later_state),
  ].filter(Boolean);
  const folder = h("small", { class: "quiet" }, owner, name(readable(parent(entry.path))));
  return h("div", { class: "result" }, link, folder, notes.length > 0 && h("div", { class: "result-notes" }, ...notes));
}

/** @type {import("../parts/table.js").Column<Found>[]} */
const COLUMNS = [
  { title: "Name", kind: "wide", cell: what },
  { title: "Host", kind: "minor", cell: ({ host_name }) => name(host_name) },
  { title: "Last seen", kind: "minor", cell: (found) => ago(found.time) },
  { title: "Versions", kind: "number minor", cell: ({ versions }) => number(versions) },
  { title: "Size", kind: "number minor", cell: ({ entry }) => entry.kind === "file" && size(entry.size) },
];

const tips = () => [
  "Type part of a name, or a pattern such as ",
  h("code", {}, "*.pdf"),
  " or ",
  h("code", {}, "docs/plan?.txt"),
  ".",
];

/** @param {SearchRequest} wanted */
const toSearch = ({ text, host, trash }) => address("/search", { q: text.trim(), host, trash: trash && "1" });

/** The box in the bar always searches all hosts. */
export function listenToSearchBox() {
  const box = /** @type {HTMLInputElement} */ (fixed("#search input"));
  fixed("#search").addEventListener("submit", (event) => {
    event.preventDefault();
    visit(toSearch({ text: box.value, host: null, trash: false }));
    box.value = "";
  });
}

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function results({ query }, signal) {
  const wanted = { text: query.get("q")?.trim() ?? "", host: query.get("host"), trash: query.has("trash") };
  const hosts = await recent("hosts", {});
  const label = { "aria-label": "Name or pattern", placeholder: "Name or pattern" };
  const box = h("input", { type: "search", value: wanted.text, ...label, "data-key": "f" });
  const options = hosts.map(({ id, name }) => h("option", { value: id, selected: id === wanted.host }, name));
  const scope = h("select", { "aria-label": "Host" }, h("option", { value: "" }, "All hosts"), ...options);
  const trash = h("input", { type: "checkbox", checked: wanted.trash });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    visit(toSearch({ text: box.value, host: scope.value, trash: trash.checked }));
  };
  const choices = [scope, h("label", { class: "choice" }, trash, "Also the trash")];
  const form = h("form", { class: "query", submit }, box, ...choices, h("button", { class: "primary" }, "Search"));
  const body = h("div", { class: "stack" });
  const position = keepPosition(signal);

  async function run() {
    try {
      const isKnown = position.isReturn && last?.address === toSearch(wanted);
      const searched = (isKnown && last) || (await search(wanted, body, signal));
      last = searched;
      const [link, top] = [document.activeElement?.closest("tbody a")?.getAttribute("href"), scrollY];
      const rows = searched.found.length > 0 && h("div", { class: "card" }, table(COLUMNS, searched.found));
      fill(body, [...summary(searched, wanted), rows]);
      // On a return, the browser may have scrolled by itself while the rows came.
      if (position.isReturn && !link) position.restore();
      else if (link || top) position.goTo(link ?? undefined, top);
    } catch (error) {
      fill(body, [failure(error, run)]);
    }
  }

  if (!wanted.text) fill(body, [empty("search", "Search every snapshot, deleted files included", ...tips())]);
  const shown = () => (wanted.text ? run() : box.focus());
  return { title: wanted.text || "Search", content: [heading("Search"), form, body], shown };
}

/**
 * Shows the results as they come, and returns them in the order of the alphabet.
 * @param {SearchRequest} wanted @param {HTMLElement} body @param {AbortSignal} signal @returns {Promise<Searched>}
 */
async function search(wanted, body, signal) {
  /** @type {Found[]} */
  const found = [];
  const rows = table(COLUMNS, found);
  const holder = h("div", { class: "card", hidden: true }, rows);
  const progress = h("span", {}, "Searching…");
  fill(body, [h("div", { class: "status", role: "status" }, spinner(), progress), holder]);
  const end = await longCall("search", wanted, signal, (line) => {
    if (line.type === "progress") return fill(progress, [`Searching… ${count(line.paths, "name")} so far`]);
    found.push(line);
    holder.hidden = false;
    rows.draw();
  });
  const key = (/** @type {Found} */ { entry, host_name }) => `${readable(entry.path)} ${host_name}`;
  return { address: toSearch(wanted), end, found: found.toSorted((a, b) => alphabet.compare(key(a), key(b))) };
}

/** @param {Searched} searched @param {SearchRequest} wanted */
function summary({ found, end: { more, error, snapshots, skipped_trash, missed, pattern_error } }, wanted) {
  if (error) return [notice("bad", `The search stopped early: ${forThisVault(error)}`)];
  const trash = h("a", { href: toSearch({ ...wanted, trash: true }) }, "Search the trash too");
  const notices = [
    missed.count > 0 && notice("warn", "Some of the vault could not be searched:", firstMessages(missed)),
    pattern_error && notice("quiet", `${capital(pattern_error)}. It was looked for as plain text.`),
    skipped_trash > 0 && notice("quiet", `This skipped ${count(skipped_trash, "snapshot")} in the trash. `, trash),
  ];
  const searched = count(snapshots, "snapshot");
  if (!found.length) return [...notices, empty("search", `Nothing matches in ${searched}`, ...tips())];
  const text = more
    ? `These are the first ${number(found.length)} results. Type more of the name, or choose a host.`
    : `${count(found.length, "result")} in ${searched}`;
  return [...notices, h("div", { class: "status", role: "status" }, text)];
}

// The panel beside a folder: what is selected, and what can be done with it.

import { fill, h, name } from "../dom.js";
import { count, number, size, time } from "../format.js";
import { facts, notice } from "../parts/blocks.js";
import { icon, kindIcon } from "../parts/icons.js";
import { firstLines } from "../parts/remarks.js";
import { reason, spinner } from "../parts/states.js";
import { join, readable, readableName } from "../routes.js";
import { actions } from "./actions.js";
import { versions } from "./versions.js";

/** @param {Entry} entry */
function aboutOne({ kind, size: bytes, mtime, mode, owner, target }) {
  return facts({
    Kind: kind !== "file" && kind.replace("_", " "),
    Size: kind === "file" && (bytes < 1024 ? size(bytes) : `${size(bytes)} (${number(bytes)} bytes)`),
    "Points to": target && name(target),
    Modified: time(mtime),
    Owner: name(owner),
    Mode: mode.toString(8).padStart(4, "0"),
  });
}

/** A filter may hide them, so they are named. @param {Entry[]} entries */
function aboutSeveral(entries) {
  const files = entries.filter(({ kind }) => kind !== "folder");
  const [folders, bytes] = [entries.length - files.length, files.reduce((sum, file) => sum + file.size, 0)];
  const parts = [
    files.length && `${count(files.length, "file")} (${size(bytes)})`,
    folders && count(folders, "folder"),
  ];
  const names = firstLines({ count: entries.length, first: entries.map((entry) => entry.name) });
  return h("div", { class: "stack" }, h("p", {}, parts.filter(Boolean).join(" and ")), names);
}

/** @param {Place} folder @param {Selected} selected @returns {{title: Child[], body: Child[], path?: string}} */
function describe(folder, { entries, absent, error, isPending }) {
  const [[entry], [lacking], total] = [entries, absent, entries.length + absent.length];
  if (isPending) return { title: [spinner(), "Selecting…"], body: [] };
  if (error) return { title: ["The selection is not known"], body: [notice("bad", reason(error))] };
  if (total > 1) {
    const text = `${number(absent.length)} of these ${absent.length === 1 ? "is" : "are"} not in this snapshot:`;
    const leftOut = lacking && notice("warn", text, firstLines({ count: absent.length, first: absent.map(readable) }));
    return { title: [`${number(total)} selected`], body: [leftOut, entry && aboutSeveral(entries)] };
  }
  if (lacking) {
    const body = [notice("warn", "This is not in this snapshot.")];
    return { title: [name(readable(lacking))], body, path: join(folder.path, lacking) };
  }
  if (entry) {
    const path = entry.kind === "folder" ? undefined : entry.path;
    return { title: [kindIcon(entry.kind), name(entry.name)], body: [aboutOne(entry)], path };
  }
  const hint = "This whole folder. Select a file to see its versions, or tick several entries.";
  return { title: [kindIcon("folder"), name(readableName(folder.path))], body: [h("p", { class: "quiet" }, hint)] };
}

/**
 * @param {Place} folder @param {Keeper} keeper @param {Selector} selection
 * @param {() => void} focusRows @param {AbortSignal} signal
 */
export function details(folder, keeper, selection, focusRows, signal) {
  const element = h("aside", { class: "card details", "aria-label": "Details" });
  const history = versions(folder, keeper, signal);
  const label = { "aria-label": "Clear the selection", title: "Clear the selection (Esc)", "data-key": "Escape" };

  function clear() {
    selection.clear();
    focusRows();
  }

  function draw() {
    const selected = selection.now();
    const { title, body, path } = describe(folder, selected);
    const hasAny = selected.isPending || Boolean(selected.error) || selection.names().length > 0;
    const clearer = h(
      "button",
      { type: "button", class: "plain", ...label, click: clear, hidden: !hasAny },
      icon("close"),
    );
    history.show(path);
    const top = h("header", {}, h("h2", {}, ...title), clearer);
    fill(element, [top, actions(folder, selection), ...body, history.element]);
  }

  return { element, draw };
}

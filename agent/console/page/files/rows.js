// What the rows of a folder look like.

import { h, name } from "../dom.js";
import { size, time } from "../format.js";
import { kindIcon } from "../parts/icons.js";

/** It only shows the selection: the row takes the click, and the grid takes the keys. */
const tick = () => h("span", { class: "tick" });

/** @param {View} view @param {(column: string) => void} sortBy @param {() => void} toggleAll */
export function titles({ sort, descending }, sortBy, toggleAll) {
  const cells = ["Name", "Size", "Modified"].map((title) => {
    const column = title.toLowerCase();
    const order = column === sort && (descending ? "descending" : "ascending");
    const button = h("button", { type: "button", click: () => sortBy(column) }, title);
    return h("div", { role: "columnheader", "aria-sort": order }, button);
  });
  const label = { "aria-label": "Select all or none", title: "Select all or none" };
  const all = h("button", { type: "button", ...label, click: toggleAll }, tick());
  const first = h("div", { role: "columnheader", class: "select" }, all);
  return h("div", { class: "row titles", role: "row", "aria-rowindex": 1 }, first, ...cells);
}

/** @param {Entry | undefined} entry @param {(entry: Entry) => string} link */
export function cells(entry, link) {
  const cell = (/** @type {Child[]} */ ...content) => h("div", { role: "gridcell" }, ...content);
  if (!entry) return [cell(), cell(h("span", { class: "pending" }))];
  const isFolder = entry.kind === "folder";
  return [
    h("div", { role: "gridcell", class: "select" }, tick()),
    cell(
      kindIcon(entry.kind),
      isFolder ? h("a", { href: link(entry), tabindex: -1 }, name(entry.name)) : name(entry.name),
    ),
    cell(entry.kind === "file" && size(entry.size)),
    cell(isFolder && !entry.mtime ? "" : time(entry.mtime)),
  ];
}

// The buttons that act on the selection, or on the folder if nothing is selected.

import { h } from "../dom.js";
import { toast } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { reason } from "../parts/states.js";
import { lastName } from "../routes.js";
import { download } from "./download.js";
import { preview } from "./preview.js";
import { restore } from "./restore.js";
import { share } from "./share.js";

/** @param {Place} folder @param {Entry[]} entries @returns {Target} */
const inFolder = (folder, entries) =>
  entries.length ? { ...folder, names: entries.map(({ path }) => lastName(path)) } : folder;

/** One entry is named by its own path. @param {Place} folder @param {Entry[]} entries @returns {Target} */
const byPath = (folder, entries) =>
  entries[0] && entries.length === 1 ? { ...folder, path: entries[0].path } : inFolder(folder, entries);

/** A file comes as it is, and only tar holds a link or a device. @param {Entry[]} entries @returns {Archive | undefined} */
function usualArchive([first, second]) {
  if (!first || second || first.kind === "folder") return "zip";
  return first.kind === "file" ? undefined : "tar";
}

/** @param {Place} folder @param {Selector} selection */
export function actions(folder, selection) {
  const { entries, absent, isPending } = selection.now();
  const isLacking = !isPending && absent.length > 0 && !entries.length;
  /** @param {import("../dom.js").Attributes} marks @param {(entries: Entry[]) => unknown} act @param {Child[]} content */
  function button(marks, act, ...content) {
    async function click() {
      const { entries, absent, error } = await selection.settled();
      if (error) toast()("bad", `Nothing was done, since the selection is not known. ${reason(error)}`);
      else if (absent.length && !entries.length) toast()("warn", "This snapshot does not have what is selected.");
      else act(entries);
    }
    return h("button", { type: "button", "aria-disabled": isLacking && "true", ...marks, click }, ...content);
  }
  /** @param {Entry[]} entries */
  const fetch = (entries, archive = usualArchive(entries)) => download(byPath(folder, entries), archive);
  const archive = isPending || isLacking ? undefined : usualArchive(entries);
  return h(
    "div",
    { class: "actions" },
    button(
      { class: "primary", "data-key": "d" },
      fetch,
      icon("download"),
      archive ? `Download ${archive}` : "Download",
    ),
    archive === "zip" && button({ "aria-label": "Download tar" }, (entries) => fetch(entries, "tar"), "tar"),
    !archive && button({ "data-key": "p" }, (entries) => preview(byPath(folder, entries)), "Preview"),
    button({ "data-key": "r" }, (entries) => restore(inFolder(folder, entries)), "Restore…"),
    button({ "data-key": "s" }, (entries) => share(byPath(folder, entries)), icon("ticket"), "Share"),
  );
}

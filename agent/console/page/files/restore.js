// The dialog that starts a restore.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { notice } from "../parts/blocks.js";
import { dialog, toast } from "../parts/dialog.js";
import { reason } from "../parts/states.js";
import { toRestore } from "../routes.js";
import { doubtNotice } from "../views/marks.js";
import { targetName } from "./target.js";

/** @param {Target} target @param {string} [folder] Without one, it suggests a new folder. */
export async function restore(target, folder) {
  const box = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
  const replace = h("input", { type: "checkbox", change: explain });
  const [start, effect, status] = [h("button", { class: "primary" }), h("div"), h("div", { role: "status" })];

  function explain() {
    const replacing =
      "Files in that folder that differ from the snapshot's are replaced, even newer ones. That cannot be undone.";
    const keeping =
      "Nothing is overwritten. A file that is there already and differs is kept, and the result names it.";
    fill(effect, [replace.checked ? notice("warn", replacing) : h("p", { class: "quiet" }, keeping)]);
    fill(start, [replace.checked ? "Restore and replace" : "Restore"]);
  }

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    start.disabled = true;
    try {
      const started = await call("start-restore", { ...target, folder: box.value.trim(), replace: replace.checked });
      asking.close();
      location.assign(toRestore(started.restore));
    } catch (error) {
      start.disabled = false;
      if (asking.open) fill(status, [notice("bad", reason(error))]);
      else toast()("bad", `The restore did not start. ${reason(error)}`);
    }
  }

  const form = h(
    "form",
    { class: "stack", submit },
    h(
      "p",
      {},
      target.names ? "This puts " : "This puts all that is in ",
      h("b", {}, targetName(target)),
      " into a folder on the machine where the console runs.",
    ),
    doubtNotice(target),
    h("label", {}, "Folder", box),
    h("label", { class: "choice" }, replace, "Replace files that differ"),
    effect,
    status,
    h("div", { class: "actions" }, start),
  );
  explain();
  const asking = dialog("Restore to a folder", form);
  // With no suggestion, the user types a folder.
  const suggested = folder ?? (await call("restore-folder", {}).catch(() => {}))?.folder;
  if (box.value || !suggested) return;
  box.value = suggested;
  if (document.activeElement === box) box.select();
}

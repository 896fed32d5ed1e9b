// The dialog that starts a restore.

import { CallError, call, forgetReplies, recent } from "../api.js";
import { fill, h } from "../dom.js";
import { short, time } from "../format.js";
import { notice } from "../parts/blocks.js";
import { dialog, toast } from "../parts/dialog.js";
import { reason } from "../parts/states.js";
import { toFolder, toRestore } from "../routes.js";
import { isInDoubt } from "../views/marks.js";
import { targetName } from "./target.js";

/** @param {Target} target @param {string} [folder] Without one, it suggests a new folder. */
export async function restore(target, folder) {
  const box = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
  const replace = h("input", { type: "checkbox", change: explain });
  const [start, effect, status] = [h("button", { class: "primary" }), h("div"), h("div", { role: "status" })];

  const despite = h("input", { type: "checkbox", required: true });
  const [source, doubt] = [h("span", {}, ` from snapshot ${short(target.snapshot)}`), h("div")];

  /** The dialog hides the page's own notice, and such files must not replace sound ones unasked. */
  async function describeSnapshot() {
    // If this fails, the console still refuses a snapshot that is in doubt.
    const all = await recent("host", { host: target.host }).catch(() => []);
    const snapshot = all.find(({ id }) => id === target.snapshot);
    if (!snapshot) return;
    fill(source, [` from snapshot ${short(snapshot.id)} of ${time(snapshot.time)}`]);
    if (!isInDoubt(snapshot)) return;
    const good =
      snapshot.last_good && toFolder({ ...target, snapshot: snapshot.last_good }, { at: target.names?.at(-1) });
    const instead = good && h("a", { href: good, click: () => asking.close() }, "Open the last good one instead");
    const text = h("p", {}, "This snapshot is in doubt: its files may be encrypted or missing. ", instead);
    fill(doubt, [notice("bad", text, h("label", { class: "choice" }, despite, "Restore from it all the same"))]);
  }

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
    const choices = { folder: box.value.trim(), replace: replace.checked, despite_doubt: despite.checked };
    try {
      const started = await call("start-restore", { ...target, ...choices });
      asking.close();
      location.assign(toRestore(started.restore));
    } catch (error) {
      start.disabled = false;
      if (error instanceof CallError && error.status === 409) {
        forgetReplies();
        describeSnapshot();
      }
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
      source,
      " into a folder on the machine where the console runs.",
    ),
    doubt,
    h("label", {}, "Folder", box),
    h("label", { class: "choice" }, replace, "Replace files that differ"),
    effect,
    status,
    h("div", { class: "actions" }, start),
  );
  explain();
  describeSnapshot();
  const asking = dialog("Restore to a folder", form);
  // With no suggestion, the user types a folder.
  const suggested = folder ?? (await call("restore-folder", {}).catch(() => {}))?.folder;
  if (box.value || !suggested) return;
  box.value = suggested;
  if (document.activeElement === box) box.select();
}

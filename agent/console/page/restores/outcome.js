// How a restore stands, in words. Only one that has ended, lacks nothing and is not in doubt is ever green.

import { count, size } from "../format.js";
import { forThisVault } from "../parts/command.js";

/** @param {Restore} restore @returns {[tone: Tone, title: string, meaning: string]} */
export function outcome({ state, error, is_in_doubt, progress, remarks: { missed, warnings } }) {
  const all = `${count(progress.files, "file")} (${size(progress.bytes)})`;
  const partial = "The folder has only part of the selection. Restoring again goes on from there.";
  /** @type {Record<Restore["state"], [Tone, string, string]>} */
  const outcomes = {
    running: ["quiet", "Restoring", "It goes on if you leave this page, for as long as the console runs."],
    complete: warnings.count
      ? ["warn", "Restored, with warnings", `The folder has all of the selection: ${all}.`]
      : ["good", "Restored", `The folder has all of the selection: ${all}.`],
    incomplete: [
      "bad",
      progress.files ? "Incomplete" : "No file restored",
      `${count(missed.count, "path")} could not be restored.`,
    ],
    failed: ["bad", "Failed", `It stopped: ${forThisVault(error ?? "")}. The folder may have part of the selection.`],
    cancelled: ["warn", "Cancelled", partial],
    cut_short: ["bad", "Cut short", `The console ended before the restore did. ${partial}`],
  };
  const doubt = `The folder has all of the selection, ${all}, but they may be encrypted, and others may be missing.`;
  return state === "complete" && is_in_doubt ? ["bad", "Restored, but in doubt", doubt] : outcomes[state];
}

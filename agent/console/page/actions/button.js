// The button of an action that only an administrator may take.

import { h } from "../dom.js";
import { commandBlock, forThisVault } from "../parts/command.js";
import { dialog, toast } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { reason } from "../parts/states.js";
import { setup } from "../setup.js";

/**
 * Anyone else who presses it is told why they cannot, and what to ask for.
 * @param {string} text
 * @param {import("../parts/command.js").Command} command It does the same.
 * @param {() => unknown} ask Opens the dialog.
 * @param {string} [label] Its name, where the text alone would not tell it from others.
 */
export function adminButton(text, command, ask, label) {
  async function click() {
    if (setup.refusal) {
      const why = h("p", {}, `You cannot do this here: ${forThisVault(setup.refusal)}.`);
      return dialog("This takes an administrator", why, setup.lacks_rights && commandBlock(command));
    }
    try {
      return await ask();
    } catch (error) {
      return toast()("bad", reason(error));
    }
  }
  return h("button", { type: "button", "aria-label": label, click }, setup.refusal && icon("lock"), text);
}

// The dialog that says what an action will do, and then does it.

import { CallError } from "../api.js";
import { fill, h } from "../dom.js";
import { reload } from "../refresh.js";
import { notice } from "./blocks.js";
import { dialog, toast } from "./dialog.js";
import { reason, spinner } from "./states.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} follows What will happen, and any fields.
 * @property {string} verb
 * @property {() => Promise<string | (() => unknown)>} act Gives the good news, or what to show next.
 * @property {boolean} [isGrave]
 */

/** @param {unknown} error */
function explain(error) {
  const isUnknown = error instanceof CallError && error.status === 0;
  return isUnknown ? "The console does not answer, so it is unknown whether this was done." : reason(error);
}

/** @param {Question} question */
export function confirm({ title, follows, verb, act, isGrave }) {
  const status = h("div", { role: "status" });
  const cancel = h("button", { type: "button", click: () => asking.close() }, "Cancel");
  const go = h("button", { class: isGrave ? "primary grave" : "primary" }, verb);

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    go.disabled = true;
    fill(cancel, ["Close"]);
    fill(status, [h("div", { class: "status" }, spinner(), "Working… It goes on if you close this.")]);
    try {
      const next = await act();
      asking.close();
      if (typeof next === "string") toast()("good", next);
      else next();
    } catch (error) {
      go.disabled = false;
      if (asking.open) fill(status, [notice("bad", explain(error))]);
      else toast()("bad", explain(error));
    }
    reload();
  }

  const form = h("form", { class: "stack", submit }, ...follows, status, h("div", { class: "actions" }, cancel, go));
  const asking = dialog(title, form);
}

/** @param {(Child[] | false)[]} points Those that are false are left out. */
export const consequences = (...points) => h("ul", {}, ...points.map((point) => point && h("li", {}, ...point)));

// What a runbook is laid out from.

import { h } from "../dom.js";
import { badge } from "../parts/blocks.js";
import { commandBlock } from "../parts/command.js";

/** @typedef {Child | import("../parts/command.js").Command} Part */

/** Text becomes a paragraph, and a command a block. @param {Part} part */
function render(part) {
  if (typeof part === "string") return h("p", {}, part);
  return part && "line" in part ? commandBlock(part) : part;
}

/** @param {string} title @param {Part[]} parts */
export const step = (title, ...parts) => h("li", {}, h("h2", {}, title), ...parts.map(render));

/** @param {string} title @param {string} outcome @param {Part[]} parts */
export const doneStep = (title, outcome, ...parts) =>
  h("li", { class: "done" }, h("h2", {}, title, " ", badge("quiet", outcome)), ...parts.map(render));

/** @param {Child[]} all */
export const steps = (all) => h("ol", { class: "card steps", "aria-label": "What to do" }, ...all);

/** @param {Child[]} controls */
export const row = (...controls) => controls.some(Boolean) && h("div", { class: "actions" }, ...controls);

/** @param {string} href @param {string} text */
export const goTo = (href, text, isPrimary = false) =>
  h("a", { class: isPrimary ? "button primary" : "button", href }, text);

// What appears over the page: dialogs, and messages in its corner.

import { fill, fixed, h } from "../dom.js";
import { notice } from "./blocks.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = 6000;

/** @param {() => void} click */
const closer = (click) =>
  h("button", { type: "button", class: "plain close", "aria-label": "Close", click }, icon("close"));

/** @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
  const element = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  element.addEventListener("close", () => {
    element.remove();
    // A refresh may have replaced the button that opened it.
    if (document.activeElement === document.body) fixed("main").focus({ preventScroll: true });
  });
  element.append(closer(() => element.close()));
  document.body.append(element);
  element.showModal();
  return element;
}

/** Returns a way to say something, and then something else in its place. Only good news goes away by itself. */
export function toast() {
  const element = h("div", { class: "toast" });
  return (/** @type {Tone} */ tone, /** @type {Child[]} */ ...content) => {
    fill(element, [notice(tone, ...content), closer(() => element.remove())]);
    fixed("#toasts").append(element);
    if (tone === "good") setTimeout(() => element.remove(), TOAST_MILLISECONDS);
  };
}

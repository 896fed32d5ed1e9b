// Keys that work on every page, and the list of all keys.

import { fixed, h } from "./dom.js";
import { dialog } from "./parts/dialog.js";

/** @type {[string[], string][]} */
const KEYS = [
  [["/"], "Search all files"],
  [["o", "a", "t"], "Overview, alerts, tickets"],
  [["f"], "Filter the hosts or the folder"],
  [["↑", "↓"], "Move in a list; in a folder, also Page Up, Page Down, Home and End"],
  [["Space"], "Add to the selection, or take out of it"],
  [["Shift", "↑", "↓"], "Select a range"],
  [["Ctrl", "↑", "↓"], "Move without selecting"],
  [["Ctrl", "A"], "Select all that the filter shows"],
  [["Esc"], "Leave a text box, or clear the selection"],
  [["Enter", "→"], "Open a folder"],
  [["Backspace", "←"], "Go to the folder above"],
  [["[", "]"], "The same place in the snapshot before or after"],
  [["c"], "What changed since the snapshot before"],
  [["d", "s", "r", "p"], "Download, share by ticket, restore or preview the selection"],
  [["←", "→"], "Read a chart, point by point"],
];

function showKeys() {
  const row = (/** @type {(typeof KEYS)[number]} */ [keys, meaning]) => [
    h("dt", {}, ...keys.map((key) => h("kbd", {}, key))),
    h("dd", {}, meaning),
  ];
  dialog("Keyboard shortcuts", h("dl", { class: "facts" }, ...KEYS.flatMap(row)));
}

/** @type {Record<string, () => void>} */
const ACTIONS = {
  "?": showKeys,
  "/": () => fixed("#search input").focus(),
  o: () => location.assign("#/"),
  a: () => location.assign("#/alerts"),
  t: () => location.assign("#/tickets"),
  ArrowDown: () => fixed("main tbody a")?.focus(),
};

/** A page offers a key by giving an element `data-key`. @param {string} key */
function offered(key) {
  const element = fixed(`main [data-key="${CSS.escape(key)}"]`);
  return element && (() => (element instanceof HTMLInputElement ? element.select() : element.click()));
}

/** What was typed stays, though browsers would clear a search box. @param {KeyboardEvent} event */
function leaveField(event) {
  const isInField = event.target instanceof Element && event.target.matches(":is(input, select):not(dialog *)");
  if (event.key !== "Escape" || !isInField || event.isComposing) return;
  event.preventDefault();
  (fixed("main [role=grid]") ?? fixed("main")).focus({ preventScroll: true });
}

export function listenForKeys() {
  fixed("#help").addEventListener("click", showKeys);
  addEventListener("keydown", leaveField);
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.closest("input, select, textarea");
    const isChord = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    // A dialog loses the focus when its button is disabled, and must still get its Esc.
    if (isTyping || isChord || fixed("dialog[open]") || event.defaultPrevented) return;
    if (event.key === "ArrowDown" && (event.target !== fixed("main") || !fixed("main tbody a"))) return;
    const action = ACTIONS[event.key] ?? offered(event.key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

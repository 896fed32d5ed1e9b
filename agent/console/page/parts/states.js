// What stands in for content that is on its way, absent or out of reach.

import { CallError } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import { commandBlock, elsewhere, forThisVault, holdfast } from "./command.js";
import { icon } from "./icons.js";

export const loading = (text = "Loading…") => h("div", { class: "state", role: "status" }, spinner(), text);

export const spinner = () => h("span", { class: "spinner" });

/** @param {import("./icons.js").IconName} picture @param {string} title @param {Child[]} advice */
export function empty(picture, title, ...advice) {
  return h("div", { class: "state" }, icon(picture), h("h2", {}, title), h("p", {}, ...advice));
}

/** A state that stands for a whole page has the page's heading. @param {HTMLElement} state */
export function asPage(state) {
  state.querySelector("h2")?.setAttribute("aria-level", "1");
  return state;
}

/** @param {string} line */
export const command = (line) => h("code", {}, line);

/** @param {unknown} error */
export const reason = (error) => capital(forThisVault(error instanceof Error ? error.message : String(error)));

/** The way out of a call's failure. @param {number | undefined} status */
export function whatToDo(status) {
  const port = ["--port", location.port];
  if (status === 401) {
    const advice = "Press Enter where the console runs, and open the link that it prints. If it has no terminal:";
    const newLink = elsewhere("Where the console runs", "console", "--new-link", ...port);
    return h("div", { class: "stack" }, h("p", {}, advice), commandBlock(newLink));
  }
  if (status === 0) {
    const advice = "Start the console again, and open its new link:";
    return h("div", { class: "stack" }, h("p", {}, advice), commandBlock(holdfast("console", ...port)));
  }
  const isVaults = status === 502 || status === 504;
  return isVaults && h("p", {}, h("a", { href: "#/problems/unreadable" }, "What to do if the vault cannot be read"));
}

/** @param {unknown} error @param {() => void} retry */
export function failure(error, retry) {
  const status = error instanceof CallError ? error.status : undefined;
  if (status === 401) {
    const state = empty("lock", "This browser is not signed in", "It needs a new link. This tab then carries on.");
    state.append(whatToDo(status) || "");
    return state;
  }
  const state =
    status === 0
      ? empty("bad", "The console has stopped")
      : empty("bad", status === 404 ? "Not found" : "This could not be loaded", reason(error));
  state.append(whatToDo(status) || "", h("button", { type: "button", click: () => retry() }, "Try again"));
  state.role = "alert";
  return state;
}

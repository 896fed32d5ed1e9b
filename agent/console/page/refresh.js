// Keeps the page up to date, and says so when it cannot: old news of a vault must never pass for good news.

import { CallError, forgetReplies } from "./api.js";
import { fill, fixed, h } from "./dom.js";
import { time } from "./format.js";
import { notice } from "./parts/blocks.js";
import { forThisVault } from "./parts/command.js";
import { whatToDo } from "./parts/states.js";

const REFRESH_MILLISECONDS = 30_000;
/** What was asked for this long ago is out of date, even while a refresh is still under way. */
const STALE_MILLISECONDS = 45_000;
const TICK_MILLISECONDS = 1000;

/**
 * @typedef {object} Watched
 * @property {() => Promise<void>} refresh
 * @property {boolean} showsHealth Whether it would mislead once it is out of date.
 * @property {number} asked When what it shows was asked for.
 */

/** @type {(Watched & {tried: number, underWay: number, error?: unknown}) | null} */
let watched = null;
let warning = "";

/** The wall clock counts the time that the machine slept. It may also have been set back. @param {number} then */
const since = (then) => Math.abs(Date.now() - then);

/** @param {Watched | null} page */
export function watch(page) {
  watched = page && { ...page, tried: page.asked, underWay: 0 };
  warn();
}

export async function refresh() {
  const page = watched;
  if (!page) return;
  const asked = Date.now();
  page.tried = asked;
  page.underWay++;
  forgetReplies();
  const error = await page.refresh().catch((/** @type {unknown} */ cause) => cause);
  page.underWay--;
  if (page.tried === asked) Object.assign(page, error ? { error } : { asked, error });
  warn();
}

/** Shows the effect of a change at once. */
export function reload() {
  if (watched?.showsHealth) return void refresh();
  forgetReplies();
  dispatchEvent(new HashChangeEvent("hashchange"));
}

function warn() {
  const page = watched?.showsHealth && (watched.error || since(watched.asked) > STALE_MILLISECONDS) ? watched : null;
  const cause = page?.error instanceof Error ? forThisVault(page.error.message) : "the vault has not answered yet";
  const text = page ? `What follows is from ${time(page.asked)}, and may no longer be true: ${cause}.` : "";
  if (text === warning) return;
  warning = text;
  document.body.classList.toggle("stale", page !== null);
  const retry = h("button", { type: "button", click: refresh }, "Try again");
  const advice = whatToDo(page?.error instanceof CallError ? page.error.status : 502);
  const content = [h("h1", {}, "This page is out of date"), h("p", {}, text), advice, h("div", {}, retry)];
  fill(fixed("#stale"), [page && notice("bad", ...content)]);
}

function tick() {
  if (document.hidden || !watched) return;
  if (!watched.underWay && since(watched.tried) >= REFRESH_MILLISECONDS) refresh();
  warn();
}

export function startRefreshing() {
  document.addEventListener("visibilitychange", tick);
  setInterval(tick, TICK_MILLISECONDS);
}

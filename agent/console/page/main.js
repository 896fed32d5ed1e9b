// Shows the page that the address names.

import { onSignIn, recent, signIn } from "./api.js";
import { changes } from "./changes/view.js";
import { guardDoubleClicks } from "./clicks.js";
import { fill, fixed, visible } from "./dom.js";
import { files } from "./files/view.js";
import { asPage, empty, failure, loading } from "./parts/states.js";
import { redraw } from "./redraw.js";
import { reload, startRefreshing, watch } from "./refresh.js";
import { restores } from "./restores/list.js";
import { current, remember } from "./routes.js";
import { loadSetup } from "./setup.js";
import { listenForKeys } from "./shortcuts.js";
import { startTheme } from "./theme.js";
import { alerts } from "./views/alerts.js";
import { host } from "./views/host.js";
import { missed } from "./views/missed.js";
import { overview } from "./views/overview.js";
import { problem } from "./views/problem.js";
import { listenToSearchBox, results } from "./views/search.js";
import { tickets } from "./views/tickets.js";

/** A quicker page replaces the last with no flash of a spinner. */
const PATIENCE_MILLISECONDS = 250;

/** @type {Record<string, (route: Route, signal: AbortSignal) => Promise<Page>>} */
const VIEWS = {
  "": overview,
  alerts,
  changes,
  files,
  hosts: host,
  missed,
  problems: problem,
  restores,
  search: results,
  tickets,
};

const main = fixed("main");
const searchBox = /** @type {HTMLInputElement} */ (fixed("#search input"));
let leaving = new AbortController();

/** @param {AbortSignal} signal @returns {Promise<Page>} */
async function load(signal) {
  const route = current();
  const section = route.parts[0] ?? "";
  const view = Object.hasOwn(VIEWS, section) && VIEWS[section];
  if (!view) return { title: "Not found", content: [asPage(empty("search", "There is no such page"))] };
  await loadSetup();
  return view(route, signal);
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const slow = setTimeout(() => signal.aborted || wait(), PATIENCE_MILLISECONDS);
  await useLink();
  await enter(signal, slow);
}

function wait() {
  watch(null);
  fill(main, [loading()]);
}

/**
 * A page that fails to load is tried again until it does.
 * @param {AbortSignal} signal
 * @param {number} [slow] The timer of its spinner.
 * @returns {Promise<void>}
 */
async function enter(signal, slow) {
  const asked = Date.now();
  const outcome = await load(signal).then(
    (page) => ({ page, error: null }),
    (error) => ({ page: null, error }),
  );
  clearTimeout(slow);
  if (signal.aborted) return;
  markSection();
  countProblems();
  const { page, error } = outcome;
  document.title = `${visible(page?.title ?? "Error")} · Holdfast`;
  if (!page) {
    redraw(main, [asPage(failure(error, reload))]);
    return watch({ asked, showsHealth: false, refresh: () => enter(signal) });
  }
  fill(main, page.content);
  watch({ asked, showsHealth: page.live ?? false, refresh: page.live ? refresher(signal) : countProblems });
  scrollTo(0, 0);
  if (document.activeElement !== searchBox || !searchBox.value) main.focus({ preventScroll: true });
  page.shown?.();
}

/** Of two refreshes that overlap, only the later is drawn. @param {AbortSignal} signal */
function refresher(signal) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    countProblems();
    const page = await load(signal);
    if (!signal.aborted && turn === latest) redraw(main, page.content);
  };
}

/** A used link does no harm in a browser that is signed in, and any other is told what to do by the next call. */
async function useLink() {
  const code = location.hash.match(/^#(hf_\w+)$/)?.[1];
  if (!code) return;
  remember("#/");
  await signIn(code).catch(() => {});
}

function markSection() {
  const [section = ""] = current().parts;
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section === "problems" ? "alerts" : section}` ? "page" : null;
  }
}

/** A question mark stands for a vault that cannot be asked. */
async function countProblems() {
  const count = await recent("fleet", {}).then(
    ({ totals, problems }) => totals.open_alerts + problems.length,
    () => "?",
  );
  Object.assign(fixed("#open-alerts"), { hidden: !count, textContent: count });
}

addEventListener("hashchange", show);
onSignIn(show);
startRefreshing();
startTheme();
listenForKeys();
listenToSearchBox();
guardDoubleClicks();
show();

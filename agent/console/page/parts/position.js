// Brings the user back to the same row of a page that fills in after it is shown. The browser's history holds the place.

import { debounced, fixed } from "../dom.js";

const SETTLE_MILLISECONDS = 200;

/** @param {AbortSignal} signal */
export function keepPosition(signal) {
  /** @type {{top: number, link: string | undefined} | null} */
  const saved = history.state;
  const [main, address] = [fixed("main"), location.hash];
  let link = saved?.link;

  function save() {
    if (!signal.aborted && location.hash === address) history.replaceState({ top: scrollY, link }, "");
  }
  const saveSoon = debounced(SETTLE_MILLISECONDS, save);

  /** @param {Event} event */
  function noteLink(event) {
    link = (event.target instanceof Element && event.target.closest("tbody a")?.getAttribute("href")) || link;
    if (event.type === "click") save();
    else saveSoon();
  }
  for (const type of ["click", "focusin"]) main.addEventListener(type, noteLink, { signal });
  addEventListener("scroll", saveSoon, { signal });

  /** For when the rows are in the document. @param {string | undefined} href @param {number} top */
  function goTo(href, top) {
    const row = () => href && fixed(`main tbody a[href="${CSS.escape(href)}"]`);
    const more = () => fixed("main .more:not([hidden])");
    const isShort = () => document.documentElement.scrollHeight < top + innerHeight;
    while (more() && (isShort() || (href && !row()))) more().click();
    (row() || undefined)?.focus({ preventScroll: true });
    scrollTo(0, top);
    // The clicks above have saved a place on the way.
    save();
  }

  return { isReturn: saved !== null, restore: () => saved && goTo(saved.link, saved.top), goTo };
}

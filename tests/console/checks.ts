// What must hold for every screen.

import assert from "node:assert/strict";
import axe from "axe-core";
import type { Page } from "playwright-core";

const NARROW = { width: 375, height: 700 };

export async function checkAccessibility(page: Page): Promise<void> {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const { violations }: axe.AxeResults = await page.evaluate(
    "axe.run({ preload: false, resultTypes: ['violations'] })",
  );
  const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 160)}`));
  assert.deepEqual(found, [], page.url());
}

/** At 375 px. What matches `except` may be cut short. */
export async function checkNothingIsCutOff(page: Page, except = "input, select, textarea, .unseen"): Promise<void> {
  const size = page.viewportSize();
  await page.setViewportSize(NARROW);
  const cut = await page.evaluate((except) => {
    const shown = Array.from(document.querySelectorAll("html, body *:not(svg *)")).filter(
      (element) => element.checkVisibility() && !element.closest(except),
    );
    const clipping = shown.filter(
      (element) =>
        element.scrollWidth > element.clientWidth + 1 &&
        (element.localName === "html" || getComputedStyle(element).overflowX !== "visible"),
    );
    return clipping.map((element) => element.outerHTML.slice(0, 160));
  }, except);
  const [search, theme] = await Promise.all(["#search", "#theme"].map((part) => page.locator(part).boundingBox()));
  assert.ok(theme.y < search.y + search.height, "the theme's button has a row of its own");
  await page.setViewportSize(size);
  assert.deepEqual(cut, [], page.url());
}

export async function checkScreen(page: Page): Promise<void> {
  await checkAccessibility(page);
  await checkNothingIsCutOff(page);
}

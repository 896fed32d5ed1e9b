// What the suites share: a browser, for each a vault and a page, and words for what a user does there.
// With HOLDFAST_BROWSER=firefox the page is in Firefox.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import type { Browser, Page, Route } from "playwright-core";
import { launchFirefox } from "./firefox";
import { Fleet, launch } from "./support";

export type Command = { where: string; line: string };

const IS_FIREFOX = process.env.HOLDFAST_BROWSER === "firefox";
/** Only a test that fails waits this long, however busy the machine is. */
const PATIENCE_MILLISECONDS = 180_000;

/** So that a slow machine meets no refresh, no page that goes stale and no message that goes away before it is read. */
const STOP_THE_CLOCK = `{
  const [start, startTimer] = [Date.now(), setTimeout];
  window.millisecondsPassed = 0;
  Date.now = () => start + window.millisecondsPassed;
  window.setTimeout = (action, delay, ...rest) => (delay > 5000 ? 0 : startTimer(action, delay, ...rest));
}`;

export let fleet: Fleet;
export let server: Awaited<ReturnType<Fleet["console"]>>;
export let page: Page;

let browser: Browser | undefined;
const origins = new Set<string>();
/** Uncaught errors, breaches of the page's policy, and requests to anyone but a console. */
const faults: string[] = [];

after(() => browser?.close());

/** A page that shares nothing with any other. */
export async function newPage(): Promise<Page> {
  browser ??= await (IS_FIREFOX ? launchFirefox() : launch());
  // Without a GPU, a spinner takes a core.
  const motion = IS_FIREFOX ? {} : ({ reducedMotion: "reduce" } as const);
  const context = await browser.newContext({ viewport: { width: 1200, height: 700 }, ...motion });
  context.setDefaultTimeout(PATIENCE_MILLISECONDS);
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (message) => /Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on("dialog", (dialog) => faults.push(dialog.message()));
  context.on("request", (request) => origins.has(new URL(request.url()).origin) || faults.push(request.url()));
  await context.addInitScript(STOP_THE_CLOCK);
  return context.newPage();
}

/** Gives a suite its own `fleet` and `page`. */
export function setScene(prepare: () => Promise<unknown>) {
  before(async () => {
    fleet = new Fleet();
    page = await newPage();
    await prepare();
  });
  afterEach(() => assert.deepEqual(faults.splice(0), []));
  after(async () => {
    await page?.context().close();
    await fleet.remove();
  });
}

/** It takes the place of the last one. */
export async function startConsole(host: string, ...options: string[]) {
  await server?.stop();
  server = await fleet.console(host, ...options);
  origins.add(server.origin);
}

const loaded = () => page.locator("main :is(h1, h2)").first().waitFor();

/** Starts a console, and opens its link. */
export async function signIn(host: string, ...options: string[]) {
  await startConsole(host, ...options);
  await page.goto(server.link);
  await loaded();
}

export async function reload() {
  await page.reload();
  await loaded();
}

/** Shows an address as a tab would that remembers nothing. */
export async function visit(address = "#/") {
  // Loading all the page's files again would take most of a run, but Firefox's driver has only that way.
  if (!IS_FIREFOX) await page.evaluate("import('/api.js').then((api) => api.forgetReplies())");
  await page.evaluate((address) => {
    for (const old of document.querySelectorAll("main > *, dialog, .toast")) old.remove();
    history.replaceState(null, "", address);
    dispatchEvent(new HashChangeEvent("hashchange"));
    sessionStorage.clear();
  }, address);
  await loaded();
  if (IS_FIREFOX) await reload();
}

/** Puts the page's clock forward. */
export const leaveAlone = (seconds: number) => page.evaluate(`window.millisecondsPassed += ${seconds * 1000}`);

/** Makes a call as the page would. */
export function call(name: string, body: object = {}) {
  return page.evaluate(
    async ([name, body]) => {
      const headers = { authorization: `Bearer ${localStorage.getItem("holdfast-key")}` };
      const reply = await fetch(`/api/${name}`, { method: "POST", headers, body, referrerPolicy: "strict-origin" });
      return { status: reply.status, json: await reply.json() };
    },
    [name, JSON.stringify(body)],
  );
}

/** Keeps the page's next call of this name waiting. What it returns gives that call, once it has been made. */
export async function holdBack(name: string): Promise<() => Promise<Route>> {
  let caught: (route: Route) => void;
  const held = new Promise<Route>((resolve) => {
    caught = resolve;
  });
  await page.route(`**/api/${name}`, (route) => caught(route), { times: 1 });
  return () => held;
}

/** A host's id, and those of its snapshots, oldest first. */
export async function ids(name: string): Promise<{ host: string; snapshots: string[] }> {
  const host = (await call("hosts")).json.find((host: { name: string }) => host.name === name).id;
  return { host, snapshots: (await call("host", { host })).json.map(({ id }: { id: string }) => id) };
}

export const sees = (text: string | RegExp, on = page) =>
  on.getByText(text).filter({ visible: true }).first().waitFor();
export const link = (name: string | RegExp) => page.getByRole("link", { name, exact: true }).first();
/** In the dialog, if one is open. */
export const button = (name: string | RegExp) =>
  page.locator("body:not(:has(dialog)), dialog").getByRole("button", { name, exact: true }).first();
export const row = (name: string) => page.getByRole("gridcell", { name, exact: true });
export const inFolder = (name: string) =>
  page.locator("[aria-current=location]").getByText(name, { exact: true }).waitFor();
/** Waits until the panel beside the folder has this title. */
export const panel = (title: string) => page.locator(".details h2").getByText(title, { exact: true }).waitFor();

/** Returns once the page that the link leads to is there. */
export async function follow(name: string | RegExp) {
  const top = await page.locator("main > *").first().elementHandle();
  await link(name).click();
  await page.waitForFunction((top) => !top.isConnected && !document.querySelector("main > .state .spinner"), top);
}

export async function press(...keys: string[]) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Opens an action's dialog, and returns what it says. The messages of earlier actions may cover its button. */
export async function ask(name: string | RegExp): Promise<string> {
  await page.evaluate(() => document.querySelector("#toasts").replaceChildren());
  await button(name).click();
  return page.getByRole("dialog").innerText();
}

/** As they are on the screen. */
export async function commands(): Promise<Command[]> {
  const texts = await page.locator(".command :is(small, code)").allInnerTexts();
  return texts.flatMap((where, index) => (index % 2 ? [] : { where, line: texts[index + 1] }));
}

/** How many parts of the page say that all is well. */
export const greenParts = () =>
  page.locator("main :is(.verdict.good, .badge.good, .all-clear)").filter({ visible: true }).count();

/** The path of the file that the action has the browser save. */
export async function downloaded(action: () => Promise<unknown>) {
  const [download] = await Promise.all([page.waitForEvent("download"), action()]);
  return download.path();
}

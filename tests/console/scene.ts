// What the tests of the file pages share: a vault, its console, a signed-in page, and words for what a user does there.
// With HOLDFAST_BROWSER=firefox the page is in Firefox.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { linkSync } from "node:fs";
import { after, afterEach, before } from "node:test";
import type { Browser, Page } from "playwright-core";
import { launchFirefox } from "./firefox";
import { Fleet, launch } from "./support";

export const fleet = new Fleet();
export let server: Awaited<ReturnType<Fleet["console"]>>;
export let page: Page;

/** `prepare` makes the vault, which the host `web` then opens. */
export function setScene(prepare: () => Promise<void> | void) {
  const faults: string[] = [];
  let browser: Browser;
  before(async () => {
    browser = await (process.env.HOLDFAST_BROWSER === "firefox" ? launchFirefox() : launch());
    const context = await browser.newContext({ viewport: { width: 1200, height: 700 } });
    context.setDefaultTimeout(60_000);
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on("console", (message) => /Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    context.on("dialog", (dialog) => faults.push(dialog.message()));
    context.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(request.url()));
    page = await context.newPage();
    await prepare();
    await startConsole("web");
  });
  afterEach(() => assert.deepEqual(faults.splice(0), []));
  after(async () => {
    await Promise.all([browser?.close(), server?.stop()]);
    fleet.remove();
  });
}

export async function startConsole(host: string) {
  server = await fleet.console(host);
  await page.goto(server.link);
  await page.locator("#search").waitFor();
  await page.waitForFunction(() => localStorage.length > 0);
}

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

/** A host's id, and those of its snapshots, oldest first. */
export async function ids(name: string): Promise<{ host: string; snapshots: string[] }> {
  const host = (await call("hosts")).json.find((host: { name: string }) => host.name === name).id;
  return { host, snapshots: (await call("host", { host })).json.map(({ id }: { id: string }) => id) };
}

/** Loads an address in a tab that remembers nothing. */
export async function visit(hash: string) {
  await page.evaluate((hash) => {
    history.replaceState(null, "", hash);
    addEventListener("pagehide", () => sessionStorage.clear());
  }, hash);
  await page.reload();
  await page.locator("main h1").waitFor();
}

export const sees = (text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor();
export const follow = (name: string) => page.getByRole("link", { name, exact: true }).first().click();
export const button = (name: string) => page.getByRole("button", { name, exact: true }).last();
export const row = (name: string) => page.getByRole("gridcell", { name, exact: true });
export const inFolder = (name: string) =>
  page.locator("[aria-current=location]").getByText(name, { exact: true }).waitFor();
/** Waits until the panel beside the folder has this title. */
export const panel = (title: string) => page.locator(".details h2").getByText(title, { exact: true }).waitFor();

export async function press(...keys: string[]) {
  for (const key of keys) await page.keyboard.press(key);
}

/** The path of the file that the action has the browser save. */
export async function downloaded(action: () => Promise<unknown>) {
  const [download] = await Promise.all([page.waitForEvent("download"), action()]);
  return download.path();
}

export const namesInZip = (path: string) => execFileSync("unzip", ["-Z1", path]).toString().trim().split("\n");

/** Options for tar with which the backup misses `name`, which becomes a hard link that leads out of the archive. */
export function unreadable(host: string, name: string) {
  linkSync(fleet.path(host, name), fleet.path(host, "0-link"));
  return ["-P", "--sort=name", "--transform", "s,^./0-link$,../0-link,RS"];
}

/** Backs up a host's folder as a job, or as a one-off if there is no name. */
export function backUpFolder(host: string, folder: string, as: string, name?: string, ...forTar: string[]) {
  const tar = ["tar", "-C", fleet.path(host, folder), "-cf", "-", ...forTar, "."];
  const options = ["--host", host, ...(name ? ["--name", name] : []), "--from-tar", "--as", as];
  fleet.run(host, "backup", ...options, "--stdin-from-command", "--", ...tar);
}

// The console's page in headless Chromium, against the real binary.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  downloaded,
  fleet,
  follow,
  holdBack,
  inFolder,
  link,
  newPage,
  page,
  reload,
  row,
  sees,
  server,
  setScene,
  startConsole,
  visit,
} from "../scene";
import { missing } from "../support";

const HOSTILE_HOST = `<img src=x onerror=alert(1)>"'\u202e`;
/** As stored, and as shown. */
const HOSTILE_NAMES: [Buffer, string][] = [
  [Buffer.from("<img src=x onerror=alert(1)>.html"), "<img src=x onerror=alert(1)>.html"],
  [Buffer.from(`"';&amp;%41?a=b#c\\`), `"';&amp;%41?a=b#c\\`],
  [Buffer.from("two\r\nlines"), "two\\r\\nlines"],
  [Buffer.from("invoice\u202efdp.exe"), "invoice\\u{202e}fdp.exe"],
  [Buffer.from("caf\xe9", "latin1"), "caf\\xe9"],
];
const MANY = 3000;

const selected = (name: string) => page.getByRole("row", { selected: true }).getByText(name, { exact: true }).waitFor();

async function browse(host: string) {
  await visit();
  await follow(host);
  await follow("Browse files");
  await page.getByRole("grid").waitFor();
}

function makeHistory() {
  fleet.hoursAgo = 120;
  fleet.write("web", "plan.txt", "first");
  fleet.write("web", "old budget.ods", "lost");
  fleet.write("web", "docs/readme", "hello");
  fleet.backup("web", "/srv");
  for (const index of [1, 2, 3, 4])
    fleet.write("laptop", `text${index}`, randomBytes(100).toString("hex").repeat(4000));
  fleet.backup("laptop", "/home");
  fleet.write(HOSTILE_HOST, "unread", "");
  for (const [name] of HOSTILE_NAMES) {
    const folder = Buffer.concat([Buffer.from(fleet.path(HOSTILE_HOST, "/")), name]);
    mkdirSync(folder);
    writeFileSync(Buffer.concat([folder, Buffer.from("/"), name]), name);
  }
  fleet.backup(HOSTILE_HOST, "/x", ...missing("unread"));
  fleet.run("web", "maintain");

  fleet.hoursAgo = 1;
  fleet.write("web", "plan.txt", "the second");
  rmSync(fleet.path("web", "old budget.ods"));
  for (let index = 1; index <= MANY; index++) fleet.write("web", `many/entry${index}`, "");
  fleet.backup("web", "/srv");
  for (const index of [1, 2, 3, 4]) fleet.write("laptop", `text${index}`, randomBytes(800_000));
  fleet.backup("laptop", "/home");
  fleet.hoursAgo = 0;
}

setScene(async () => {
  fleet.hoursAgo = 121;
  fleet.run("web", "init", "--host", "web");
  await startConsole("web");
});

test("a link signs one browser in, and a waiting tab carries on", async () => {
  await page.goto(`${server.origin}/#/tickets`);
  await sees("This browser is not signed in");
  const tab = await page.context().newPage();
  await tab.goto(server.link);
  await sees("is overdue: it has no backup", tab);
  assert.equal(tab.url(), `${server.origin}/#/`);
  await tab.close();
  await sees("There are no tickets");
  assert.deepEqual(await page.context().cookies(), []);
  await page.keyboard.press("a");
  await page.getByRole("heading", { name: "Alerts" }).waitFor();

  const stranger = await newPage();
  await stranger.goto(server.link);
  await sees("This browser is not signed in", stranger);
  await stranger.goto(await server.newLink());
  await sees("is overdue: it has no backup", stranger);
  await stranger.context().close();
  makeHistory();
});

test("the overview puts trouble first, and its charts can be read by keyboard", async () => {
  await visit();
  await sees("Needs attention: 2 problems");
  const states = await page.locator("tbody .badge").allTextContents();
  assert.deepEqual(states, ["Possible ransomware", "Overdue", "Backed up"]);
  const growth = page.locator("section", { hasText: "Growth" });
  const now = await growth.locator(".readout b").textContent();
  await growth.getByRole("group").press("Home");
  assert.match(now ?? "", /MiB/);
  assert.match((await growth.locator(".readout b").textContent()) ?? "", /KiB/);
  await page.keyboard.press("f");
  await page.keyboard.type("ransom");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "laptop" }).waitFor();
  await sees("Held");
  assert.deepEqual([await page.locator(".plot rect").count(), await page.locator(".plot rect.bad").count()], [2, 1]);
});

test("a rewrite alert leads to the files from before it", async () => {
  await follow("Overview");
  await follow(/^Alerts/);
  await follow(/rewrote/);
  await follow("Open the last good snapshot");
  await row("text1").click();
  assert.match(readFileSync(await downloaded(() => page.keyboard.press("d")), "utf8"), /^[0-9a-f]+$/);
});

test("hostile names stay text, survive a reload, and download", async () => {
  await browse(`<img src=x onerror=alert(1)>"'\\u{202e}`);
  await sees("missed 1 path");
  for (const [stored, shown] of HOSTILE_NAMES) {
    await follow(shown);
    await inFolder(shown);
    await page.reload();
    await row(shown).click();
    assert.deepEqual(readFileSync(await downloaded(() => page.keyboard.press("d"))), stored);
    assert.equal(await page.locator("main img, #toasts img").count(), 0);
    await page.goBack();
    await selected(shown);
  }
});

test("a long folder is windowed, and works by keyboard and by deep link", async () => {
  await browse("web");
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await sees("3,000 entries");
  await page.keyboard.press("End");
  await selected(`entry${MANY}`);
  assert.ok((await page.getByRole("row").count()) < 50);
  await page.keyboard.press("ArrowUp");
  await page.waitForURL(/at=entry2999/);
  await page.reload();
  await selected("entry2999");
  await page.keyboard.press("f");
  await page.keyboard.type("RY123");
  await sees("11 of 3,000 entries");
  await page.getByRole("button", { name: "Name" }).click();
  await page.locator("#row-0", { hasText: "entry1239" }).waitFor();
  await page.keyboard.press("Backspace");
  await selected("many");
  await page.goBack();
  await sees("11 of 3,000 entries");
  await page.keyboard.press("[");
  await sees("This snapshot does not have that path");
});

test("each version of a file downloads, and a folder as a zip", async () => {
  await browse("web");
  await row("plan.txt").click();
  await sees("2 versions");
  const older = page.getByRole("button", { name: /Download the version/ }).last();
  assert.equal(readFileSync(await downloaded(() => older.click()), "utf8"), "first");
  await sees("Sent plan.txt");
  await row("docs").click();
  const zip = await downloaded(() => page.getByRole("button", { name: "Download zip" }).click());
  assert.equal(execFileSync("unzip", ["-p", zip, "readme"]).toString(), "hello");
});

test("search finds a deleted file, and a ticket for it works until it is revoked", async () => {
  await page.keyboard.press("/");
  await page.keyboard.type("no such name\n");
  await sees("Nothing matches in 5 snapshots");
  await page.keyboard.press("/");
  await page.keyboard.type("BUDGET\n");
  await sees("Gone since");
  await follow("old budget.ods");
  await selected("old budget.ods");
  await page.keyboard.press("s");
  await page.getByLabel("Label").fill("<i>audit</i>");
  await page.keyboard.press("Enter");
  const ticket = await page.getByRole("textbox", { name: "Ticket" }).inputValue();
  const download = () => fleet.run("stranger", "download", ticket, "--target", "got");
  download();
  assert.equal(readFileSync(join(fleet.root, "got/old budget.ods"), "utf8"), "lost");
  await page.keyboard.press("Escape");
  await follow("Tickets");
  await sees("<i>audit</i>");
  await page.getByRole("button", { name: "Revoke" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Revoke" }).click();
  await page.getByRole("cell", { name: "Revoked" }).waitFor();
  assert.throws(download, { status: 12 });
});

test("it follows the system's theme until told otherwise, and fits a narrow window", async () => {
  const isDark = () => page.evaluate(() => /^rgb\(\d\d,/.test(getComputedStyle(document.body).backgroundColor));
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await page.getByRole("button", { name: /light and dark/ }).click();
  await page.setViewportSize({ width: 360, height: 700 });
  await reload();
  for (const open of [visit, () => browse("web")]) {
    await open();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
  assert.equal(await isDark(), false);
});

test("waiting, a failed call and a stopped console each say so", async () => {
  await visit();
  const held = await holdBack("tickets");
  await link("Tickets").click();
  await sees("Loading…");
  await (await held()).fulfill({ status: 502, json: { message: "the vault is out of reach" } });
  await sees("The vault is out of reach");
  await page.getByRole("button", { name: "Try again" }).click();
  await sees("<i>audit</i>");
  await page.goto(`${server.origin}/#/hosts/absent`);
  await sees("This vault has no such host");
  assert.equal(await server.stop(), 0);
  await link("Tickets").click();
  await sees("The console has stopped");
});

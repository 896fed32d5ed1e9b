// The screens about files are accessible and fit a phone. The tests of the other screens check those as they go.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { checkScreen } from "../checks";
import { button, call, fleet, follow, ids, page, panel, press, row, sees, setScene, signIn, visit } from "../scene";

setScene(async () => {
  fleet.run("web", "init", "--host", "web");
  fleet.run("web", "alerts", "set", "--rewrite-min", "1K");
  fleet.write("web", "budget.txt", "figures");
  fleet.fill("web", "text");
  fleet.backup("web", "/srv");
  rmSync(fleet.path("web", "budget.txt"));
  fleet.fill("web", "noise");
  fleet.backup("web", "/srv");
  fleet.backup("web", "/srv");
  await signIn("web");
});

test("a folder in doubt with its marks in the picker, the changes and a search", async () => {
  const { host, snapshots } = await ids("web");
  await visit(`#/files/${host}/latest`);
  await sees("This snapshot is in doubt");
  await checkScreen(page);
  const options = await page.locator(".picker option").allTextContents();
  const marks = options.map((text) => text.match(/In doubt|Possible ransomware|Last good/)?.[0]).filter(Boolean);
  assert.deepEqual(marks, ["In doubt", "Possible ransomware", "Last good"]);
  await row("file1").click();
  await sees("2 versions");
  assert.deepEqual(await page.locator(".versions .badge").allInnerTexts(), ["In doubt", "Last good"]);
  await press("s");
  await page.getByRole("dialog").getByText("This snapshot is in doubt").waitFor();
  await visit(`#/changes/${snapshots[0]}/${snapshots[1]}`);
  await sees("budget.txt");
  await checkScreen(page);
  await visit("#/search?q=budget");
  await sees("Gone since");
  await checkScreen(page);
});

test("a search leads to the last good version, and a restore from a snapshot in doubt asks and is not green", async () => {
  const { host, snapshots } = await ids("web");
  await visit("#/search?q=file1");
  await sees("1 result in");
  await sees("Later versions in doubt");
  await follow("file1");
  await sees("This is the last good snapshot");

  const request = { host, snapshot: snapshots[2], path: "/srv", folder: fleet.path("doubtful") };
  assert.equal((await call("start-restore", request)).status, 409);
  await visit(`#/files/${host}/latest`);
  await press("r");
  await sees("Open the last good one instead");
  await page.waitForFunction(() => document.querySelector<HTMLInputElement>("dialog input:not([type])")?.value);
  await page.getByLabel("Folder", { exact: true }).fill(request.folder);
  await page.getByLabel("Restore from it all the same").check();
  await checkScreen(page);
  await button("Restore").click();
  await sees("Restored, but in doubt");
  assert.equal(await page.locator("main .good").count(), 0);
});

test("previewing, sharing and restoring a file, the tickets, the restores and the keys", async () => {
  const { host, snapshots } = await ids("web");
  await visit(`#/files/${host}/${snapshots[0]}`);
  for (const [key, text] of Object.entries({ p: "figures", "?": "Read a chart", s: "It works for" })) {
    await press("Escape");
    await row("budget.txt").click();
    await panel("budget.txt");
    await press(key);
    await sees(text);
    await checkScreen(page);
  }
  await page.getByRole("button", { name: "Make a ticket" }).click();
  await sees("The ticket is ready");
  await checkScreen(page);
  await press("Escape");
  await row("budget.txt").click();
  await press("r");
  await page.waitForFunction(() => document.querySelector<HTMLInputElement>("dialog input")?.value);
  await page.getByLabel("Folder", { exact: true }).fill(fleet.path("restored"));
  await checkScreen(page);
  await press("Enter");
  await page.getByRole("heading", { name: "Restored", exact: true }).waitFor();
  await checkScreen(page);
  for (const address of ["#/restores", "#/tickets"]) {
    await visit(address);
    await checkScreen(page);
  }
});

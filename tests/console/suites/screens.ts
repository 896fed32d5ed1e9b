// The screens about files are accessible and fit a phone. The tests of the other screens check those as they go.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { checkScreen } from "../checks";
import { fleet, ids, page, panel, press, row, sees, setScene, signIn, visit } from "../scene";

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
  const doubted = (await page.locator(".versions li").allInnerTexts()).map((text) => text.includes("In doubt"));
  assert.deepEqual(doubted, [true, false]);
  await press("s");
  await page.getByRole("dialog").getByText("This snapshot is in doubt").waitFor();
  await visit(`#/changes/${snapshots[0]}/${snapshots[1]}`);
  await sees("budget.txt");
  await checkScreen(page);
  await visit("#/search?q=budget");
  await sees("Gone since");
  await checkScreen(page);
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

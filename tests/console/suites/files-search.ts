// Search finds what is there and says what became of it, and the page of changes says what happened in between.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { button, fleet, follow, ids, inFolder, page, panel, press, sees, setScene, signIn, visit } from "../scene";

setScene(async () => {
  function write(...names: string[]) {
    for (const name of names) fleet.write("web", name, name);
  }
  fleet.run("web", "init", "--host", "web");
  write("old/forgotten");
  fleet.backUpFolder("web", "old", "/old");
  rmSync(fleet.path("web", "old"), { recursive: true });
  write(
    "Éclair 26.txt",
    "zebra 26.txt",
    "apple 26.txt",
    "cafe\u0301",
    "why? [draft].txt",
    "deleted",
    "locked",
    "db/log",
    "docs/big.iso",
  );
  for (let index = 1; index <= 130; index++) write(`many/entry${index}`);
  const job = (...forTar: string[]) => fleet.backUpFolder("web", "", "/srv", "site", "--exclude=*.iso", ...forTar);
  fleet.backUpFolder("web", "docs", "/srv/docs");
  job();
  write("docs/brief");
  fleet.backUpFolder("web", "docs", "/srv/docs");
  for (const name of ["deleted", "docs/brief"]) rmSync(fleet.path("web", name));
  fleet.write("web", "db/log", randomBytes(300_000));
  write("db/new");
  job(...fleet.unreadable("web", "locked"));
  fleet.write("laptop", "deleted too", "");
  fleet.backup("laptop", "/home");
  await signIn("web");
});

/** Each result's name, with what became of it. */
async function search(text: string) {
  await page.locator("#search input").fill(text);
  await press("Enter");
  await page.waitForFunction((title) => document.title.startsWith(`${title} · `), text);
  await sees(/results? in|Nothing matches/);
  const describe = (result: Element) =>
    Array.from(result.querySelectorAll("a, .badge"), (part) => part.textContent?.replace(/ [\d-]{10}$/, "")).join(": ");
  return Promise.all((await page.locator(".result").all()).map((result) => result.evaluate(describe)));
}

test("letter case, accents and wildcards in a name hide nothing, and results are in the order of the alphabet", async () => {
  assert.deepEqual(await search("éclair 26.*"), ["Éclair 26.txt"]);
  assert.deepEqual(await search("CAFE"), ["cafe\u0301"]);
  assert.deepEqual(await search("why? [dr"), ["why? [draft].txt"]);
  assert.deepEqual(await search("26."), ["apple 26.txt", "Éclair 26.txt", "zebra 26.txt"]);
});

test("a file is gone only if a later backup looked for it and could have read it", async () => {
  assert.deepEqual(await search("deleted"), ["deleted too", "deleted: Gone since"]);
  assert.deepEqual(await search("locked"), ["locked: Missed by the last backup"]);
  await sees("hard link");
  assert.deepEqual(await search("docs/b"), ["big.iso", "brief: Gone since"]);
});

test("the same search runs again, says that it skipped the trash, and the bar's searches all hosts", async () => {
  const { host, snapshots } = await ids("web");
  assert.deepEqual(await search("forgotten"), ["forgotten"]);
  fleet.run("web", "forget", snapshots[0]);
  await button("Search").click();
  await sees("This skipped 1 snapshot in the trash");
  await sees("Nothing matches");
  await follow("Search the trash too");
  await page.locator(".result", { hasText: "In the trash" }).waitFor();
  await visit(`#/search?q=delete&host=${host}`);
  await sees("1 result in");
  assert.equal((await search("deleted")).length, 2);
});

test("Back and a reload lead to the same result, at the same height", async () => {
  await search("entry");
  await page.getByRole("button", { name: /Show more/ }).click();
  await page.getByRole("link", { name: "entry120" }).scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  await follow("entry120");
  await panel("entry120");
  for (const comeBack of [() => page.goBack(), () => page.reload()]) {
    await comeBack();
    await page.locator("a:focus", { hasText: "entry120" }).waitFor();
    assert.equal(await page.evaluate(() => scrollY), top);
  }
});

test("the changes between two snapshots lead down to the file that grew, and a missed file is not removed", async () => {
  const { host, snapshots } = await ids("web");
  await visit(`#/files/${host}/${snapshots[4]}`);
  await press("c");
  await sees("What changed");
  await visit(`#/changes/${snapshots[2]}/${snapshots[4]}`);
  await sees("and 1 that the backup missed");
  const rows = await page.locator("tbody tr").allInnerTexts();
  assert.deepEqual(
    rows.map((text) =>
      text
        .replace(/\s+/g, " ")
        .replace(/ it is a hard link.* archive/, "")
        .trim(),
    ),
    [
      "db 1 added 1 changed 6 B 293 KiB +293 KiB",
      "deleted Removed 7 B −7 B",
      "0-link Added 6 B +6 B",
      "locked Missed by the backup",
    ],
  );
  assert.match(await page.locator(".heaviest").innerText(), /db.*log\s+293 KiB/s);
  await page.locator("tbody").getByRole("link", { name: "db" }).click();
  await inFolder("db");
  await page.locator("tbody").getByRole("link", { name: "log" }).click();
  await panel("log");
  await sees("2 versions");
  await page.evaluate((hash) => location.assign(hash), `#/changes/${snapshots[2]}/${"0".repeat(32)}`);
  await sees("There is no such snapshot");
});

test("what became of a file is in sight at 375 pixels", async () => {
  await page.setViewportSize({ width: 375, height: 700 });
  await search("deleted");
  const isWhole = (badge: Element) =>
    badge.getBoundingClientRect().right <= (badge.closest(".result")?.getBoundingClientRect().right ?? 0);
  await sees("Gone since");
  assert.ok(await page.getByText("Gone since").evaluate(isWhole));
});

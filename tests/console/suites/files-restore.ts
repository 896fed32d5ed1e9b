// Getting files out of the console: restores, previews, archives and tickets.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  button,
  call,
  downloaded,
  fleet,
  follow,
  holdBack,
  ids,
  page,
  panel,
  press,
  row,
  sees,
  server,
  setScene,
  signIn,
  visit,
} from "../scene";

const HOSTILE = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script>\n\t<image href="/x"/>\u202e</svg>';
const GIF = Buffer.from("R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs=", "base64");

function paint(type: string) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 30, height: 20 });
  canvas.getContext("2d")?.fillRect(0, 0, 30, 20);
  return canvas.toDataURL(type).split(",")[1];
}

setScene(async () => {
  fleet.run("web", "init", "--host", "web");
  for (const name of ["a", "b", "c", "docs/readme", "part/locked", "part/read"]) fleet.write("web", name, name);
  mkdirSync(fleet.path("web", "empty"));
  for (let index = 0; index < 25; index++) fleet.write("web", `odd/back\\slash${index}`, "");
  execFileSync("mkfifo", [fleet.path("web", "odd/pipe")]);
  for (const type of ["png", "jpeg", "webp"])
    fleet.write("web", `look/${type}`, Buffer.from(await page.evaluate(paint, `image/${type}`), "base64"));
  fleet.write("web", "look/gif", GIF);
  fleet.write("web", "look/huge", Buffer.concat([GIF.subarray(0, 6), Buffer.alloc(4, 0xff), GIF.subarray(10)]));
  fleet.write("web", "look/drawing.svg", HOSTILE);
  fleet.write("web", "look/long", `x${"é".repeat(140_000)}`);
  fleet.write("web", "look/locked.jpg", Buffer.alloc(100, "\x00\x9f", "latin1"));
  fleet.backup("web", "/srv", ...fleet.unreadable("web", "part/locked"));
  await signIn("web");
});

async function select(folder: string, ...names: string[]) {
  await visit(`#/files/${(await ids("web")).host}/latest${folder}`);
  for (const name of names) await row(name).click({ modifiers: ["Control"] });
}

async function restoreInto(folder: string) {
  await press("r");
  await page.waitForFunction(() => document.querySelector<HTMLInputElement>("dialog input")?.value);
  assert.ok(!existsSync(await page.getByLabel("Folder", { exact: true }).inputValue()));
  await page.getByLabel("Folder", { exact: true }).fill(folder);
  await press("Enter");
}

const verdict = (title: string) => page.getByRole("heading", { name: title, exact: true }).waitFor();
const filesIn = (folder: string) => readdirSync(folder, { recursive: true }).sort();

test("a restore writes exactly the selection, is recorded, and its result can be read later", async () => {
  const folder = join(fleet.root, "got");
  await select("/srv", "a", "c", "docs", "empty");
  await restoreInto("relative");
  await sees("Give the folder's whole path");
  await page.getByLabel("Folder", { exact: true }).fill(join(fleet.root, "vault/new"));
  await press("Enter");
  await sees("is inside the vault");
  await page.getByLabel("Folder", { exact: true }).fill(folder);
  await press("Enter");
  await verdict("Restored");
  assert.deepEqual(filesIn(folder), ["a", "c", "docs", "docs/readme", "empty"]);
  assert.deepEqual(
    [readFileSync(join(folder, "docs/readme"), "utf8"), statSync(folder).mode & 0o777],
    ["docs/readme", 0o700],
  );
  assert.match(fleet.run("web", "report", "--json"), /"action": ?"restore"/);
  await visit("#/restores");
  await follow("4 entries of /srv");
  await sees("3 files");
});

test("a file that differs is kept and makes the restore incomplete, until the user has it replaced", async () => {
  const folder = join(fleet.root, "got");
  writeFileSync(join(folder, "a"), "mine");
  await select("/srv", "a", "b");
  await restoreInto(folder);
  await verdict("Incomplete");
  await page.locator("section", { hasText: "tick “Replace files" }).getByText("/srv/a", { exact: true }).waitFor();
  assert.deepEqual(
    ["a", "b"].map((name) => readFileSync(join(folder, name), "utf8")),
    ["mine", "b"],
  );
  await button("Restore again…").click();
  await page.getByLabel("Replace files that differ").check();
  await button("Restore and replace").click();
  await verdict("Restored");
  assert.equal(readFileSync(join(folder, "a"), "utf8"), "a");
});

test("a folder that the backup could not read whole is not restored with success", async () => {
  await select("/srv/part");
  await restoreInto(join(fleet.root, "part"));
  await verdict("Incomplete");
  await sees("/srv/part/locked: the backup missed it");
  assert.deepEqual(filesIn(join(fleet.root, "part")), ["read"]);
});

test("a vault that has been moved is not called damaged", async (context) => {
  await select("/srv/part", "read");
  renameSync(fleet.vault, `${fleet.vault}.moved`);
  context.after(() => renameSync(`${fleet.vault}.moved`, fleet.vault));
  await restoreInto(join(fleet.root, "moved"));
  await sees("the vault's folder is gone");
  assert.doesNotMatch(await page.locator("body").innerText(), /damaged/);
});

test("text and pictures are previewed as inert content, within limits", async () => {
  await select("/srv/look");
  const shown = {
    png: "30 × 20",
    jpeg: "30 × 20",
    webp: "30 × 20",
    gif: "1 × 1",
    huge: "over 64 megapixels",
    long: "Only the first 256 KiB",
    "locked.jpg": "neither text nor",
    "drawing.svg": "<script>",
  };
  for (const [name, text] of Object.entries(shown)) {
    await row(name).click();
    await press("p");
    await page.getByRole("dialog").getByText(text).waitFor();
    assert.equal(await page.locator("dialog :is(img, iframe, script, image, a)").count(), 0);
    if (name === "drawing.svg")
      assert.equal(await page.locator("pre").textContent(), HOSTILE.replace("\u202e", "\\u{202e}"));
    if (name === "long") assert.doesNotMatch((await page.locator("pre").textContent()) ?? "", /\ufffd/);
    await press("Escape");
  }
});

test("a zip's warning names what it lacks, apart from what it renames", async () => {
  await select("/srv", "odd");
  await downloaded(() => press("d"));
  await sees("odd.zip lacks 1 path");
  assert.match(await page.locator(".toast ul").first().innerText(), /^\/srv\/odd\/pipe: [^\n]*$/);
  await sees("and 22 more");
});

test("a ticket opens exactly the selection, and the list says what and when, and stays up to date", async () => {
  await select("/srv", "b", "docs");
  await press("s");
  await button("Make a ticket").click();
  const ticket = await page.getByRole("textbox", { name: "Ticket" }).inputValue();
  fleet.run("stranger", "download", ticket, "--target", "shared");
  assert.deepEqual(filesIn(join(fleet.root, "shared")), ["b", "docs", "docs/readme"]);
  await press("Escape");

  await select("/srv", "c");
  const held = await holdBack("share");
  await press("s");
  await button("Make a ticket").click();
  await press("Escape");
  await follow("Tickets");
  await sees("2 entries of /srv");
  await sees("2 files (12 B)");
  await sees(/made \d{4}-\d\d-\d\d \d\d:\d\d/);
  await (await held()).continue();
  await page.locator("tr", { hasText: "/srv/c" }).getByText("Revoke").waitFor();
  await press("Escape");
  await page.setViewportSize({ width: 375, height: 700 });
  assert.ok(await page.locator("tbody code").first().isVisible());
  assert.equal(await page.locator(".table").evaluate((table) => table.scrollWidth - table.clientWidth), 0);
  await page.setViewportSize({ width: 1200, height: 700 });
  await follow("/srv/c");
  await panel("c");
});

test("a restore that is cancelled, or that outlives its console, is never a success", async (context) => {
  // A restore waits for whoever has locked its folder, and so stays under way for as long as the test needs.
  const folder = join(fleet.root, "locked");
  mkdirSync(folder);
  const holder = spawn("flock", [folder, "sh", "-c", "echo; exec cat"]);
  context.after(() => holder.stdin.end());
  await once(holder.stdout, "data");
  async function start() {
    await select("/srv", "docs");
    await restoreInto(folder);
    await sees("waiting for another restore");
    return new URL(page.url()).hash;
  }
  await visit(await start());
  await verdict("Restoring");
  await button("Cancel").click();
  await verdict("Cancelled");
  for (const signal of ["SIGINT", "SIGKILL"]) {
    const address = await start();
    process.kill(server.pid ?? assert.fail(), signal);
    await verdict("Not known to have finished");
    await signIn("web");
    await visit(address);
    await verdict("Cut short");
  }
  assert.deepEqual(filesIn(folder), []);
});

test("a key for one machine browses, searches, compares, shares and restores only that machine", async () => {
  fleet.write("laptop", "letter", "before the key");
  fleet.backup("laptop", "/home");
  writeFileSync(join(fleet.root, "request"), fleet.run("laptop", "key", "request"));
  fleet.run("web", "key", "add", "alice", "--host", "laptop", "--request-file", "request");
  for (const text of ["first", "second"]) {
    fleet.write("laptop", "letter", text);
    fleet.backup("laptop", "/home");
  }
  const other = await ids("web");
  await signIn("laptop");
  assert.notEqual(
    (
      await call("start-restore", {
        host: other.host,
        snapshot: other.snapshots[0],
        path: "/",
        folder: join(fleet.root, "no"),
      })
    ).status,
    200,
  );
  await visit("#/search?q=e");
  await sees("2 results in 2 snapshots");
  await follow("letter");
  await sees("2 versions");
  await press("s");
  await button("Make a ticket").click();
  await sees("The ticket is ready");
  await press("Escape");
  await restoreInto(join(fleet.root, "own"));
  await verdict("Restored");
  assert.equal(readFileSync(join(fleet.root, "own/letter"), "utf8"), "second");
  await visit(`#/changes/${(await ids("laptop")).snapshots.join("/")}`);
  await sees("+1 B");
  await follow("Tickets");
  await sees("/home/letter");
  assert.equal(await page.locator("tbody tr").count(), 1);
});

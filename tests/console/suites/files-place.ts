// The file view keeps the user's place, and acts on exactly what is selected.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { test } from "node:test";
import {
  button,
  call,
  downloaded,
  fleet,
  follow,
  holdBack,
  ids,
  inFolder,
  page,
  panel,
  press,
  row,
  sees,
  setScene,
  signIn,
  visit,
} from "../scene";

const MANY = 700;

setScene(async () => {
  fleet.run("web", "init", "--host", "web");
  for (const name of ["zebra", "Éclair 26.txt", "apple", "plan.txt", "docs/deep/deeper/readme"])
    fleet.write("web", `srv/${name}`, name);
  for (let index = 1; index <= MANY; index++) fleet.write("web", `srv/many/entry${index}`, `${index}`);
  fleet.backUpFolder("web", "srv", "/srv", "site");
  rmSync(fleet.path("web", "srv/apple"));
  fleet.write("web", "srv/new.txt", "new");
  fleet.backUpFolder("web", "srv", "/srv", "site");
  fleet.write("web", "mail/inbox", "hello");
  fleet.backUpFolder("web", "mail", "/var/mail", "mail");
  await signIn("web");
});

async function open(path: string) {
  await visit(`#/files/${(await ids("web")).host}/latest${path}`);
  await page.getByRole("grid").waitFor();
}

const saved = async (action: () => Promise<unknown>) => readFileSync(await downloaded(action), "utf8");
const namesInZip = (path: string) => execFileSync("unzip", ["-Z1", path]).toString().trim().split("\n");
const scrollTop = () => page.getByRole("grid").evaluate((grid) => grid.scrollTop);
const shownSnapshot = async (id: string) =>
  page.locator(`option[selected][value="${id}"]`).waitFor({ state: "attached" });

test("the selection outlasts sorting and filtering, and Esc leaves the filter and then clears it", async () => {
  await open("/srv");
  const names = await page.locator(".canvas bdi").allTextContents();
  assert.deepEqual(names, ["docs", "many", "Éclair 26.txt", "new.txt", "plan.txt", "zebra"]);
  await row("plan.txt").click();
  await button("Size").click();
  await page.locator("[aria-sort=descending]").waitFor();
  await press("f");
  await page.keyboard.type("eclair");
  await sees("1 of 6 entries");
  await press("Escape");
  assert.equal(await saved(() => press("d")), "plan.txt");
  await press("s");
  await page.getByRole("dialog").getByText("/srv/plan.txt").waitFor();
  await press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await panel("plan.txt");
  await press("Escape");
  await panel("srv");
  assert.equal(await page.getByLabel("Filter this folder").inputValue(), "eclair");
});

test("a key that acts on a row waits for it, and does nothing if the row does not come", async () => {
  await open("/srv/many");
  await page.route("**/api/folder", (route) => route.fulfill({ status: 502, json: { message: "out of reach" } }));
  await press("End", "d");
  await sees("Nothing was done");
  await page.unrouteAll();

  await open("/srv/many");
  const held = await holdBack("folder");
  const contents = await saved(async () => {
    await press("End", "d");
    await panel("Selecting…");
    await (await held()).continue();
  });
  assert.equal(contents, `${MANY}`);
});

test("order, filter, selection and scrolling outlast going up, another snapshot and a reload", async () => {
  const { snapshots } = await ids("web");
  await open("/srv/many?desc=1&filter=1");
  await press("PageDown", "PageDown", "PageDown", "Shift+ArrowDown", "Control+ArrowDown", "Control+ArrowDown", "Space");
  await panel("3 selected");
  // The address follows the keys after a pause.
  await page.waitForURL(new RegExp(`at=${await page.locator("[aria-selected=true] bdi").last().textContent()}&`));
  const state = async () => [
    await scrollTop(),
    await page.locator("[aria-selected=true] bdi").allTextContents(),
    page.url().split("?")[1],
  ];
  const before = await state();
  assert.ok(Number(before[0]) > 0);
  const isAsBefore = async () => {
    await panel("3 selected");
    assert.deepEqual(await state(), before);
  };
  await press("Backspace");
  await panel("many");
  await press("Enter");
  await isAsBefore();
  await page.reload();
  await isAsBefore();
  await press("[");
  await shownSnapshot(snapshots[0]);
  await press("]");
  await shownSnapshot(snapshots[1]);
  await isAsBefore();
  await follow("srv");
  await panel("many");
  await page.goBack();
  await isAsBefore();
});

test("a selected file that another snapshot lacks does not become the whole folder", async () => {
  await open("/srv?at=new.txt");
  await press("[");
  await sees("This is not in this snapshot");
  await press("d");
  await sees("This snapshot does not have what is selected");
  await press("]");
  await row("new.txt").waitFor();
  assert.equal(await saved(() => press("d")), "new");
});

test("a download has exactly the entries that the mouse or the keys selected", async () => {
  await open("/srv");
  await row("zebra").click();
  await row("docs").click({ modifiers: ["Control"] });
  await page.locator(".row", { hasText: "new.txt" }).locator(".select").click();
  await row("plan.txt").click({ modifiers: ["Control", "Shift"] });
  const folders = ["docs/", "docs/deep/", "docs/deep/deeper/", "docs/deep/deeper/readme"];
  assert.deepEqual(namesInZip(await downloaded(() => press("d"))), [...folders, "new.txt", "plan.txt", "zebra"]);

  await open("/srv/many?filter=3");
  const wanted = Array.from({ length: MANY }, (_, index) => `entry${index + 1}`).filter((name) => name.includes("3"));
  assert.deepEqual(namesInZip(await downloaded(() => press("Control+a", "d"))), wanted.sort());

  const { host, snapshots } = await ids("web");
  const place = { host, snapshot: snapshots[1], path: "/srv", archive: "zip" };
  for (const [names, status] of [
    [[], 400],
    [[""], 400],
    [["docs/deep"], 400],
    [["%2E%2E"], 400],
    [["zebra", "apple"], 404],
  ] as const) {
    assert.equal((await call("download", { ...place, names })).status, status, names.join());
  }
});

test("each job has its own folder, and a bookmark of the latest stays one", async () => {
  const { host, snapshots } = await ids("web");
  await open("");
  await inFolder("mail");
  await page.getByLabel("Snapshot", { exact: true }).selectOption(snapshots[0]);
  await row("apple").waitFor();
  await page.locator(".jobs [aria-current]", { hasText: "site" }).waitFor();
  await follow("mail");
  await row("inbox").waitFor();
  await follow("site");
  await follow("docs");
  await inFolder("docs");
  await press("ArrowDown");
  await page.waitForURL(new RegExp(`#/files/${host}/latest/srv/docs\\?job=site&at=deep$`));
});

test("a double click goes down one level, and keys move in the picker until Enter", async () => {
  const { snapshots } = await ids("web");
  await open("/srv/docs");
  // The second click lands on the next folder's first row, as it does when that loads quickly.
  await follow("deep");
  await page.getByRole("link", { name: "deeper" }).dispatchEvent("click", { detail: 2 });
  await page.getByLabel("Snapshot", { exact: true }).press("ArrowDown");
  await sees("Enter opens it");
  assert.match(page.url(), /latest\/srv\/docs\/deep$/);
  await press("Enter");
  await page.waitForURL(new RegExp(`${snapshots[0]}/srv/docs/deep$`));
  await shownSnapshot(snapshots[0]);
  // Firefox counts each of its driver's clicks as a first one.
  await row("deeper").click({ position: { x: 300, y: 10 } });
  await row("deeper").dispatchEvent("click", { detail: 2 });
  await row("readme").waitFor();
});

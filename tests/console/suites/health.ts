// The page is never falsely green, and refreshing it disturbs nobody.

import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { checkScreen } from "../checks";
import {
  ask,
  button,
  commands,
  fleet,
  follow,
  greenParts,
  ids,
  leaveAlone,
  newPage,
  page,
  reload,
  sees,
  server,
  setScene,
  signIn,
  visit,
} from "../scene";
import { missing } from "../support";

const verdict = () => page.locator(".verdict h1").innerText();
const cells = (name: string) => page.getByRole("row", { name }).first().getByRole("cell").allInnerTexts();

setScene(async () => {
  fleet.run("web", "init", "--host", "web");
  fleet.run("web", "alerts", "set", "--rewrite-min", "1K");
  fleet.fill("web", "text");
  fleet.backup("web", "/srv");
  await signIn("web");
});

test("a vault that has gone or been replaced is an error, on a reload and on a page that is left open", async () => {
  assert.equal(await verdict(), "All is well with 1 host");
  assert.equal(await greenParts(), 2);
  renameSync(fleet.vault, `${fleet.vault}.unplugged`);
  await leaveAlone(31);
  await sees("This page is out of date");
  assert.equal(await greenParts(), 0);
  await checkScreen(page);
  await reload();
  await sees(/no vault/i);
  assert.doesNotMatch(await page.locator("main").innerText(), /holdfast init/);
  await follow("What to do if the vault cannot be read");
  await sees("Check the way to the vault");

  fleet.run("other", "init", "--host", "other");
  await visit();
  await sees("now holds another vault");
  rmSync(fleet.vault, { recursive: true });
  renameSync(`${fleet.vault}.unplugged`, fleet.vault);
  await leaveAlone(31);
  await sees("All is well with 1 host");
});

test("without its catalog the vault has no health, and the page follows a catalog that is rebuilt", async () => {
  rmSync(join(fleet.vault, "catalog.sqlite"));
  await visit("#/problems/unreadable");
  await sees("If the catalog is lost");
  await sees(`run \`holdfast recover --vault ${fleet.vault}\``);
  for (const { line } of (await commands()).toReversed()) assert.equal((await fleet.shell("web", line)).exit, 0, line);
  fleet.backup("web", "/srv");
  await visit();
  await follow("web");
  assert.equal(await page.getByRole("button", { name: /^Hold/ }).count(), 2);
});

test("the date and the size are those of one backup, and the verdict is that of `status`", async () => {
  fleet.write("web", "more", "more");
  fleet.write("web", "unread", "");
  fleet.backup("web", "/srv", ...missing("unread"));
  rmSync(fleet.path("web", "unread"));
  await visit();
  assert.equal(await verdict(), fleet.run("web", "status").trim().split("\n").at(-1));
  const [{ last, last_good }] = fleet.json("web", "status").hosts;
  assert.deepEqual([last.files, last_good.files], [5, 4]);
  assert.deepEqual((await cells("web")).slice(3, 5), ["4", "78.1 KiB"]);
  assert.equal(await greenParts(), 0);
  fleet.backup("web", "/srv");
});

test("an alert comes within a minute whatever has focus, and takes away no focus, text or dialog", async () => {
  await visit();
  await page.getByLabel("Filter hosts").pressSequentially("wb");
  await page.keyboard.press("ArrowLeft");
  fleet.fill("web", "noise");
  fleet.backup("web", "/srv");
  await leaveAlone(31);
  await sees("Possible ransomware");
  await page.keyboard.type("e");
  assert.equal(await page.getByLabel("Filter hosts").inputValue(), "web");

  await follow("web");
  await page.getByRole("group", { name: "What each backup added" }).press("Home");
  fleet.backup("web", "/srv");
  await leaveAlone(31);
  await sees("In doubt");
  await page.keyboard.press("ArrowRight");
  assert.equal(await page.locator(".chart").getAttribute("data-state"), "1");

  await ask("Revoke…");
  await page.getByRole("combobox").selectOption("7 days");
  fleet.backup("web", "/srv");
  await leaveAlone(31);
  await page.locator("td").getByText("In doubt").nth(1).waitFor();
  assert.equal(await page.locator("dialog option:checked").innerText(), "7 days");
  await button("Cancel").click();
});

test("the last good snapshot and those in doubt are marked, also after the release and a second incident", async () => {
  const marks = async () => {
    const notes = await page.locator("section", { hasText: "Snapshots" }).locator("td .badges").allInnerTexts();
    return notes.map((text) => text.match(/Last good|Possible ransomware|In doubt/)?.[0] ?? "").slice(0, -3);
  };
  const incident = ["In doubt", "In doubt", "Possible ransomware", "Last good"];
  const host = new URL(page.url()).hash;
  assert.deepEqual(await marks(), incident);
  fleet.run("web", "alerts", "release", "web");
  await visit(host);
  assert.deepEqual(await marks(), incident);
  await follow("Browse the last good files");
  await sees("This is the last good snapshot");
  await page.goto(`${server.origin}/${host.replace("hosts", "files")}/latest`);
  await sees("This snapshot is in doubt");
  await follow("Open the last good one");
  await sees("This is the last good snapshot");

  fleet.fill("web", "text");
  fleet.backup("web", "/srv");
  fleet.fill("web", "noise");
  fleet.backup("web", "/srv");
  await visit(host);
  assert.deepEqual(await marks(), ["Possible ransomware", "Last good", ...incident]);
});

test("an alert that is over does not hide what else is wrong with its host", async () => {
  await visit(`#/alerts/${(await ids("web")).host}/overdue`);
  await sees("This is over");
  await follow("See what to do");
  await sees("Treat this as ransomware");
});

test("a revoked host says so beside its alert", async () => {
  fleet.run("web", "host", "revoke", "web");
  await visit();
  assert.match((await cells("web"))[1], /Possible ransomware\s+Revoked/);
  assert.match(fleet.run("web", "status"), /REWRITE, revoked/);
});

test("among 1,000 hosts ransomware is on the first screen, with the hosts, and a refresh keeps a long table", async () => {
  await page.route("**/api/fleet", async (route) => {
    const json = await (await route.fetch()).json();
    const [real] = json.hosts;
    const late = Array.from({ length: 999 }, (_, index) => {
      const host = { id: `${index}`, name: `a-${index}` };
      const concern = { kind: "overdue", job: null, text: "is overdue", alert: real.concerns[0].alert };
      return { ...real, host, health: "overdue", shut_out: null, concerns: [concern] };
    });
    const problems = [{ kind: "lapsed", text: "There has been no maintenance" }];
    await route.fulfill({ json: { ...json, problems, hosts: [...late, real] } });
  });
  await page.setViewportSize({ width: 1280, height: 640 });
  await visit();
  const first = await page.locator(".verdict .badge").allInnerTexts();
  assert.deepEqual(first.slice(0, 3), ["Possible ransomware", "Upkeep overdue", "Overdue"]);
  const top = page.locator("tbody tr").first();
  assert.match(await top.innerText(), /^web/);
  const box = await top.boundingBox();
  assert.ok(box.y + box.height < page.viewportSize().height);
  await button(/^Show more/).click();
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  const [before, table] = [await focused(), await page.locator(".table").elementHandle()];
  await leaveAlone(31);
  await table.waitForElementState("hidden");
  assert.deepEqual([await page.locator("tbody tr").count(), await focused()], [120, before]);
  await page.unrouteAll({ behavior: "wait" });
});

test("a catalog that was put back is mended and reported, as by `status`", async () => {
  const catalog = join(fleet.vault, "catalog.sqlite");
  copyFileSync(catalog, `${fleet.vault}.old`);
  fleet.run("web", "alerts", "release", "web");
  renameSync(`${fleet.vault}.old`, catalog);
  await visit();
  await follow(/^The catalog was found out of date/);
  await sees("Find out what put the catalog back");
});

test("a console with no terminal gives a new link to its own user, and to nobody else", async () => {
  const stranger = await newPage();
  await stranger.goto(server.origin);
  const line = await stranger.locator(".command code").innerText();
  await checkScreen(stranger);
  await stranger.context().close();
  const refused = await fleet.shell("someone else", line);
  assert.deepEqual([refused.exit, refused.output.includes("http")], [1, false]);
  const [older, newer] = [await fleet.shell("web", line), await fleet.shell("web", line)];
  const folder = fleet.config("web", "consoles");
  assert.equal(statSync(folder).mode & 0o077, 0);
  const code = newer.output.trim().split("#")[1];
  assert.ok(readdirSync(folder).every((name) => !readFileSync(join(folder, name), "utf8").includes(code)));

  const useLink = async ({ output }: { output: string }) => {
    const headers = { origin: server.origin, authorization: `Bearer ${output.trim().split("#")[1]}` };
    return (await fetch(`${server.origin}/api/sign-in`, { method: "POST", headers })).status;
  };
  assert.deepEqual([await useLink(older), await useLink(newer), await useLink(newer)], [401, 200, 401]);
  assert.equal(await server.stop(), 0);
  assert.equal((await fleet.shell("web", line)).exit, 1);
  await leaveAlone(31);
  await sees("Start the console again");
});

// The page is never falsely green, and refreshing it disturbs nobody.

import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import type { Browser } from "playwright-core";
import { checkScreen } from "./checks";
import { Fleet, launch, missing } from "./support";
import { Visitor } from "./visitor";

const fleet = new Fleet();
let server: Awaited<ReturnType<Fleet["console"]>>;
let browser: Browser;
let user: Visitor;

const verdict = () => user.page.locator(".verdict h1").innerText();
const cells = (name: string) => user.page.getByRole("row", { name }).first().getByRole("cell").allInnerTexts();

before(async () => {
  fleet.run("web", "init", "--host", "web");
  fleet.run("web", "alerts", "set", "--rewrite-min", "1K");
  fleet.fill("web", "text");
  fleet.backup("web", "/srv");
  [server, browser] = await Promise.all([fleet.console("web"), launch()]);
  user = await Visitor.signIn(browser, server.link);
});

afterEach(() => assert.deepEqual(user.faults.splice(0), []));

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fleet.remove();
});

test("a vault that has gone or been replaced is an error, on a reload and on a page that is left open", async () => {
  assert.equal(await verdict(), "All is well with 1 host");
  assert.equal(await user.greenParts(), 2);
  renameSync(fleet.vault, `${fleet.vault}.unplugged`);
  await user.leaveAlone(31);
  await user.sees("This page is out of date");
  assert.equal(await user.greenParts(), 0);
  await checkScreen(user.page);
  await user.open();
  await user.sees(/no vault/i);
  await user.follow("What to do if the vault cannot be read");
  await user.sees("Check the way to the vault");

  fleet.run("other", "init", "--host", "other");
  await user.open();
  await user.sees("now holds another vault");
  rmSync(fleet.vault, { recursive: true });
  renameSync(`${fleet.vault}.unplugged`, fleet.vault);
  await user.leaveAlone(31);
  await user.sees("All is well with 1 host");
});

test("without its catalog the vault has no health, and the page follows a catalog that is rebuilt", async () => {
  rmSync(join(fleet.vault, "catalog.sqlite"));
  await user.open("#/problems/unreadable");
  await user.sees("If the catalog is lost");
  for (const { line } of (await user.commands()).toReversed())
    assert.equal((await fleet.shell("web", line)).exit, 0, line);
  fleet.backup("web", "/srv");
  await user.open();
  await user.follow("web");
  assert.equal(await user.page.getByRole("button", { name: /^Hold/ }).count(), 2);
});

test("the date and the size are those of one backup, and the verdict is that of `status`", async () => {
  fleet.write("web", "more", "more");
  fleet.write("web", "unread", "");
  fleet.backup("web", "/srv", ...missing("unread"));
  rmSync(fleet.path("web", "unread"));
  await user.open();
  assert.equal(await verdict(), fleet.run("web", "status").trim().split("\n").at(-1));
  const [{ last, last_good }] = fleet.json("web", "status").hosts;
  assert.deepEqual([last.files, last_good.files], [5, 4]);
  assert.deepEqual((await cells("web")).slice(3, 5), ["4", "78.1 KiB"]);
  assert.equal(await user.greenParts(), 0);
  fleet.backup("web", "/srv");
});

test("an alert comes within a minute whatever has focus, and takes away no focus, text or dialog", async () => {
  const { page } = user;
  await user.open();
  await page.getByLabel("Filter hosts").pressSequentially("wb");
  await page.keyboard.press("ArrowLeft");
  fleet.fill("web", "noise");
  fleet.backup("web", "/srv");
  await user.leaveAlone(31);
  await user.sees("Possible ransomware");
  await page.keyboard.type("e");
  assert.equal(await page.getByLabel("Filter hosts").inputValue(), "web");

  await user.follow("web");
  await page.getByRole("group", { name: "What each backup added" }).press("Home");
  fleet.backup("web", "/srv");
  await user.leaveAlone(31);
  await user.sees("In doubt");
  await page.keyboard.press("ArrowRight");
  assert.equal(await page.locator(".chart").getAttribute("data-state"), "1");

  await user.ask("Revoke…");
  await page.getByRole("combobox").selectOption("7 days");
  fleet.backup("web", "/srv");
  await user.leaveAlone(31);
  await page.getByText("In doubt").nth(1).waitFor();
  assert.equal(await page.locator("dialog option:checked").innerText(), "7 days");
  await user.press("Cancel");
});

test("the last good snapshot and those in doubt are marked, also after the release and a second incident", async () => {
  const { page } = user;
  const marks = async () => {
    const notes = await page.locator("section", { hasText: "Snapshots" }).locator("td .badges").allInnerTexts();
    return notes.map((text) => text.match(/Last good|Possible ransomware|In doubt/)?.[0] ?? "").slice(0, -3);
  };
  const incident = ["In doubt", "In doubt", "Possible ransomware", "Last good"];
  const host = new URL(page.url()).hash;
  assert.deepEqual(await marks(), incident);
  fleet.run("web", "alerts", "release", "web");
  await user.open(host);
  assert.deepEqual(await marks(), incident);
  await user.follow("Browse the last good files");
  await user.sees("This is the last good snapshot");
  await page.goto(`${user.origin}/${host.replace("hosts", "files")}/latest`);
  await user.sees("This snapshot is in doubt");
  await user.follow("Open the last good one");
  await user.sees("This is the last good snapshot");

  fleet.fill("web", "text");
  fleet.backup("web", "/srv");
  fleet.fill("web", "noise");
  fleet.backup("web", "/srv");
  await user.open(host);
  assert.deepEqual(await marks(), ["Possible ransomware", "Last good", ...incident]);
});

test("a revoked host says so beside its alert", async () => {
  fleet.run("web", "host", "revoke", "web");
  await user.open();
  assert.match((await cells("web"))[1], /Possible ransomware\s+Revoked/);
  assert.match(fleet.run("web", "status"), /REWRITE, revoked/);
});

test("among 1,000 hosts ransomware is on the first screen, with the hosts, and a refresh keeps a long table", async () => {
  const { page } = user;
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
  await user.open();
  const first = await page.locator(".verdict .badge").allInnerTexts();
  assert.deepEqual(first.slice(0, 3), ["Possible ransomware", "Upkeep overdue", "Overdue"]);
  const row = page.locator("tbody tr").first();
  assert.match(await row.innerText(), /^web/);
  const box = await row.boundingBox();
  assert.ok(box.y + box.height < page.viewportSize().height);
  await user.press(/^Show more/);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  const [before, table] = [await focused(), await page.locator(".table").elementHandle()];
  await user.leaveAlone(31);
  await table.waitForElementState("hidden");
  assert.deepEqual([await page.locator("tbody tr").count(), await focused()], [120, before]);
  await page.unrouteAll({ behavior: "wait" });
});

test("a catalog that was put back is mended and reported, as by `status`", async () => {
  const catalog = join(fleet.vault, "catalog.sqlite");
  copyFileSync(catalog, `${fleet.vault}.old`);
  fleet.run("web", "alerts", "release", "web");
  renameSync(`${fleet.vault}.old`, catalog);
  await user.open();
  await user.follow(/^The catalog was found out of date/);
  await user.sees("Find out what put the catalog back");
});

test("a console with no terminal gives a new link to its own user, and to nobody else", async () => {
  const page = await browser.newPage();
  await page.goto(user.origin);
  const line = await page.locator(".command code").innerText();
  await checkScreen(page);
  const refused = await fleet.shell("someone else", line);
  assert.deepEqual([refused.exit, refused.output.includes("http")], [1, false]);
  const [older, newer] = [await fleet.shell("web", line), await fleet.shell("web", line)];
  const folder = fleet.config("web", "consoles");
  assert.equal(statSync(folder).mode & 0o077, 0);
  const code = newer.output.trim().split("#")[1];
  assert.ok(readdirSync(folder).every((name) => !readFileSync(join(folder, name), "utf8").includes(code)));

  const signIn = async ({ output }: { output: string }) => {
    const headers = { origin: user.origin, authorization: `Bearer ${output.trim().split("#")[1]}` };
    return (await fetch(`${user.origin}/api/sign-in`, { method: "POST", headers })).status;
  };
  assert.deepEqual([await signIn(older), await signIn(newer), await signIn(newer)], [401, 200, 401]);
  assert.equal(await server.stop(), 0);
  assert.equal((await fleet.shell("web", line)).exit, 1);
  await user.leaveAlone(31);
  await user.sees("Start the console again");
});

// Each alert and problem leads to its cause and its remedy, and each command that is printed runs as it is.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import type { Browser } from "playwright-core";
import { checkAccessibility, checkScreen } from "./checks";
import { Fleet, launch } from "./support";
import { type Command, Visitor } from "./visitor";

const HOSTILE = `-it's "$(touch hacked)" <b>\u202e`;
const HOSTILE_JOB = "-a  'job' `touch hacked`";

const fleet = new Fleet();
let server: Awaited<ReturnType<Fleet["console"]>>;
let browser: Browser;
let user: Visitor;

const statusOf = (name: string) => fleet.json("desk", "status").hosts.find(({ host }) => host === name);

/** Follows the line of the alerts that has this text. */
async function openRunbook(text: RegExp) {
  await user.open("#/alerts");
  await user.follow(text);
}

/** Runs each where the page says to. */
async function run(commands: Command[], host = "desk") {
  assert.ok(commands.length > 0);
  for (const { where, line } of commands) {
    const { exit, output } = await fleet.shell(where === "On the host" ? host : "desk", line);
    assert.equal(exit, 0, `${line}\n${output}`);
  }
  assert.ok(!existsSync(join(fleet.root, "hacked")));
}

function makeTrouble() {
  fleet.hoursAgo = 100;
  fleet.run("desk", "init", "--host", "desk");
  fleet.run("desk", "alerts", "set", "--rewrite-min", "1K", "--incomplete", "1");
  fleet.write("away", "file", "text");
  fleet.backup("away", "/home");
  fleet.hoursAgo = 0;
  fleet.fill(HOSTILE, "text");
  fleet.backup(HOSTILE, "/home");
  fleet.fill(HOSTILE, "noise");
  fleet.backup(HOSTILE, "/home");
  for (let index = 0; index < 30; index++) fleet.write("db", `table${index}`, "rows");
  fleet.backup("db", "/var");
  for (let index = 1; index < 30; index++) rmSync(fleet.path("db", `table${index}`));
  fleet.backup("db", "/var");
  writeFileSync(fleet.config("db", "jobs.toml"), `[jobs.dump]\nsources = ["${fleet.path("dumps")}"]\n`);
  assert.throws(() => fleet.run("db", "backup", "--job", "dump"));
  assert.throws(() => fleet.run("db", "backup", `--name=${HOSTILE_JOB}`, "absent"));
  fleet.write("dumps", "dump.sql", "rows");
  fleet.run("db", "schedule", "install", "--job", "dump", "--at", "03:00");
  fleet.backup("away", "/home");
}

before(async () => {
  fleet.vault = join(fleet.root, "the vault's $HOME\u202e");
  makeTrouble();
  [server, browser] = await Promise.all([fleet.console("desk"), launch()]);
  user = await Visitor.signIn(browser, server.link);
});

afterEach(() => assert.deepEqual(user.faults.splice(0), []));

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fleet.remove();
});

test("the overview, the alerts and a host are accessible in both themes, and fit a phone", async () => {
  await checkScreen(user.page);
  await user.follow("db");
  await checkScreen(user.page);
  await user.page.emulateMedia({ colorScheme: "dark" });
  await checkAccessibility(user.page);
  await user.page.emulateMedia({ colorScheme: "light" });
  await user.open("#/alerts");
  await checkScreen(user.page);
});

test("a rewrite leads through holding, revoking, releasing and inviting, each with what will follow", async () => {
  const { page } = user;
  await openRunbook(/rewrote/);
  await checkScreen(page);
  const [good, bad] = fleet.json("desk", "snapshots", `--host=${HOSTILE}`).map(({ id }) => id);
  const changes = page.getByRole("link", { name: "See what changed" });
  assert.equal(await changes.getAttribute("href"), `#/changes/${good}/${bad}`);

  assert.match(await user.ask(/^Hold snapshot/), /nobody can forget it/);
  await user.press("Hold");
  await user.sees("It stays until you end the hold");

  assert.match(await user.ask("Release the alert…"), /This host has not been revoked/);
  fleet.fill(HOSTILE, "noise", 30_000);
  fleet.write(HOSTILE, "file1", "1 ".repeat(9000));
  fleet.run("desk", "alerts", "set", `--host=${HOSTILE}`, "--incompressible", "off");
  fleet.backup(HOSTILE, "/home");
  await user.press("Release");
  await user.sees("has rewritten or lost more since this page was loaded");
  await user.press("Close");

  assert.match(await user.ask("Revoke…"), /All its snapshots stay/);
  await checkScreen(page);
  assert.equal(statusOf(HOSTILE).active, true);
  await user.press("Revoke");
  await user.sees("is in quarantine");
  await page.keyboard.press("Escape");
  await user.sees("Its token has ended");
  assert.match(await user.ask("Release the alert…"), /The hold ends on 1 snapshot,/);
  await user.press("Release");
  await user.sees(/^Released \d/);
  assert.deepEqual([statusOf(HOSTILE).active, statusOf(HOSTILE).alerts], [false, []]);
  assert.equal(fleet.json("desk", "snapshots").find(({ id }) => id === good).held, true);

  await user.ask("Invite again…");
  await user.press("Next");
  await user.sees("becomes active again");
  await user.press("Make the code");
  await user.sees("The invitation is ready");
  const hidden = await page.content();
  await user.press("Show the code");
  const code = await page.getByLabel("Invitation code").inputValue();
  await checkScreen(page);
  const enroll = (await user.commands()).find(({ where }) => where === "On the machine");
  await page.keyboard.press("Escape");
  await page.getByLabel("Invitation code").waitFor({ state: "detached" });
  const kept = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, location.href]));
  assert.ok(![hidden, kept, await page.content()].some((text) => text.includes(code)));
  const enrolled = await fleet.shell(HOSTILE, `unset HOLDFAST_VAULT; ${enroll.line}`, code);
  assert.equal(enrolled.exit, 0, enrolled.output);
  assert.equal(statusOf(HOSTILE).active, true);
});

test("the commands of a rewrite restore the good files of a host with a hostile name", async () => {
  fleet.fill(HOSTILE, "text");
  fleet.run("desk", "alerts", "reset", `--host=${HOSTILE}`);
  fleet.backup(HOSTILE, "/home");
  fleet.fill(HOSTILE, "noise");
  fleet.backup(HOSTILE, "/home");
  await openRunbook(/rewrote/);
  await run(await user.commands());
  const rescued = readdirSync(fleet.root).find((name) => name.startsWith("rescued-"));
  assert.match(readFileSync(join(fleet.root, rescued, "home/file2"), "utf8"), /^2 2 /);
  assert.equal(statusOf(HOSTILE).health, "inactive");
  assert.equal(fleet.json("desk", "host", "invitations").at(-1).name, HOSTILE);
});

test("a collapse leads to what is gone, and a snapshot comes back from the trash", async () => {
  await openRunbook(/lost most of a source/);
  await user.sees("with 30 files");
  await run(await user.commands());
  const small = fleet.json("desk", "snapshots", "--host", "db").at(-1).id;
  fleet.run("desk", "forget", small);
  await user.open(`#/hosts/${statusOf("db").host_id}`);
  assert.match(await user.ask(/^Undelete snapshot/), /It leaves the trash/);
  await user.press("Undelete");
  await user.sees("is back from the trash");
  assert.match(await user.ask(/^End hold/), /last good snapshot/);
  await user.press("End the hold");
  await user.sees("is not held");
  assert.deepEqual(
    fleet.json("desk", "snapshots", "--host", "db").map(({ held }) => held),
    [false, false],
  );
});

test("a failed job shows its cause, and every cause has a remedy", async () => {
  await openRunbook(/"dump" that failed/);
  await user.sees("Check that the job's paths exist");
  await checkScreen(user.page);
  const own = await user.commands();

  const source = readFileSync("protocol/src/api/job_health.rs", "utf8").match(/enum FailureCause \{(.*?)\}/s)[1];
  const causes = source.match(/(?<=^ {4})\w+(?=,)/gm).map((name) => name.replace(/\B[A-Z]/g, "_$&").toLowerCase());
  const remedies = new Map<string, Command>();
  let cause = "";
  await user.page.route("**/api/fleet", async (route) => {
    const json = await (await route.fetch()).json();
    for (const job of json.hosts.flatMap(({ jobs }) => jobs)) Object.assign(job, { cause, cause_text: `[${cause}]` });
    await route.fulfill({ json });
  });
  for (cause of causes) {
    await user.leaveAlone(31);
    await user.sees(`[${cause}]`);
    for (const command of await user.commands()) remedies.set(command.line, command);
  }
  await user.page.unrouteAll({ behavior: "wait" });
  for (const { line } of own) remedies.delete(line);
  assert.deepEqual([causes.length, remedies.size], [15, 4]);

  await run(own.slice(0, -1), "db");
  assert.equal(statusOf("db").jobs.find(({ job }) => job === "dump").state, "ok");
  await openRunbook(/touch hacked.* that failed/);
  await run([...(await user.commands()), ...remedies.values()], "db");
  assert.deepEqual(
    statusOf("db").jobs.map(({ job }) => job),
    ["dump"],
  );
});

test("an incomplete backup names each missed path and its cause", async () => {
  const sources = ["file", "<i>gone"].map((name) => fleet.path("away", name));
  fleet.write("away", "<i>gone", "text");
  fleet.run("away", "backup", ...sources);
  rmSync(sources[1]);
  fleet.run("away", "backup", ...sources);
  const [{ path, cause }] = fleet
    .run("desk", "ls", "--missed", "--json", "--host", "away", "latest")
    .split("\n", 1)
    .map((line) => JSON.parse(line));
  const shown = async () => (await user.page.locator("td").allInnerTexts()).map((text) => text.toLowerCase());
  await openRunbook(/away finished its last backup incomplete/);
  assert.deepEqual(
    await shown(),
    [path, cause].map((text) => text.toLowerCase()),
  );
  await user.sees("See what changed since the last good backup");
  await user.follow("away");
  await user.follow("Missed 1 path");
  assert.deepEqual(
    await shown(),
    [path, cause].map((text) => text.toLowerCase()),
  );
  await checkScreen(user.page);
});

test("an overdue host, an empty backup, a failed drill and a wrong clock each lead to their remedies", async () => {
  await openRunbook(/desk has no backup yet/);
  const [backUpHere, neverOverdue] = await user.commands();
  await openRunbook(/desk is overdue/);
  const overdue = await user.commands();
  fleet.write("desk", "notes", "text");
  await run([{ ...backUpHere, line: `cd disks/desk && ${backUpHere.line}` }]);
  mkdirSync(fleet.path("nothing"));
  fleet.run("desk", "backup", fleet.path("nothing"), "--allow-empty", fleet.path("nothing"));
  await openRunbook(/desk saved no file/);
  await user.sees("Find out where the files are");
  await run([neverOverdue, ...overdue]);
  assert.equal(statusOf("desk").health, "inactive");

  assert.throws(() => fleet.run("desk", "drill", "--job", "dump", "--check", "false"), { status: 4 });
  await openRunbook(/^A drill failed for/);
  await user.follow(/"dump" whose drill failed/);
  await run(await user.commands());

  fleet.hoursAgo = -72;
  fleet.backup("away", "/home");
  fleet.hoursAgo = 0;
  await openRunbook(/away has its last backup dated in the future/);
  await user.sees("Correct the clock");
  await run(await user.commands());
});

test("every problem of the vault has a runbook whose commands run, and damage names the snapshots", async () => {
  const webhook = createServer((_, reply) => reply.end()).listen(0, "127.0.0.1");
  await once(webhook, "listening");
  const alertsFile = fleet.config("desk", "alerts.toml");
  writeFileSync(alertsFile, `webhook = 'http://127.0.0.1:${(webhook.address() as AddressInfo).port}/'\n`);
  const source = readFileSync("protocol/src/fleet/problems.rs", "utf8");
  const kinds = new Set(source.match(/(?<=(report|of_vault)\(")\w+/g));
  assert.equal(kinds.size, 10);
  const commands = new Map<string, Command>();
  try {
    for (const kind of kinds) {
      await user.open(`#/problems/${kind}`);
      await user.page.locator("main h1").waitFor();
      for (const command of await user.commands()) commands.set(command.line, command);
    }
    await run([...commands.values()]);
  } finally {
    webhook.close();
    rmSync(alertsFile);
  }

  const packs = readdirSync(join(fleet.vault, "packs"), { recursive: true, withFileTypes: true });
  for (const pack of packs.filter((entry) => entry.isFile()))
    writeFileSync(join(pack.parentPath, pack.name), "damaged");
  assert.throws(() => fleet.run("desk", "verify"), { status: 4 });
  await openRunbook(/^Some data is damaged/);
  await user.sees(/^Snapshot \w{8} of db$/);
  await checkScreen(user.page);
});

// Each alert and problem leads to its cause and its remedy, and each command that is printed runs as it is.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { checkAccessibility, checkScreen } from "../checks";
import {
  ask,
  button,
  type Command,
  call,
  commands,
  fleet,
  follow,
  page,
  sees,
  setScene,
  signIn,
  visit,
} from "../scene";

const HOSTILE = `-it's "$(touch hacked)" <b>\u202e`;
const HOSTILE_JOB = "-a  'job' `touch hacked`";

const statusOf = (name: string) => fleet.json("desk", "status").hosts.find(({ host }) => host === name);

/** Follows the line of the alerts that has this text. */
async function openRunbook(text: RegExp) {
  await visit("#/alerts");
  await follow(text);
}

/** Runs each where the page says to. */
async function run(all: Command[], host = "desk") {
  assert.ok(all.length > 0);
  for (const { where, line } of all) {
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
  fleet.run("db", "schedule", "install", "--job", "dump", "--name", "nightly", "--at", "03:00");
  fleet.backup("away", "/home");
}

setScene(async () => {
  fleet.vault = join(fleet.root, "the vault's $HOME\u202e");
  makeTrouble();
  await signIn("desk");
});

test("the overview, the alerts and a host are accessible in both themes, and fit a phone", async () => {
  await checkScreen(page);
  await follow("db");
  await checkScreen(page);
  await page.emulateMedia({ colorScheme: "dark" });
  await checkAccessibility(page);
  await page.emulateMedia({ colorScheme: "light" });
  await visit("#/alerts");
  await checkScreen(page);
});

test("a rewrite leads through holding, revoking, releasing and inviting, each with what will follow", async () => {
  await openRunbook(/rewrote/);
  await checkScreen(page);
  assert.equal(await page.locator(".steps h2").last().innerText(), "Release the alert");
  const [good, bad] = fleet.snapshots("desk", `--host=${HOSTILE}`).map(({ id }) => id);
  const changes = page.getByRole("link", { name: "See what changed" });
  assert.equal(await changes.getAttribute("href"), `#/changes/${good}/${bad}`);

  assert.match(await ask(/^Hold snapshot/), /nobody can forget it/);
  await button("Hold").click();
  await sees("It stays until you end the hold");

  assert.match(await ask("Release the alert…"), /even if its files are still encrypted/);
  fleet.fill(HOSTILE, "noise", 30_000);
  fleet.write(HOSTILE, "file1", "1 ".repeat(9000));
  fleet.run("desk", "alerts", "set", `--host=${HOSTILE}`, "--incompressible", "off");
  fleet.backup(HOSTILE, "/home");
  await button("Release").click();
  await sees("has rewritten or lost more since this page was loaded");
  await button("Close").click();

  assert.match(await ask("Revoke…"), /All its snapshots stay/);
  await checkScreen(page);
  assert.equal(statusOf(HOSTILE).active, true);
  await button("Revoke").click();
  await sees("is in quarantine");
  await page.keyboard.press("Escape");
  await sees("Its token has ended");
  assert.match(await ask("Release the alert…"), /The hold ends on 1 snapshot,/);
  await button("Release").click();
  await sees(/^Released \d/);
  assert.deepEqual([statusOf(HOSTILE).active, statusOf(HOSTILE).alerts], [false, []]);
  assert.equal(fleet.snapshots("desk").find(({ id }) => id === good).held, true);

  await ask("Invite again…");
  await button("Next").click();
  await sees("becomes active again");
  await button("Make the code").click();
  await sees("The invitation is ready");
  const hidden = await page.content();
  await button("Show the code").click();
  const code = await page.getByLabel("Invitation code").inputValue();
  await checkScreen(page);
  const enroll = (await commands()).find(({ where }) => where === "On the machine");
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
  await run(await commands());
  const rescued = readdirSync(fleet.root).find((name) => name.startsWith("rescued-"));
  assert.match(readFileSync(join(fleet.root, rescued, "home/file2"), "utf8"), /^2 2 /);
  assert.equal(statusOf(HOSTILE).health, "inactive");
  assert.equal(fleet.json("desk", "host", "invitations").at(-1).name, HOSTILE);
  await ask("Invite again…");
  await page.getByText("1 open invitation").click();
  await run((await commands()).slice(-1));
  assert.equal(fleet.json("desk", "host", "invitations").at(-1).state, "revoked");
});

test("a collapse leads to what is gone, and a snapshot comes back from the trash", async () => {
  await openRunbook(/lost most of a source/);
  await sees("with 30 files");
  await run(await commands());
  const small = fleet.snapshots("desk", "--host", "db").at(-1).id;
  fleet.run("desk", "forget", small);
  await visit(`#/hosts/${statusOf("db").host_id}`);
  assert.match(await ask(/^Undelete snapshot/), /It leaves the trash/);
  await button("Undelete").click();
  await sees("is back from the trash");
  assert.match(await ask(/^End hold/), /last good snapshot/);
  await button("End the hold").click();
  await sees("is not held");
  assert.deepEqual(
    fleet.snapshots("desk", "--host", "db").map(({ held }) => held),
    [false, false],
  );
});

test("a failed job shows its cause, and every cause has a remedy", async () => {
  await openRunbook(/"dump" that failed/);
  await sees("Check that the job's paths exist");
  await checkScreen(page);
  const own = await commands();

  const source = readFileSync("protocol/src/api/job_health.rs", "utf8").match(/enum FailureCause \{(.*?)\}/s)[1];
  const causes = source.match(/(?<=^ {4})\w+(?=,)/gm).map((name) => name.replace(/\B[A-Z]/g, "_$&").toLowerCase());
  const remedies = new Map<string, Command>();
  const address = new URL(page.url()).hash;
  let cause = "";
  const { json } = await call("fleet");
  await page.route("**/api/fleet", async (route) => {
    for (const job of json.hosts.flatMap(({ jobs }) => jobs)) Object.assign(job, { cause, cause_text: `[${cause}]` });
    await route.fulfill({ json });
  });
  for (cause of causes) {
    await visit(address);
    await sees(`[${cause}]`);
    for (const command of await commands()) remedies.set(command.line, command);
  }
  await page.unrouteAll({ behavior: "wait" });
  for (const { line } of own) remedies.delete(line);
  assert.deepEqual([causes.length, remedies.size], [15, 4]);

  await run(own.slice(0, -1), "db");
  assert.equal(statusOf("db").jobs.find(({ job }) => job === "dump").state, "ok");
  await openRunbook(/touch hacked.* that failed/);
  const forAnyJob = (await commands()).filter(({ where }) => !where.includes("jobs file"));
  await run([...forAnyJob, ...remedies.values()], "db");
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
  const shown = async () => (await page.locator("td").allInnerTexts()).map((text) => text.toLowerCase());
  await openRunbook(/away finished its last backup incomplete/);
  assert.deepEqual(
    await shown(),
    [path, cause].map((text) => text.toLowerCase()),
  );
  await sees("See what changed since the last good backup");
  await follow("away");
  await follow("Missed 1 path");
  assert.deepEqual(
    await shown(),
    [path, cause].map((text) => text.toLowerCase()),
  );
  await checkScreen(page);
});

test("an overdue host, an empty backup, a failed drill and a wrong clock each lead to their remedies", async () => {
  await visit(`#/alerts/${statusOf("desk").host_id}/no_backup`);
  const [backUpHere, neverOverdue] = await commands();
  await openRunbook(/desk is overdue/);
  const overdue = await commands();
  fleet.write("desk", "notes", "text");
  await run([{ ...backUpHere, line: `cd disks/desk && ${backUpHere.line}` }]);
  mkdirSync(fleet.path("nothing"));
  fleet.run("desk", "backup", fleet.path("nothing"), "--allow-empty", fleet.path("nothing"));
  await openRunbook(/desk saved no file/);
  await sees("Find out where the files are");
  await run([neverOverdue, ...overdue]);
  assert.equal(statusOf("desk").health, "inactive");

  assert.throws(() => fleet.run("desk", "drill", "--job", "dump", "--check", "false"), { status: 4 });
  await openRunbook(/^A drill failed for/);
  await follow(/"dump" whose drill failed/);
  await run(await commands());

  fleet.hoursAgo = -72;
  fleet.backup("away", "/home");
  fleet.hoursAgo = 0;
  await openRunbook(/away has its last backup dated in the future/);
  await sees("Correct the clock");
  await run(await commands());
});

test("every problem of the vault has a runbook whose commands run, and damage names the snapshots", async () => {
  const webhook = createServer((_, reply) => reply.end()).listen(0, "127.0.0.1");
  await once(webhook, "listening");
  const alertsFile = fleet.config("desk", "alerts.toml");
  writeFileSync(alertsFile, `webhook = 'http://127.0.0.1:${(webhook.address() as AddressInfo).port}/'\n`);
  const source = readFileSync("protocol/src/fleet/problems.rs", "utf8");
  const kinds = new Set(source.match(/(?<=(report|of_vault)\(")\w+/g));
  assert.equal(kinds.size, 10);
  const printed = new Map<string, Command>();
  try {
    for (const kind of kinds) {
      await visit(`#/problems/${kind}`);
      for (const command of await commands()) printed.set(command.line, command);
    }
    await run([...printed.values()]);
  } finally {
    webhook.close();
    rmSync(alertsFile);
  }

  const packs = readdirSync(join(fleet.vault, "packs"), { recursive: true, withFileTypes: true });
  for (const pack of packs.filter((entry) => entry.isFile()))
    writeFileSync(join(pack.parentPath, pack.name), "damaged");
  assert.throws(() => fleet.run("desk", "verify"), { status: 4 });
  await openRunbook(/^Some data is damaged/);
  await sees(/^Snapshot \w{8} of db$/);
  await checkScreen(page);
});

// The page against `holdfast serve`: over a link that is slow or cut, with a restore token, and with a limited key.

import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";
import type { Browser } from "playwright-core";
import { checkScreen } from "./checks";
import { Fleet, launch } from "./support";
import { Visitor } from "./visitor";

/** A way to the server that can be made to stall or to fail. */
class Link {
  private state: "up" | "stalled" | "cut" = "up";
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((near) => this.carry(near));

  constructor(private readonly port: number) {}

  /** Returns its own port. */
  async open(): Promise<number> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return (this.server.address() as AddressInfo).port;
  }

  private carry(near: Socket) {
    const far = connect(this.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.sockets.add(from);
      from.on("data", (bytes) => to.write(bytes)).on("error", () => {});
      from.on("close", () => this.sockets.delete(from) && to.end());
    }
    this.set(this.state);
  }

  set(state: typeof this.state) {
    this.state = state;
    const action = { up: "resume", stalled: "pause", cut: "destroy" } as const;
    for (const socket of this.sockets) socket[action[state]]();
  }

  close() {
    this.set("cut");
    this.server.close();
  }
}

const fleet = new Fleet();
const running: { stop(): unknown }[] = [];
let browser: Browser;

async function visit(host: string, ...options: string[]) {
  const server = await fleet.console(host, ...options);
  running.push(server);
  return Visitor.signIn(browser, server.link);
}

/** Makes a call as the page would, to show that the refusal is not the page's alone. */
const post = ({ page }: Visitor, name: string, body: object) =>
  page.evaluate(
    async ([name, body]) => {
      const headers = { authorization: `Bearer ${localStorage.getItem("holdfast-key")}` };
      return (await fetch(`/api/${name}`, { method: "POST", headers, body, referrerPolicy: "strict-origin" })).status;
    },
    [name, JSON.stringify(body)],
  );

before(async () => {
  fleet.vault = undefined;
  const server = await fleet.serve();
  running.push(server);
  writeFileSync(join(fleet.root, "secret"), server.secret);
  fleet.run("desk", "init", "--vault", server.url, "--host", "desk", "--token-file", "secret");
  fleet.vault = fleet.json("desk", "default").vault;
  fleet.run("desk", "alerts", "set", "--rewrite-min", "1K");
  fleet.fill("desk", "text");
  fleet.backup("desk", "/home");
  browser = await launch();
});

after(async () => {
  await Promise.all([browser?.close(), ...running.map((process) => process.stop())]);
  fleet.remove();
});

test("a link that stalls or fails takes the green away, and the page comes back with it", async () => {
  const url = new URL(fleet.vault);
  const link = new Link(Number(url.port));
  url.port = `${await link.open()}`;
  running.push({ stop: () => link.close() });
  const user = await visit("desk", "--vault", url.href, "--retry-for", "1s");
  await user.sees("All is well with 1 host");
  await user.page.getByLabel("Filter hosts").fill("de");

  link.set("stalled");
  await user.leaveAlone(31);
  await user.leaveAlone(15);
  await user.sees("the vault has not answered yet");
  assert.equal(await user.greenParts(), 0);
  link.set("up");
  await user.sees("All is well with 1 host");

  link.set("cut");
  await user.leaveAlone(31);
  await user.sees(/may no longer be true: .*gave up/);
  assert.equal(await user.greenParts(), 0);
  link.set("up");
  await user.press("Try again");
  await user.sees("All is well with 1 host");
  assert.equal(await user.page.getByLabel("Filter hosts").inputValue(), "de");
  assert.deepEqual(user.faults, []);
});

test("a limited key gets the same page for its own machine alone", async () => {
  writeFileSync(join(fleet.root, "code"), fleet.run("desk", "host", "invite", "--name", "laptop"));
  fleet.run("laptop", "enroll", "--code-file", "code");
  fleet.fill("laptop", "text");
  fleet.backup("laptop", "/home");
  const own = { HOLDFAST_PASSWORD: "the passphrase of the laptop's user" };
  fleet.env = own;
  writeFileSync(join(fleet.root, "request"), fleet.run("laptop", "key", "request"));
  fleet.env = {};
  fleet.run("desk", "key", "add", "ann", "--host", "laptop", "--request-file", "request");
  fleet.backup("laptop", "/home");
  fleet.fill("laptop", "noise");
  fleet.backup("laptop", "/home");

  fleet.env = own;
  const user = await visit("laptop");
  assert.doesNotMatch(await user.page.locator("main").innerText(), /desk/);
  await user.follow(/laptop rewrote/);
  await user.sees("opened with a limited key");
  for (const { line } of (await user.commands()).filter(({ where }) => where === "On this machine"))
    assert.equal((await fleet.shell("laptop", line)).exit, 0, line);
  fleet.env = {};
  await user.follow("laptop");
  await user.sees("This key does not open 1 snapshot");
  await user.follow("Browse the last good files");
  await user.sees("file1");
  await user.follow(/^Alerts/);
  await user.sees("Possible ransomware");

  const desk = fleet.json("desk", "status").hosts.find(({ host }) => host === "desk").host_id;
  assert.equal(await post(user, "host", { host: desk }), 502);
  assert.equal(await post(user, "invite", { lifetime: 60, uses: 1 }), 403);
  assert.deepEqual(user.faults, []);
});

test("a restore token is told why it cannot act, and what to ask an administrator to run", async () => {
  writeFileSync(join(fleet.root, "token"), fleet.run("desk", "token", "create", "--role", "restore", "--name", "help"));
  const user = await visit("helpdesk", "--token-file", "token");
  await user.follow(/laptop rewrote/);
  const [diff] = await user.commands();
  assert.equal((await fleet.shell("helpdesk", `cd / && ${diff.line}`)).exit, 0, diff.line);
  assert.match(await user.ask("Release the alert…"), /opened with a restore token/);
  await checkScreen(user.page);
  const host = new URL(user.page.url()).hash.split("/")[2];
  assert.equal(await post(user, "release", { host, seen: [] }), 403);
  const release = (await user.commands()).at(-1);
  assert.equal(release.where, "By an administrator");
  assert.equal((await fleet.shell("desk", release.line)).exit, 0);

  fleet.run("desk", "token", "revoke", "help");
  await user.leaveAlone(31);
  await user.sees("This page is out of date");
  assert.deepEqual(user.faults, []);
});

test("a server whose folder has been deleted does not go on saying how the vault is doing", async () => {
  const user = await visit("desk");
  rmSync(join(fleet.root, "vault"), { recursive: true });
  await user.leaveAlone(31);
  await user.sees("no longer holds this vault");
  assert.throws(() => fleet.run("desk", "status"), { status: 10 });
});

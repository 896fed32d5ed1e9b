// The page against `holdfast serve`: over a link that is slow or cut, with a restore token, and with a limited key.

import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { checkScreen } from "../checks";
import {
  ask,
  button,
  call,
  commands,
  fleet,
  follow,
  greenParts,
  leaveAlone,
  page,
  sees,
  setScene,
  signIn,
} from "../scene";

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

setScene(async () => {
  fleet.vault = undefined;
  const { url, secret } = await fleet.serve();
  writeFileSync(join(fleet.root, "secret"), secret);
  fleet.run("desk", "init", "--vault", url, "--host", "desk", "--token-file", "secret");
  fleet.vault = fleet.json("desk", "default").vault;
  fleet.run("desk", "alerts", "set", "--rewrite-min", "1K");
  fleet.fill("desk", "text");
  fleet.backup("desk", "/home");
});

test("a link that stalls or fails takes the green away, and the page comes back with it", async (context) => {
  const url = new URL(fleet.vault);
  const link = new Link(Number(url.port));
  url.port = `${await link.open()}`;
  context.after(() => link.close());
  await signIn("desk", "--vault", url.href, "--retry-for", "1s");
  await sees("All is well with 1 host");
  await page.getByLabel("Filter hosts").fill("de");

  link.set("stalled");
  await leaveAlone(31);
  await leaveAlone(15);
  await sees("the vault has not answered yet");
  assert.equal(await greenParts(), 0);
  link.set("up");
  await sees("All is well with 1 host");

  link.set("cut");
  await leaveAlone(31);
  await sees(/may no longer be true: .*gave up/);
  assert.equal(await greenParts(), 0);
  link.set("up");
  await button("Try again").click();
  await sees("All is well with 1 host");
  assert.equal(await page.getByLabel("Filter hosts").inputValue(), "de");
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
  await signIn("laptop");
  assert.doesNotMatch(await page.locator("main").innerText(), /desk/);
  await follow(/laptop rewrote/);
  await sees("opened with a limited key");
  for (const { line } of (await commands()).filter(({ where }) => where === "On this machine"))
    assert.equal((await fleet.shell("laptop", line)).exit, 0, line);
  fleet.env = {};
  await follow("laptop");
  await sees("This key does not open 1 snapshot");
  await follow("Browse the last good files");
  await sees("file1");
  await follow(/^Alerts/);
  await sees("Possible ransomware");

  const desk = fleet.json("desk", "status").hosts.find(({ host }) => host === "desk").host_id;
  assert.equal((await call("host", { host: desk })).status, 502);
  assert.equal((await call("invite", { lifetime: 60, uses: 1 })).status, 403);
});

test("a restore token is told why it cannot act, and what to ask an administrator to run", async () => {
  writeFileSync(join(fleet.root, "token"), fleet.run("desk", "token", "create", "--role", "restore", "--name", "help"));
  await signIn("helpdesk", "--token-file", "token");
  await follow(/laptop rewrote/);
  const [diff] = await commands();
  assert.equal((await fleet.shell("helpdesk", `cd / && ${diff.line}`)).exit, 0, diff.line);
  assert.match(await ask("Release the alert…"), /opened with a restore token/);
  await checkScreen(page);
  const host = new URL(page.url()).hash.split("/")[2];
  assert.equal((await call("release", { host, seen: [] })).status, 403);
  const release = (await commands()).at(-1);
  assert.equal(release.where, "By an administrator");
  assert.equal((await fleet.shell("desk", release.line)).exit, 0);

  fleet.run("desk", "token", "revoke", "help");
  await leaveAlone(31);
  await sees("This page is out of date");
});

test("a server whose folder has been deleted does not go on saying how the vault is doing", async () => {
  await signIn("desk");
  rmSync(join(fleet.root, "vault"), { recursive: true });
  await leaveAlone(31);
  await sees("no longer holds this vault");
  assert.throws(() => fleet.run("desk", "status"), { status: 10 });
});

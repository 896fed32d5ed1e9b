// The page on an `ssh://` vault. A script stands in for `ssh`, and runs the far end on this machine.

import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { call, commands, fleet, follow, leaveAlone, sees, setScene, signIn, visit } from "../scene";

const SCRIPT = `echo $$ >>logins
[ ! -e refuse ] || { echo "Permission denied (password)." >&2; exit 255; }
exec holdfast serve --ssh full`;

/** The id of the process of each. */
const logins = () => readFileSync(join(fleet.root, "logins"), "utf8").trim().split("\n").map(Number);

const signInOverSsh = () => signIn("web", "--vault", `ssh://127.0.0.1:1${fleet.vault}`, "--ssh-command", "sh not-ssh");

setScene(async () => {
  fleet.run("web", "init", "--host", "web");
  writeFileSync(join(fleet.root, "not-ssh"), SCRIPT);
  await signInOverSsh();
});

test("it logs in once, prints commands that reach the vault, and does not try a refused login again", async () => {
  await visit("#/problems/lapsed");
  assert.equal(logins().length, 1);
  const [{ line }] = await commands();
  assert.match(line, /--ssh-command/);
  assert.equal((await fleet.shell("web", line)).exit, 0, line);

  writeFileSync(join(fleet.root, "refuse"), "");
  process.kill(logins()[0]);
  // Until the far end has gone, it may answer.
  while ((await call("fleet")).status === 200);
  await leaveAlone(31);
  await sees(/may no longer be true: cannot log in/);
  await follow("What to do if the vault cannot be read");
  await sees("If the login was refused");
  assert.equal(logins().length, 3);
});

test("a far end whose catalog was replaced does not go on saying how the vault is doing", async () => {
  rmSync(join(fleet.root, "refuse"));
  await signInOverSsh();
  rmSync(join(fleet.vault, "catalog.sqlite"));
  fleet.run("web", "recover");
  await leaveAlone(31);
  await sees(/may no longer be true: .*catalog was replaced/);
});

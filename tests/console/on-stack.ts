// The page against the stack on LocalStack, with its locks. `scripts/test stack` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, button, fleet, follow, sees, setScene, signIn, visit } from "./scene";

const DUMMIES = { AWS_ACCESS_KEY_ID: "test", AWS_CONFIG_FILE: "/dev/null", AWS_EC2_METADATA_DISABLED: "true" };
const ENDPOINTS = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_DYNAMODB"];

/** The emulator's variables. It refuses any that could lead to another machine. */
function emulator() {
  const variables = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("AWS_")));
  const advice = 'run `scripts/local-aws up`, then `deploy`, then `eval "$(scripts/local-aws env)"`';
  for (const name of [...ENDPOINTS, ...Object.keys(variables).filter((name) => name.startsWith("AWS_ENDPOINT_URL"))])
    assert.match(variables[name] ?? "", /^http:\/\/127\.0\.0\.1:\d+$/, `${name} must be on loopback: ${advice}`);
  for (const [name, dummy] of Object.entries(DUMMIES)) assert.equal(variables[name], dummy, name);
  assert.equal(variables.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS, undefined);
  assert.ok(process.env.HOLDFAST_LOCAL_STACK, advice);
  return variables;
}

setScene(async () => {
  [fleet.vault, fleet.env] = [undefined, emulator()];
  fleet.run("web", "init", "--stack", process.env.HOLDFAST_LOCAL_STACK, "--host", "web", "--lock", "1h");
  // From here on, the machine's default vault and its login are enough.
  fleet.env = {};
  fleet.run("web", "alerts", "set", "--rewrite-min", "1K");
  for (const kind of ["text", "noise"] as const) {
    fleet.fill("web", kind);
    fleet.backup("web", "/srv");
  }
  await signIn("web");
});

test("an administrator sees the locks, and holds, releases and undeletes under them", async () => {
  await sees("Locked until");
  await follow(/web rewrote/);
  await ask(/^Hold snapshot/);
  await button("Hold").click();
  await sees("It stays until you end the hold");
  await ask("Release the alert…");
  await button("Release").click();
  await sees(/^Released \d/);

  fleet.run("web", "forget", "latest");
  await visit(`#/hosts/${fleet.json("web", "status").hosts[0].host_id}`);
  await ask(/^Undelete snapshot/);
  await button("Undelete").click();
  await sees("is back from the trash");
  await sees(/^locked until \d/);
  const states = fleet
    .json("web", "snapshots")
    .map(({ held, locked_until }) => [held, Date.parse(locked_until) > Date.now()]);
  assert.deepEqual(states, [
    [true, true],
    [false, true],
  ]);
});

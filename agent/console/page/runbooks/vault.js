// What to do about each problem of the whole vault.

import { call, recent } from "../api.js";
import { h, name } from "../dom.js";
import { ago, short, size, time } from "../format.js";
import { facts, list } from "../parts/blocks.js";
import { asAdmin, forThisVault, holdfast } from "../parts/command.js";
import { toFolder } from "../routes.js";
import { setup } from "../setup.js";
import { concernLine, toProblem } from "../views/health.js";
import { toSnapshot } from "../views/marks.js";
import { goTo, row, step } from "./steps.js";

/** @typedef {(fleet: Fleet) => Child[] | Promise<Child[]>} Runbook */

/** A run is remembered for 30 days, and a limited key cannot read it. @param {LastRun | null} run */
const reportOf = (run) => run && call("run-report", { id: run.id }).catch(() => null);

/** @type {Runbook} */
const disk = ({ vault }) => [
  step(
    "See what can be freed",
    facts({ Free: vault.disk && `${size(vault.disk.free_bytes)} of ${size(vault.disk.total_bytes)}` }),
    "Backups fail while the disk is full, and the snapshots so far are safe. This changes nothing:",
    asAdmin("maintain", "--dry-run"),
  ),
  step(
    "Free it",
    "This applies the retention policy, and gives back what the trash has let go of:",
    asAdmin("maintain"),
  ),
  step(
    "If that is not enough",
    "Move other files off the disk, or keep less. This shows what a shorter policy would drop, and changes nothing:",
    asAdmin("policy", "preview", "--keep-daily", "14d"),
  ),
];

/** @type {Runbook} */
async function damage({ vault, hosts }) {
  const report = await reportOf(vault.verified);
  const names = new Map(hosts.map(({ host }) => [host.id, host.name]));
  const hurt = (report?.damaged_snapshots ?? []).map(({ snapshot: { host, id } }) =>
    h("li", {}, h("a", { href: toSnapshot(host, id) }, `Snapshot ${short(id)} of `, name(names.get(host) ?? host))),
  );
  return [
    step(
      "See what is hurt",
      "No new backup relies on data that is known to be damaged.",
      hurt.length > 0 && h("ul", {}, ...hurt),
      list(report?.damaged_objects.map(forThisVault) ?? []),
      "This names each hurt path:",
      asAdmin("verify", "--deep"),
    ),
    step(
      "Mend it",
      "This mends what parity or later backups have a copy of, and says what is left. If you have a replica, " +
        "add --from and its place. Otherwise have the hosts back up again first: they upload the damaged data " +
        "anew if they still have the files.",
      asAdmin("repair"),
    ),
    step(
      "Verify again",
      "This ends when a verification finds no damage. Check the disk or the bucket too.",
      asAdmin("verify"),
    ),
  ];
}

/** @type {Runbook} */
async function runFailed({ vault }) {
  /** @type {[LastRun | null, string, string, string][]} */
  const workflows = [
    [vault.renewed, "The renewal of locks", "Locks are not being extended, so this is urgent.", "maintain"],
    [vault.maintained, "Maintenance", "Nothing is lost, but old snapshots stay and take space.", "maintain"],
    [vault.verified, "Verification", "Damage would go unnoticed.", "verify"],
  ];
  const failed = workflows.filter(([run]) => run?.failed);
  const reports = await Promise.all(failed.map(([run]) => reportOf(run)));
  return failed.flatMap(([run, title, risk, command], position) => [
    step(
      `${title} failed at ${time(run?.ended ?? 0)}`,
      risk,
      list(reports[position]?.failures.map(forThisVault) ?? []),
    ),
    step(
      "Mend the cause, and run it again",
      "If access was denied, look for a changed role or policy. If an object is missing or damaged, mend the " +
        "damage first.",
      row(goTo(toProblem("damage"), "If data is damaged")),
      asAdmin(command),
    ),
  ]);
}

/** @type {Runbook} */
const lapsed = ({ vault }) => [
  step(
    "Run it now",
    facts({ Maintained: ago(vault.maintained?.ended), Verified: ago(vault.verified?.ended) }),
    "Without maintenance nothing expires, and without verification damage goes unnoticed.",
    asAdmin("maintain"),
    asAdmin("verify"),
  ),
  setup.looks_after_itself
    ? step(
        "Find out why it stopped",
        "A server runs both while it is up. On a stack, see that their EventBridge rules are enabled.",
      )
    : step(
        "Schedule it",
        "This vault has no server to do it. If this machine looks after another vault too, give each a --name.",
        asAdmin("schedule", "install", "--maintain"),
        asAdmin("schedule", "install", "--verify"),
      ),
];

/** @type {Runbook} */
const lock = ({ totals, vault }) => [
  step(
    "Renew the locks",
    facts({
      "Locked until": totals.locked_until !== null && time(totals.locked_until),
      Renewed: ago(vault.renewed?.ended),
    }),
    "Nothing is lost, but some data could be deleted sooner than promised.",
    asAdmin("maintain"),
  ),
  step(
    "Find out why they ran short",
    "Look for renewals that failed or did not run. Stopping them is how an intruder in the account would get " +
      "round the locks, so on a stack see who disabled the rule, in CloudTrail.",
  ),
];

/** @type {Runbook} */
const clock = ({ vault }) => [
  step(
    "Check the clock",
    facts({
      "It says": time(vault.now),
      "The vault has seen": vault.clock_behind !== null && time(vault.clock_behind),
    }),
    "It is that of the server or, for a folder, of this machine. If it is wrong, correct it, and this ends.",
  ),
  step("If it is right", "Then it was ahead before. Tell the vault to trust it:", asAdmin("maintain", "--trust-clock")),
];

/** @type {Runbook} */
const channel = ({ vault: { delivery } }) => [
  step(
    "Test each channel",
    facts({ Failing: delivery?.failing.join(", "), "Last check": delivery && ago(delivery.checked) }),
    "Alerts wait meanwhile, and holds take effect all the same. This gives each channel's error. On a stack, " +
      "it needs --stack.",
    asAdmin("alerts", "test"),
  ),
  setup.location.includes("://")
    ? step(
        "Mend the channel",
        "Correct the alerts file of the machine that checks the vault, or the stack's webhook. The next check " +
          "sends what is waiting.",
      )
    : step(
        "Mend the channel",
        "Correct alerts.toml in the config folder, and then send what is waiting:",
        asAdmin("alerts", "send"),
      ),
];

/** @type {Runbook} */
function drill({ hosts }) {
  const lines = hosts.flatMap(({ host, concerns }) =>
    concerns.filter(({ kind }) => kind === "drill_failed").map((concern) => h("li", {}, ...concernLine(host, concern))),
  );
  return [step("Mend each of them", h("ul", {}, ...lines), "This ends when each has passed a drill.")];
}

/** @type {Runbook} */
const recovering = () => [
  step(
    "Finish the recovery",
    "The catalog is being rebuilt from the stored objects. If that has stopped, start it again:",
    asAdmin("recover"),
  ),
];

/** @type {Runbook} */
const rolledBack = ({ vault }) => [
  step(
    "Find out what put the catalog back",
    facts({ "Found and rebuilt": vault.rolled_back !== null && time(vault.rolled_back) }),
    "An older copy may have been restored over it, or two machines may write to a share that has no locks.",
  ),
  step("Verify the vault", "This ends when a verification passes.", asAdmin("verify")),
];

/** @type {Record<ProblemKind, Runbook>} */
export const RUNBOOKS = {
  channel,
  clock,
  damage,
  disk,
  drill,
  lapsed,
  lock,
  recovering,
  rolled_back: rolledBack,
  run_failed: runFailed,
};

/** For when there is no status. Without its catalog, a vault can still be browsed. */
export async function unreadable() {
  const hosts = await recent("hosts", {}).catch(() => []);
  const links = hosts.map(({ id, name: text }) =>
    h("li", {}, h("a", { href: toFolder({ host: id, snapshot: "latest", path: "" }) }, name(text))),
  );
  return [
    step(
      "Check the way to the vault",
      facts({ Vault: name(setup.location) }),
      "See that its disk is mounted, or that its server runs and this machine is online. If the console's token " +
        "was revoked, start it with another. This gives the same error, until it is mended:",
      holdfast("status"),
    ),
    setup.location.startsWith("ssh://") &&
      step(
        "If the login was refused",
        "A running console asks for no password, and does not try a refused login again. Stop it, and start it anew:",
        holdfast("console", "--port", location.port),
      ),
    step(
      "If the catalog is lost or damaged",
      "It can be rebuilt from the stored objects.",
      setup.looks_after_itself && "That takes the owner: add --stack, or a --token-file with the server's secret.",
      asAdmin("recover"),
      setup.refusal && !setup.lacks_rights && "Then start the console again, since this one can only read.",
    ),
    links.length > 0 &&
      step("If you need files now", "The stored objects may be enough to read them.", h("ul", {}, ...links)),
  ];
}

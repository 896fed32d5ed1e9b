// The words for how a vault, a host or a job is doing. The judgement is that of `holdfast status`.

import { h, name } from "../dom.js";
import { capital } from "../format.js";
import { badge } from "../parts/blocks.js";
import { address } from "../routes.js";

/** @type {Record<Health, [Tone, string]>} The most urgent come first. */
const WORDS = {
  rewrite: ["bad", "Possible ransomware"],
  collapse: ["bad", "Most files gone"],
  failing: ["bad", "A job is failing"],
  overdue: ["bad", "Overdue"],
  clock: ["bad", "Wrong clock"],
  drill_failed: ["bad", "A drill failed"],
  incomplete: ["warn", "Incomplete"],
  empty: ["warn", "Last backup empty"],
  never_run: ["warn", "A job has not run"],
  no_backup: ["warn", "No backup yet"],
  ok: ["good", "Backed up"],
  inactive: ["quiet", "Inactive"],
};
const URGENCY = Object.keys(WORDS);

/** @type {Record<JobState, [Tone, string]>} */
const JOB_WORDS = {
  failing: ["bad", "Failing"],
  overdue: ["bad", "Overdue"],
  incomplete: ["warn", "Incomplete"],
  never_run: ["warn", "Never run"],
  running: ["quiet", "First run under way"],
  ok: ["good", "Backed up"],
  dormant: ["quiet", "Not run lately"],
};

/** @type {Record<ProblemKind, string>} */
export const PROBLEM_TITLES = {
  channel: "Alerts not sent",
  clock: "Wrong clock",
  damage: "Damage",
  disk: "Disk space",
  drill: "A drill failed",
  lapsed: "Upkeep overdue",
  lock: "Locks too short",
  recovering: "Recovering",
  rolled_back: "Catalog put back",
  run_failed: "Upkeep failed",
};

/** @param {Health} kind */
export const words = (kind) => WORDS[kind];

/** A host that is shut out says so, also beside an alert. @param {HostStatus} status @returns {[Tone, string][]} */
export function states({ health, shut_out }) {
  /** @type {[Tone, string][]} */
  const own = health === "inactive" ? [] : [WORDS[health]];
  return shut_out ? [...own, ["quiet", capital(shut_out)]] : own;
}

/** @param {HostStatus} status */
export const healthBadges = (status) =>
  h("span", { class: "badges" }, ...states(status).map((state) => badge(...state)));

/** @param {JobStatus} status */
export const jobBadge = (status) => badge(...JOB_WORDS[status.state]);

/** @param {HostStatus[]} hosts */
export const worstFirst = (hosts) => hosts.toSorted((a, b) => URGENCY.indexOf(a.health) - URGENCY.indexOf(b.health));

/** @param {string} host @param {Concern} concern */
export const toConcern = (host, { kind, job }) => address(`/alerts/${host}/${kind}`, { job });

/** @param {ProblemKind} kind */
export const toProblem = (kind) => `#/problems/${kind}`;

/** @param {Host} host @param {Concern} concern */
export const concernLine = (host, concern) => [
  h("a", { href: toConcern(host.id, concern) }, h("b", {}, name(host.name)), ` ${concern.text}`),
];

/** The alert of a host that is overdue says already that it has no backup. @param {Concern[]} concerns */
function withoutRepeats(concerns) {
  const isOverdue = concerns.some(({ kind, alert }) => kind === "overdue" && alert);
  return concerns.filter(({ kind }) => kind !== "no_backup" || !isOverdue);
}

/**
 * All that is wrong: rewrites and collapses, then the vault's own problems, and then the rest by urgency.
 * @param {Fleet} fleet
 * @returns {Trouble[]}
 */
export function troubles({ hosts, problems }) {
  const ofHosts = hosts.flatMap(({ host, concerns }) =>
    withoutRepeats(concerns).map((concern) => ({
      rank: URGENCY.indexOf(concern.kind),
      state: WORDS[concern.kind],
      line: () => concernLine(host, concern),
      raised: concern.alert?.raised ?? null,
      isProblem: concern.alert !== null,
    })),
  );
  const ofVault = problems.map(({ kind, text }) => ({
    rank: URGENCY.indexOf("collapse") + 0.5,
    state: /** @type {[Tone, string]} */ (["bad", PROBLEM_TITLES[kind]]),
    line: () => [h("a", { href: toProblem(kind) }, text)],
    raised: null,
    isProblem: true,
  }));
  return [...ofVault, ...ofHosts].sort((a, b) => a.rank - b.rank);
}

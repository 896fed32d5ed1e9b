// The words for how a host or a job is doing. The judgement is that of `holdfast status`.

import { badge } from "../parts/blocks.js";

/** @type {Tone[]} */
const WORST_FIRST = ["bad", "warn", "good", "quiet"];

/** @type {Record<Health, [Tone, string]>} */
const WORDS = {
  rewrite: ["bad", "Possible ransomware"],
  collapse: ["bad", "Most files gone"],
  inactive: ["quiet", "Retired or revoked"],
  failing: ["bad", "A job is failing"],
  overdue: ["bad", "Overdue"],
  clock: ["bad", "Wrong clock"],
  no_backup: ["quiet", "No backup yet"],
  incomplete: ["warn", "Incomplete"],
  empty: ["warn", "Last backup empty"],
  never_run: ["warn", "A job has not run"],
  ok: ["good", "Backed up"],
};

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

/** @param {HostStatus} status */
export const health = (status) => WORDS[status.health];

/** @param {JobStatus} status */
export const jobBadge = (status) => badge(...JOB_WORDS[status.state]);

/** @param {HostStatus} status */
export const healthBadge = (status) => badge(...health(status));

/** @param {HostStatus[]} hosts */
export function worstFirst(hosts) {
  const rank = (/** @type {HostStatus} */ status) => WORST_FIRST.indexOf(health(status)[0]);
  return hosts.toSorted((a, b) => rank(a) - rank(b));
}

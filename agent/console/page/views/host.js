// One host: what is wrong with it, its jobs, its snapshots and its timeline.

import { inviteButton } from "../actions/invite.js";
import { revokeButton } from "../actions/revoke.js";
import { hasOwnHold, keepButton } from "../actions/snapshots.js";
import { recent } from "../api.js";
import { h, name } from "../dom.js";
import { ago, count, number, short, size, time } from "../format.js";
import { badge, card, heading, notice, tiles } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { address, toChanges, toFolder } from "../routes.js";
import { setup } from "../setup.js";
import { concernNotices, statusOf } from "./concern.js";
import { healthBadges, jobBadge } from "./health.js";
import { isInDoubt, markBadge, markLabel, toMissed, toSnapshot } from "./marks.js";

const FIRST_SNAPSHOTS = 25;

/** @param {Route} route @returns {Promise<Page>} */
export async function host({ parts: [, id = ""] }) {
  const fleet = await recent("fleet", {});
  const status = statusOf(fleet, id);
  const snapshots = await recent("host", { host: id });
  const concerns = concernNotices(status);
  const jobs = status.active && status.jobs.length > 0 && card("Jobs", null, jobTable(status, snapshots));
  const history = snapshots.length
    ? [timeline(id, snapshots, fleet.vault.now), card("Snapshots", null, listing(id, snapshots))]
    : [h("div", { class: "card" }, empty("host", "This host has no snapshots to show"))];
  const top = heading(name(status.host.name), healthBadges(status), actions(fleet, status, snapshots));
  const content = [top, ...concerns, closed(status, snapshots), figures(status, snapshots), jobs, ...history];
  return { title: status.host.name, content, live: true };
}

/**
 * Where browsing starts: at the newest snapshot, unless that is in doubt.
 * @param {string} host @param {Snapshot[]} snapshots @param {string} [job]
 */
function start(host, snapshots, job) {
  const newest = snapshots.findLast((one) => one.trash_ends === null && (job === undefined || one.job === job));
  if (newest?.last_good) return { href: toSnapshot(host, newest.last_good), isLastGood: true };
  return newest && { href: toFolder({ host, snapshot: "latest", path: "" }, { job }), isLastGood: false };
}

/** @param {Fleet} fleet @param {HostStatus} status @param {Snapshot[]} snapshots */
function actions(fleet, status, snapshots) {
  const { id } = status.host;
  const first = start(id, snapshots);
  const browse = first?.isLastGood ? "Browse the last good files" : "Browse files";
  return h(
    "div",
    { class: "actions" },
    status.active ? revokeButton(fleet, status) : inviteButton(status.host),
    first && h("a", { class: "button", href: address("/search", { host: id }) }, icon("search"), "Search"),
    first && h("a", { class: "button primary", href: first.href }, icon("folder"), browse),
  );
}

/** @param {HostStatus} status @param {Snapshot[]} snapshots */
function closed({ backups }, snapshots) {
  const others = backups.snapshots - snapshots.filter(({ trash_ends }) => trash_ends === null).length;
  const text = `This key does not open ${count(others, "snapshot")} of this host. An administrator can read them all.`;
  return setup.is_limited && others > 0 && notice("quiet", text);
}

/** The date and the size are those of one backup, as in `status`. @param {HostStatus} status @param {Snapshot[]} all */
function figures({ backups: { last_good, snapshots, locked_until }, uploaded_bytes }, all) {
  const doubted = all.find((snapshot) => snapshot.id === last_good?.id && isInDoubt(snapshot));
  return tiles([
    ["Last complete backup", ago(last_good?.time), doubted ? markBadge(doubted) : last_good && time(last_good.time)],
    ["Its size", last_good ? size(last_good.bytes) : "–", last_good && count(last_good.files, "file")],
    ["Snapshots", number(snapshots), locked_until ? `locked until ${time(locked_until)}` : "outside the trash"],
    ["Uploaded", size(uploaded_bytes), "after dedup and compression"],
  ]);
}

/**
 * A job is not shown as backed up if its newest snapshot is in doubt, or its drill failed.
 * @param {HostStatus} status @param {Snapshot[]} snapshots
 */
function jobTable({ host, jobs, concerns }, snapshots) {
  const title = (/** @type {JobStatus} */ { job }) => {
    const first = start(host.id, snapshots, job.name);
    return first ? h("a", { href: first.href }, name(job.name)) : name(job.name);
  };
  const state = (/** @type {JobStatus} */ status) => {
    if (status.state !== "ok") return jobBadge(status);
    const newest = snapshots.findLast(({ job }) => job === status.job.name);
    if (newest && isInDoubt(newest)) return markBadge(newest);
    const hasFailed = concerns.some(({ kind, job }) => kind === "drill_failed" && job === status.job.name);
    return hasFailed ? badge("bad", "Drill failed") : jobBadge(status);
  };
  /** @type {import("../parts/table.js").Column<JobStatus>[]} */
  const columns = [
    { title: "Job", cell: title },
    { title: "State", cell: state },
    { title: "Cause", kind: "wide wraps minor", cell: ({ cause_text }) => cause_text },
    { title: "Last complete backup", cell: ({ job }) => ago(job.last_good) },
    { title: "Next due", kind: "minor", cell: ({ job }) => (job.schedule ? time(job.schedule.due) : "No schedule") },
  ];
  return table(columns, jobs);
}

/** @param {string} host @param {Snapshot[]} snapshots @param {number} now */
function timeline(host, snapshots, now) {
  const points = snapshots.map((snapshot) => {
    const { id, stats } = snapshot;
    /** @type {Tone | undefined} */
    const tone = isInDoubt(snapshot) ? "bad" : stats.missed ? "warn" : undefined;
    const note = markLabel(snapshot) ?? (stats.missed ? `Missed ${count(stats.missed, "path")}` : undefined);
    const label = time(snapshot.time);
    return { time: snapshot.time, values: [stats.stored_bytes], label, tone, note, href: toSnapshot(host, id) };
  });
  const title = "What each backup added";
  return card("Timeline", null, chart({ title, series: ["added by this backup"], points, until: now, bars: true }));
}

/** @param {string} host @param {Snapshot} snapshot */
function notes(host, snapshot) {
  const { id, stats, opens, trash_ends, held, tags } = snapshot;
  return h(
    "span",
    { class: "badges" },
    markBadge(snapshot),
    !opens && badge("bad", "Does not open"),
    stats.missed > 0 && h("a", { href: toMissed(host, id) }, badge("warn", `Missed ${count(stats.missed, "path")}`)),
    trash_ends !== null && badge("quiet", "In the trash"),
    held && badge("quiet", hasOwnHold(snapshot) ? "Held" : "Held by the alert"),
    ...tags.map((tag) => h("span", { class: "badge tag" }, name(tag))),
  );
}

/** @param {string} host @param {Snapshot[]} snapshots */
function listing(host, snapshots) {
  /** @type {Map<string, string | undefined>} The snapshot before each, in its series. */
  const earlier = new Map();
  /** @type {Map<string, string>} */
  const lastOfSeries = new Map();
  for (const { id, source } of snapshots) {
    earlier.set(id, lastOfSeries.get(source));
    lastOfSeries.set(source, id);
  }
  const added = (/** @type {Snapshot} */ { id, stats }) => {
    const before = earlier.get(id);
    const text = size(stats.stored_bytes);
    return before ? h("a", { href: toChanges(before, id), title: "See what changed" }, text) : text;
  };
  /** @type {import("../parts/table.js").Column<Snapshot>[]} */
  const columns = [
    { title: "Time", cell: (snapshot) => h("a", { href: toSnapshot(host, snapshot.id) }, time(snapshot.time)) },
    { title: "ID", kind: "minor", cell: ({ id }) => h("code", {}, short(id)) },
    { title: "Job or paths", kind: "wide minor", cell: ({ job, sources }) => name(job ?? sources.join(", ")) },
    { title: "Notes", cell: (snapshot) => notes(host, snapshot) },
    { title: "Files", kind: "number minor", cell: ({ stats }) => number(stats.files) },
    { title: "Size", kind: "number minor", cell: ({ stats }) => size(stats.bytes) },
    { title: "Added", kind: "number minor", cell: added },
    { title: "Keep", kind: "number", cell: (snapshot) => keepButton(host, snapshot) },
  ];
  return table(columns, snapshots.toReversed(), FIRST_SNAPSHOTS);
}

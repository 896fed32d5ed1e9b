// One host: its alerts, its jobs, its timeline and its snapshots.

import { CallError, recent } from "../api.js";
import { h, name } from "../dom.js";
import { ago, count, number, short, size, time } from "../format.js";
import { badge, card, heading, tiles } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { command, empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { address, toFolder } from "../routes.js";
import { openAlert } from "./alerts.js";
import { healthBadge, jobBadge } from "./health.js";

/** @type {import("../parts/table.js").Column<JobStatus>[]} */
const JOBS = [
  { title: "Job", cell: ({ job }) => name(job.name) },
  { title: "State", cell: jobBadge },
  { title: "Cause", kind: "wide minor", cell: ({ cause_text }) => cause_text },
  { title: "Last complete backup", cell: ({ job }) => ago(job.last_good) },
  { title: "Next due", kind: "minor", cell: ({ job }) => (job.schedule ? time(job.schedule.due) : "No schedule") },
];

/** @param {Route} route @returns {Promise<Page>} */
export async function host({ parts: [, id = ""] }) {
  const fleet = await recent("fleet", {});
  const status = fleet.hosts.find(({ host }) => host.id === id);
  if (!status) throw new CallError(404, "this vault has no such host");
  const [snapshots, alerts] = await Promise.all([recent("host", { host: id }), recent("alerts", {})]);
  const open = alerts.filter(({ alert }) => alert.host.id === id && alert.ended === null).map(openAlert);
  const latest = toFolder({ host: id, snapshot: "latest", path: "" });
  const actions = h(
    "div",
    { class: "actions" },
    h("a", { class: "button", href: address("/search", { host: id }) }, icon("search"), "Search"),
    h("a", { class: "button primary", href: latest }, icon("folder"), "Browse files"),
  );
  const none = empty("host", "This host has no snapshots", "Run ", command("holdfast backup PATH"), " on it.");
  const body = snapshots.length
    ? [
        figures(status),
        timeline(status, snapshots, fleet.vault.now),
        card("Snapshots", null, listing(status, snapshots)),
      ]
    : [h("div", { class: "card" }, none)];
  const top = heading(name(status.host.name), healthBadge(status), snapshots.length > 0 && actions);
  const jobs = status.active && status.jobs.length > 0 && card("Jobs", null, table(JOBS, status.jobs));
  return { title: status.host.name, content: [top, ...open, jobs, ...body], live: true };
}

/** @param {HostStatus} status */
function figures({ backups: { last, last_good, snapshots, locked_until }, uploaded_bytes }) {
  return tiles([
    ["Last complete backup", ago(last_good?.time), last_good && time(last_good.time)],
    ["Last backup's size", last ? size(last.bytes) : "–", last && count(last.files, "file")],
    ["Snapshots", number(snapshots), locked_until ? `locked until ${time(locked_until)}` : "outside the trash"],
    ["Uploaded", size(uploaded_bytes), "after dedup and compression"],
  ]);
}

/** @param {HostStatus} status @param {Snapshot} snapshot @returns {[Tone, string][]} */
function marks({ alerts }, { id, stats, held, trash_ends }) {
  /** @type {[boolean, Tone, string][]} */
  const all = [
    [alerts.some(({ cause }) => cause.kind === "rewrite" && cause.snapshot === id), "bad", "Rewrite"],
    [alerts.some(({ cause }) => cause.kind === "collapse" && cause.snapshot === id), "bad", "Most files gone"],
    [stats.missed > 0, "warn", `Missed ${count(stats.missed, "path")}`],
    [trash_ends !== null, "quiet", "In the trash"],
    [held, "quiet", "Held"],
  ];
  return all.filter(([applies]) => applies).map(([, tone, text]) => [tone, text]);
}

/** @param {HostStatus} status @param {Snapshot} snapshot */
const toFiles = ({ host }, { id }) => toFolder({ host: host.id, snapshot: id, path: "" });

/** @param {HostStatus} status @param {Snapshot[]} snapshots @param {number} now */
function timeline(status, snapshots, now) {
  const points = snapshots.map((snapshot) => {
    const [tone, note] = marks(status, snapshot).find(([tone]) => tone !== "quiet") ?? [];
    const values = [snapshot.stats.stored_bytes];
    return { time: snapshot.time, values, label: time(snapshot.time), tone, note, href: toFiles(status, snapshot) };
  });
  const title = "What each backup added";
  return card("Timeline", null, chart({ title, series: ["added by this backup"], points, until: now, bars: true }));
}

/** @param {HostStatus} status @param {Snapshot[]} snapshots */
function listing(status, snapshots) {
  const notes = (/** @type {Snapshot} */ snapshot) => [
    ...marks(status, snapshot).map((mark) => badge(...mark)),
    ...snapshot.tags.map((tag) => h("span", { class: "badge" }, name(tag))),
  ];
  /** @type {import("../parts/table.js").Column<Snapshot>[]} */
  const columns = [
    { title: "Time", cell: (snapshot) => h("a", { href: toFiles(status, snapshot) }, time(snapshot.time)) },
    { title: "ID", kind: "minor", cell: ({ id }) => h("code", {}, short(id)) },
    { title: "Paths", kind: "wide minor", cell: ({ sources }) => name(sources.join(", ")) },
    { title: "Notes", cell: (snapshot) => h("span", { class: "badges" }, ...notes(snapshot)) },
    { title: "Files", kind: "number minor", cell: ({ stats }) => number(stats.files) },
    { title: "Size", kind: "number", cell: ({ stats }) => size(stats.bytes) },
    { title: "Added", kind: "number minor", cell: ({ stats }) => size(stats.stored_bytes) },
  ];
  return table(columns, snapshots.toReversed());
}

// Alerts: those that are open, and the last that ended.

import { recent } from "../api.js";
import { h, name } from "../dom.js";
import { ago } from "../format.js";
import { card, heading, notice } from "../parts/blocks.js";
import { command, empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { toFolder, toHost } from "../routes.js";

/** @param {Alert} alert @returns {Child[]} */
function advice({ host, cause }) {
  if (cause.kind === "failing") return ["The job's output on that machine has the error."];
  if (cause.kind === "overdue")
    return ["See that the machine is on, and that ", command("holdfast schedule"), " runs there."];
  if (cause.kind === "clock") return ["Correct the clock, and back the machine up again."];
  if (!("baseline" in cause)) return [command("holdfast ls --missed"), " names the paths that a snapshot lacks."];
  const link = (/** @type {string} */ snapshot, /** @type {string} */ text) =>
    h("a", { href: toFolder({ host: host.id, snapshot, path: "" }) }, text);
  const look = ["Look at its files ", link(cause.baseline, "before"), " and ", link(cause.snapshot, "after"), ". "];
  return [...look, "Its earlier snapshots are held until ", command("holdfast alerts release"), "."];
}

/** @param {ToldAlert} told */
export function openAlert({ alert, text }) {
  return notice(
    alert.cause.kind === "incomplete" ? "warn" : "bad",
    h("p", {}, h("a", { href: toHost(alert.host.id) }, name(alert.host.name)), ` ${text}.`),
    h("p", { class: "quiet" }, "Raised ", ago(alert.raised), ". ", ...advice(alert)),
  );
}

/** @type {import("../parts/table.js").Column<ToldAlert>[]} */
const ENDED = [
  { title: "Host", cell: ({ alert }) => h("a", { href: toHost(alert.host.id) }, name(alert.host.name)) },
  { title: "Alert", kind: "wide", cell: ({ text }) => h("span", { title: text }, text) },
  { title: "Raised", kind: "minor", cell: ({ alert }) => ago(alert.raised) },
  { title: "Ended", cell: ({ alert }) => ago(alert.ended) },
];

/** @returns {Promise<Page>} */
export async function alerts() {
  const all = (await recent("alerts", {})).toSorted((a, b) => b.alert.raised - a.alert.raised);
  const open = all.filter(({ alert }) => alert.ended === null).map(openAlert);
  const ended = all.filter(({ alert }) => alert.ended !== null);
  const rules = "One is raised when a job fails, is overdue or keeps missing paths, or a host loses or rewrites files.";
  const content = [
    heading("Alerts"),
    open.length
      ? h("div", { class: "stack" }, ...open)
      : h("div", { class: "card" }, empty("good", "No alert is open", rules)),
    ended.length > 0 && card("Ended", null, table(ENDED, ended)),
  ];
  return { title: "Alerts", content, live: true };
}

// All that is wrong, and the last alerts that ended. Each leads to its runbook.

import { recent } from "../api.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { badge, card, heading } from "../parts/blocks.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { concern } from "./concern.js";
import { concernLine, troubles } from "./health.js";

const FIRST_ROWS = 50;

/** @type {import("../parts/table.js").Column<Trouble>[]} */
const TROUBLES = [
  { title: "Kind", cell: ({ state }) => badge(...state) },
  { title: "What is wrong", kind: "wide wraps", cell: ({ line }) => h("span", {}, ...line()) },
];

/** @type {import("../parts/table.js").Column<Trouble>} */
const RAISED = { title: "Raised", kind: "minor", cell: ({ raised }) => raised !== null && ago(raised) };

/** @type {import("../parts/table.js").Column<EndedConcern>[]} */
const ENDED = [
  { title: "Alert", kind: "wide wraps", cell: (ended) => h("span", {}, ...concernLine(ended.alert.host, ended)) },
  { title: "Raised", kind: "minor", cell: ({ alert }) => ago(alert.raised) },
  { title: "Ended", cell: ({ alert }) => ago(alert.ended) },
];

/** @param {Route} route @returns {Promise<Page>} */
export async function alerts(route) {
  if (route.parts.length > 1) return concern(route);
  const [fleet, ended] = await Promise.all([recent("fleet", {}), recent("ended-alerts", {})]);
  const all = troubles(fleet);
  const [open, early] = [all.filter(({ isProblem }) => isProblem), all.filter(({ isProblem }) => !isProblem)];
  const rules = "One is raised when a job fails, is overdue or keeps missing paths, or a host loses or rewrites files.";
  const content = [
    heading("Alerts"),
    open.length > 0 && card("Open", null, table([...TROUBLES, RAISED], open, FIRST_ROWS)),
    early.length > 0 && card("No alert yet", null, table(TROUBLES, early, FIRST_ROWS)),
    !all.length && h("div", { class: "card all-clear" }, empty("good", "No alert is open", rules)),
    ended.length > 0 && card("Ended", null, table(ENDED, ended.toReversed(), FIRST_ROWS)),
  ];
  return { title: "Alerts", content, live: true };
}

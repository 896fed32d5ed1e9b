// One thing that is wrong with a host or a job, with its runbook.

import { CallError, recent } from "../api.js";
import { h, name } from "../dom.js";
import { ago, time } from "../format.js";
import { badge, heading, notice } from "../parts/blocks.js";
import { forThisVault } from "../parts/command.js";
import { toHost } from "../routes.js";
import { clock, drillFailed, emptyBackup, failing, incomplete, noBackup, overdue } from "../runbooks/backups.js";
import { collapse, rewrite } from "../runbooks/incident.js";
import { steps } from "../runbooks/steps.js";
import { setup } from "../setup.js";
import { toConcern, words } from "./health.js";

/** @type {Record<Concern["kind"], (subject: Subject) => Child[] | Promise<Child[]>>} */
const RUNBOOKS = {
  rewrite,
  collapse,
  failing,
  overdue,
  clock,
  drill_failed: drillFailed,
  no_backup: noBackup,
  incomplete,
  empty: emptyBackup,
  never_run: overdue,
};

/** @param {Fleet} fleet @param {string} id */
export function statusOf({ hosts }, id) {
  const status = hosts.find(({ host }) => host.id === id);
  if (!status) throw new CallError(404, "this vault has no such host");
  return status;
}

/** @param {Host} host @param {Concern} concern @param {Child} [more] */
function concernNotice(host, { kind, text, alert }, more) {
  const since = alert ? ["Raised ", ago(alert.raised), "."] : ["This has raised no alert."];
  const end = alert?.ended && ` It ended at ${time(alert.ended)}.`;
  return notice(
    end ? "quiet" : words(kind)[0],
    h("p", {}, h("b", {}, name(host.name)), ` ${text}.`),
    h("p", {}, h("span", { class: "quiet" }, ...since, end || null), more && " ", more),
  );
}

/** All that is wrong with a host, each with the way to its runbook. @param {HostStatus} status */
export const concernNotices = ({ host, concerns }) =>
  concerns.map((one) =>
    concernNotice(host, one, h("a", { href: toConcern(host.id, one) }, h("b", {}, "See what to do"))),
  );

/** @param {Route} route @returns {Promise<Page>} */
export async function concern({ parts: [, id = "", wanted = ""], query }) {
  if (!Object.hasOwn(RUNBOOKS, wanted)) throw new CallError(404, "there is no such kind of alert");
  const kind = /** @type {Concern["kind"]} */ (wanted);
  const fleet = await recent("fleet", {});
  const status = statusOf(fleet, id);
  const isIt = (/** @type {Concern} */ one) => one.kind === kind && one.job === query.get("job");
  const open = status.concerns.find(isIt);
  const found = open ?? (await recent("ended-alerts", {})).find((one) => one.alert?.host.id === id && isIt(one));
  const owner = h("a", { href: toHost(id) }, name(status.host.name));
  const title = words(kind)[1];
  const top = heading(h("span", {}, owner, `: ${title}`), status.shut_out === "revoked" && badge("quiet", "Revoked"));
  /** @type {Child[]} */
  const content = [top, found ? concernNotice(status.host, found) : notice("quiet", "This is over.")];
  // It may have ended only by giving way to something worse.
  if (!open) content.push(...concernNotices(status));
  // The last steps of an incident come after its release.
  if (found && (open || kind === "rewrite" || kind === "collapse")) {
    const snapshots = await recent("host", { host: id });
    const refusal =
      setup.refusal && notice("quiet", forThisVault(`Some steps take an administrator: ${setup.refusal}.`));
    content.push(refusal, steps(await RUNBOOKS[kind]({ fleet, status, snapshots, concern: found })));
  }
  return { title: `${status.host.name}: ${title}`, content, live: true };
}

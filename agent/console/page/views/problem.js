// One problem of the whole vault, with its runbook.

import { CallError, recent } from "../api.js";
import { h } from "../dom.js";
import { heading, notice } from "../parts/blocks.js";
import { reason } from "../parts/states.js";
import { steps } from "../runbooks/steps.js";
import { RUNBOOKS, unreadable } from "../runbooks/vault.js";
import { PROBLEM_TITLES } from "./health.js";

/** @returns {Promise<Page>} */
async function whyUnreadable() {
  const title = "The vault cannot be read";
  const error = await recent("fleet", {}).then(
    () => null,
    (/** @type {unknown} */ cause) => cause,
  );
  const over = notice(
    "quiet",
    h("p", {}, "The vault answers again. ", h("a", { href: "#/" }, "See how it is doing"), "."),
  );
  const content = error ? [notice("bad", reason(error)), steps(await unreadable())] : [over];
  return { title, content: [heading(title), ...content], live: true };
}

/** @param {Route} route @returns {Promise<Page>} */
export async function problem({ parts: [, wanted = ""] }) {
  if (wanted === "unreadable") return whyUnreadable();
  if (!Object.hasOwn(RUNBOOKS, wanted)) throw new CallError(404, "there is no such kind of problem");
  const kind = /** @type {ProblemKind} */ (wanted);
  const fleet = await recent("fleet", {});
  const found = fleet.problems.filter((problem) => problem.kind === kind).map(({ text }) => notice("bad", `${text}.`));
  const state = found.length ? found : [notice("quiet", "The vault does not report this problem now.")];
  const all = await RUNBOOKS[kind](fleet);
  const title = PROBLEM_TITLES[kind];
  return { title, content: [heading(title), ...state, all.length > 0 && steps(all)], live: true };
}

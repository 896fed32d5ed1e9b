// The fleet at a glance.

import { inviteButton } from "../actions/invite.js";
import { recent } from "../api.js";
import { fill, h, name } from "../dom.js";
import { ago, count, day, number, ratio, size, time } from "../format.js";
import { badge, card, tiles } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { address, remember, toHost } from "../routes.js";
import { setup } from "../setup.js";
import { healthBadges, states, troubles, worstFirst } from "./health.js";

const SHOWN_TROUBLES = 4;
const FIRST_HOSTS = 20;

/** @type {Record<Fleet["verdict"]["level"], Tone>} */
const TONES = { needs_attention: "bad", falls_short: "warn", idle: "quiet", well: "good" };

const DRILLS = { restore: "by a checked restore", deep_verify: "by a deep verify", sample: "by restoring a sample" };

/** @param {Route} route @returns {Promise<Page>} */
export async function overview({ query }) {
  const fleet = await recent("fleet", {});
  const growth = await recent("growth", {});
  const isWhole = fleet.totals.snapshots > 0 && !setup.is_limited;
  const list = hosts(fleet, query.get("filter") ?? "");
  const content = [verdict(fleet), isWhole && figures(fleet), list, isWhole && charts(fleet, growth)];
  return { title: "Overview", content, live: true };
}

/** @param {Fleet} fleet */
function verdict(fleet) {
  const tone = TONES[fleet.verdict.level];
  const all = troubles(fleet).filter(({ isProblem }) => isProblem || tone !== "bad");
  const shown = all.slice(0, SHOWN_TROUBLES);
  const lines = shown.map(({ state, line }) => h("li", {}, badge(...state), h("span", {}, ...line())));
  const rest = all.length > shown.length && h("a", { href: "#/alerts" }, `See all ${number(all.length)}`);
  const scope = setup.is_limited && h("p", { class: "quiet" }, "This shows only the machines that your key is for.");
  const source = h("p", { class: "source quiet" }, name(setup.location), ` as of ${time(fleet.vault.now)}`);
  const top = h("header", {}, icon(tone), h("h1", {}, fleet.verdict.text), rest);
  return h("section", { class: `card verdict ${tone}` }, top, lines.length > 0 && h("ul", {}, ...lines), scope, source);
}

/** @param {LastRun | null} run */
function outcome(run) {
  if (!run) return null;
  return run.failed ? badge("bad", "Failed") : run.found_damage ? badge("bad", "Found damage") : "went well";
}

/** @param {Fleet} fleet */
function figures({ totals, vault }) {
  const { locked_until } = totals;
  return tiles([
    ["Snapshots", number(totals.snapshots), `of ${count(totals.hosts, "host")}`],
    ["Stored", size(totals.stored_bytes), `for ${size(totals.logical_bytes)} of files`],
    locked_until
      ? ["Locked until", day(locked_until), vault.renewed?.failed ? badge("bad", "Renewal failed") : "at the least"]
      : ["Object Lock", "None", vault.locks ? "nothing to lock" : "deletion is not prevented"],
    ["Maintained", ago(vault.maintained?.ended), outcome(vault.maintained)],
    ["Verified", ago(vault.verified?.ended), outcome(vault.verified)],
    ["Restore drill", ago(vault.drill?.time), vault.drill ? DRILLS[vault.drill.kind] : "none has passed"],
  ]);
}

/** @param {Fleet} fleet @param {VaultCounts[]} growth */
function charts({ totals, vault }, growth) {
  if (!growth.length) {
    const advice = "Each day on which maintenance runs adds a point.";
    return card("Growth and dedup", null, empty("chart", "There is no history yet", advice));
  }
  const days = [...growth, { ...totals, time: vault.now }];
  /** @param {string} title @param {string[]} series @param {(census: VaultCounts) => {values: number[], note?: string}} read */
  const drawn = (title, series, read) => {
    const label = (/** @type {number} */ time) => (time === vault.now ? "now" : day(time));
    const points = days.map((census) => ({ time: census.time, label: label(census.time), ...read(census) }));
    return card(title, null, chart({ title, series, points, until: vault.now }));
  };
  const stored = drawn("Growth", ["stored"], (census) => ({ values: [census.stored_bytes] }));
  const saved = drawn("Dedup and compression", ["of files", "stored"], (census) => ({
    values: [census.logical_bytes, census.stored_bytes],
    note: `${ratio(census)} smaller`,
  }));
  return h("div", { class: "pair" }, stored, saved);
}

/** @type {import("../parts/table.js").Column<HostStatus>[]} */
const COLUMNS = [
  { title: "Host", cell: ({ host }) => h("a", { href: toHost(host.id) }, name(host.name)) },
  { title: "State", cell: healthBadges },
  { title: "Last complete backup", kind: "minor", cell: ({ backups }) => ago(backups.last_good?.time) },
  { title: "Files", kind: "number minor", cell: ({ backups: { last_good } }) => last_good && number(last_good.files) },
  { title: "Size", kind: "number minor", cell: ({ backups: { last_good } }) => last_good && size(last_good.bytes) },
  { title: "Snapshots", kind: "number minor", cell: ({ backups }) => number(backups.snapshots) },
];

/** @param {Fleet} fleet @param {string} filter */
function hosts(fleet, filter) {
  const all = worstFirst(fleet.hosts);
  const body = h("div");
  const box = h("input", {
    type: "search",
    value: filter,
    placeholder: "Filter",
    "aria-label": "Filter hosts",
    "data-key": "f",
  });

  function draw() {
    const part = box.value.trim().toLowerCase();
    const text = (/** @type {HostStatus} */ status) => [status.host.name, ...states(status).map(([, word]) => word)];
    const shown = all.filter((status) => text(status).join(" ").toLowerCase().includes(part));
    const none = empty("search", all.length ? "No host matches" : "There is no host yet");
    fill(body, [shown.length ? table(COLUMNS, shown, FIRST_HOSTS) : none]);
  }

  box.addEventListener("input", () => {
    remember(address("/", { filter: box.value }));
    draw();
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    body.querySelector("a")?.focus();
  });
  draw();
  const element = card("Hosts", h("div", { class: "actions" }, box, !setup.is_limited && inviteButton()), body);
  // The box and the table belong together, so a refresh must replace both or neither.
  element.dataset.state = "";
  return element;
}

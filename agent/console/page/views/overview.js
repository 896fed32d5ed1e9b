// The fleet at a glance.

import { recent } from "../api.js";
import { fill, h, name } from "../dom.js";
import { ago, count, day, number, ratio, size, time } from "../format.js";
import { badge, card, tiles } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { command, empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { address, remember, toHost } from "../routes.js";
import { health, healthBadge, worstFirst } from "./health.js";

const SHOWN_PROBLEMS = 5;

/** @param {Route} route @returns {Promise<Page>} */
export async function overview({ query }) {
  const [fleet, growth] = await Promise.all([recent("fleet", {}), recent("growth", {})]);
  const rest = fleet.totals.snapshots ? [figures(fleet), charts(fleet, growth)] : [];
  const content = [verdict(fleet), ...rest, fleet.hosts.length > 0 && hosts(fleet, query.get("filter") ?? "")];
  return { title: "Overview", content, live: true };
}

/** @param {Fleet} fleet @returns {[Tone, string]} */
function headline({ problems, hosts, totals }) {
  if (problems.length) return ["bad", `${count(problems.length, "problem needs", "problems need")} attention`];
  if (!totals.snapshots) return ["quiet", "Nothing is backed up yet"];
  const good = hosts.filter((status) => health(status)[0] === "good").length;
  if (good < totals.active_hosts)
    return ["warn", `${number(good)} of ${count(totals.active_hosts, "host")} fully backed up`];
  if (!good) return ["quiet", "No host is active"];
  return ["good", good === 1 ? "The host is backed up" : `All ${number(good)} hosts are backed up`];
}

/** @param {Fleet} fleet */
function verdict(fleet) {
  const { problems, totals, location, vault } = fleet;
  const [tone, title] = headline(fleet);
  const lines = problems.slice(0, SHOWN_PROBLEMS).map(({ host, message }) => {
    const id = fleet.hosts.find((status) => status.host.name === host)?.host.id;
    if (!host || !id) return h("li", {}, ...message.split("`").map((part, at) => (at % 2 ? command(part) : part)));
    return h("li", {}, h("a", { href: toHost(id) }, name(host)), message.slice(host.length));
  });
  if (problems.length > lines.length) {
    lines.push(
      h("li", {}, `${number(problems.length - lines.length)} more, which `, command("holdfast status"), " lists"),
    );
  }
  const start = [
    "Run ",
    command("holdfast backup PATH"),
    " here, or ",
    command("holdfast host invite"),
    " to add a machine.",
  ];
  const advice = [lines.length > 0 && h("ul", {}, ...lines), !totals.snapshots && h("p", {}, ...start)];
  const source = h("p", { class: "source quiet" }, name(location), h("span", {}, `as of ${time(vault.now)}`));
  return h(
    "section",
    { class: `card verdict ${tone}` },
    icon(tone),
    h("div", {}, h("h1", {}, title), ...advice),
    source,
  );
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
    ["Restore drill", ago(vault.drill?.time), vault.drill ? "the last that passed" : command("drill")],
  ]);
}

/** @param {Fleet} fleet @param {VaultCounts[]} growth */
function charts({ totals, vault }, growth) {
  if (!growth.length) {
    const advice = ["Each day on which ", command("holdfast maintain"), " runs adds a point."];
    return card("Growth and dedup", null, empty("chart", "There is no history yet", ...advice));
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
  { title: "State", cell: healthBadge },
  { title: "Last complete backup", kind: "minor", cell: ({ backups }) => ago(backups.last_good?.time) },
  { title: "Files", kind: "number minor", cell: ({ backups: { last } }) => last && number(last.files) },
  { title: "Size", kind: "number minor", cell: ({ backups: { last } }) => last && size(last.bytes) },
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
    const shown = all.filter((status) => `${status.host.name} ${health(status)[1]}`.toLowerCase().includes(part));
    fill(body, [shown.length ? table(COLUMNS, shown) : empty("search", "No host matches")]);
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
  return card("Hosts", box, body);
}

// The tickets that have been made, and a way to end one.

import { call, recent } from "../api.js";
import { h, name } from "../dom.js";
import { targetName } from "../files/target.js";
import { ago, capital, count, short, size, time } from "../format.js";
import { badge, heading } from "../parts/blocks.js";
import { confirm } from "../parts/confirm.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";
import { lastName, parent, toEntry, toFolder } from "../routes.js";

/** @param {Ticket} ticket */
function revoke({ id }) {
  confirm({
    title: `Revoke ticket ${short(id)}?`,
    follows: [h("p", {}, "It ends for good. A download that is under way may go on for up to 5 minutes.")],
    verb: "Revoke",
    async act() {
      await call("revoke-ticket", { ticket: id });
      return `Revoked ticket ${short(id)}`;
    },
  });
}

/** A link to what it shares. @param {Ticket} ticket */
function shared({ snapshot: { host, id }, subject }) {
  const [path] = subject?.paths ?? [];
  if (!subject || !path) return h("a", { href: toFolder({ host, snapshot: id, path: "" }) }, `Snapshot ${short(id)}`);
  const target = path === "/" ? { path } : { path: parent(path), names: [lastName(path)] };
  return h("a", { href: toEntry({ host, snapshot: id, path }) }, targetName(target, subject.count));
}

/** All that tells one ticket from another, in the one column that a narrow screen has room for. @param {Ticket} ticket @param {string} host */
function what(ticket, host) {
  const { id, name: label, subject, created } = ticket;
  const amount = subject ? `${count(subject.files, "file")} (${size(subject.bytes)})` : "Paths not recorded";
  return h(
    "div",
    { class: "lines" },
    shared(ticket),
    h("small", { class: "quiet" }, `${amount}, from `, name(host), ` ${short(ticket.snapshot.id)}`),
    h(
      "small",
      { class: "quiet" },
      h("code", {}, short(id)),
      ` made ${time(created)}`,
      label && " · ",
      label && name(label),
    ),
  );
}

/** @param {Ticket} ticket */
function state(ticket) {
  const isActive = ticket.state === "active";
  const ender = { type: "button", "aria-label": `Revoke ${short(ticket.id)}`, click: () => revoke(ticket) };
  const mark = badge(isActive ? "good" : "quiet", capital(ticket.state));
  return h("div", { class: "state-and-action" }, mark, isActive && h("button", ender, "Revoke"));
}

/** @param {Route} _ @param {AbortSignal} signal @returns {Promise<Page>} */
export async function tickets(_, signal) {
  const [all, hosts] = await Promise.all([call("tickets", {}, signal), recent("hosts", {})]);
  const names = new Map(hosts.map((host) => [host.id, host.name]));
  /** @type {import("../parts/table.js").Column<Ticket>[]} */
  const columns = [
    { title: "Shares", kind: "wide", cell: (ticket) => what(ticket, names.get(ticket.snapshot.host) ?? "") },
    { title: "Made by", kind: "minor", cell: ({ by }) => name(by) },
    { title: "Expires", kind: "minor", cell: ({ expires }) => ago(expires) },
    { title: "Used", kind: "minor", cell: ({ used }) => ago(used) },
    { title: "State", cell: state },
  ];
  const advice = "A ticket lets someone download some files and nothing else. Browse to them, and choose Share.";
  const body = all.length ? table(columns, all.toReversed()) : empty("ticket", "There are no tickets", advice);
  return { title: "Tickets", content: [heading("Tickets"), h("div", { class: "card" }, body)], live: true };
}

// Revoking a host.

import { call } from "../api.js";
import { h } from "../dom.js";
import { short, size } from "../format.js";
import { asAdmin, commandBlock, hostArgument } from "../parts/command.js";
import { confirm, consequences } from "../parts/confirm.js";
import { dialog } from "../parts/dialog.js";
import { adminButton } from "./button.js";

const DAY_SECONDS = 86_400;
const QUARANTINE_DAYS = [3, 7, 30, 90, 365];
const USUAL_DAYS = 30;

/** @param {Fleet} fleet @param {HostStatus} status */
export const revokeCommand = (fleet, { host }) => asAdmin("host", "revoke", hostArgument(host, fleet));

/** @param {Host} host */
async function ask(host) {
  const { relatives, logins } = await call("preview-revoke", { host: host.id });
  const options = QUARANTINE_DAYS.map((days) =>
    h("option", { value: days * DAY_SECONDS, selected: days === USUAL_DAYS }, `${days} days`),
  );
  const period = h("select", {}, ...options);
  const follows = consequences(
    ["It can make no backup until you invite it again. Any backup under way fails."],
    relatives.length > 0 && [
      `These hosts share its enrolment, and go with it if they have had the same token: ${relatives.join(", ")}.`,
    ],
    ["All its snapshots stay, those in the trash too."],
    ["The invitation that it came by closes, and the keys for only this host stop working."],
    logins.length > 0 && [`The login ${logins.join(", ")} ends. If this console uses it, the console is shut out too.`],
  );
  const quarantine = h(
    "label",
    {},
    "Until they are checked, other backups do not rely on its uploads of the last",
    period,
  );
  async function act() {
    const done = await call("revoke", { host: host.id, quarantine: Number(period.value) });
    return () => report(host, done);
  }
  confirm({ title: `Revoke ${host.name}?`, follows: [follows, quarantine], verb: "Revoke", act, isGrave: true });
}

/** @param {Host} host @param {Revoked} revoked */
function report(host, { relatives, logins, quarantined_bytes, open_invitations }) {
  const quarantine = [
    h(
      "p",
      {},
      `${size(quarantined_bytes)} that it uploaded is in quarantine. This checks it, and clears what is sound:`,
    ),
    commandBlock(asAdmin("verify", "--deep")),
  ];
  const invitations = open_invitations.flatMap((id) => [
    h("p", {}, `Invitation ${short(id)} is still open. If the machine had its code, close it:`),
    commandBlock(asAdmin("host", "uninvite", short(id))),
  ]);
  dialog(
    `${host.name} is revoked`,
    h("p", {}, "Its snapshots all stay."),
    relatives.length > 0 && h("p", {}, `Revoked with it: ${relatives.join(", ")}.`),
    logins.length > 0 && h("p", {}, `The login ${logins.join(", ")} has ended.`),
    ...(quarantined_bytes > 0 ? quarantine : []),
    ...invitations,
  );
}

/** @param {Fleet} fleet @param {HostStatus} status */
export const revokeButton = (fleet, status) =>
  adminButton("Revoke…", revokeCommand(fleet, status), () => ask(status.host));

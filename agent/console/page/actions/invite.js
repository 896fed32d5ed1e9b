// Inviting machines. The code is a secret, so it lives only in its dialog, and is hidden until it is asked for.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, short, time } from "../format.js";
import { notice } from "../parts/blocks.js";
import { asAdmin, commandBlock, elsewhere } from "../parts/command.js";
import { confirm, consequences } from "../parts/confirm.js";
import { dialog } from "../parts/dialog.js";
import { adminButton } from "./button.js";

const LIFETIME_HOURS = { "1 hour": 1, "1 day": 24, "7 days": 168 };
const MAX_USES = 100_000;

/** @param {Host} [host] The one whose place the machine takes. */
export const inviteCommand = (host) => asAdmin("host", "invite", ...(host ? [`--name=${host.name}`] : []));

/** @param {OpenInvitation} invitation */
function describe({ id, name, expires }) {
  const text = `For ${name ?? "any machine"}, until ${time(expires)}. This closes it:`;
  return h("div", {}, h("p", {}, text), commandBlock(asAdmin("host", "uninvite", short(id))));
}

/** @param {Host} [host] */
async function askWhom(host) {
  const [groups, open] = await Promise.all([call("groups", {}), call("open-invitations", {})]);
  const name = h("input", { autocomplete: "off", spellcheck: "false" });
  const uses = h("input", { type: "number", value: 1, min: 1, max: MAX_USES, required: true });
  name.addEventListener("input", () => Object.assign(uses, { disabled: name.value.trim() !== "" }));
  const unchosen = h("option", { value: "" }, host ? "The one that it is in" : "None");
  const group = h("select", {}, unchosen, ...groups.map((text, position) => h("option", { value: position }, text)));
  const periods = Object.entries(LIFETIME_HOURS).map(([text, hours]) =>
    h("option", { value: hours * 3600, selected: hours === 24 }, text),
  );
  const lifetime = h("select", {}, ...periods);
  async function act() {
    const whom = {
      name: host?.name ?? (name.value.trim() || null),
      group: (group.value && groups[+group.value]) || null,
    };
    const invitee = await call("preview-invite", whom);
    const terms = { lifetime: Number(lifetime.value), uses: whom.name ? 1 : Number(uses.value) };
    return () => askAgain({ ...whom, ...terms, group: invitee.group }, invitee);
  }
  const fields = [
    !host && h("label", {}, "Name (or leave it to the machine)", name),
    !host && h("label", {}, "How many machines", uses),
    groups.length > 0 && h("label", {}, "Group", group),
    h("label", {}, "The code works for", lifetime),
    open.length > 0 && h("details", {}, h("summary", {}, count(open.length, "open invitation")), ...open.map(describe)),
  ];
  confirm({ title: host ? `Invite ${host.name} again` : "Invite a machine", follows: fields, verb: "Next", act });
}

/** @param {Invitation} wanted @param {Invitee} invitee */
function askAgain(wanted, { replaces, clones, group }) {
  const { name, uses, lifetime } = wanted;
  const follows = consequences(
    [`Whoever has the code can enrol ${count(uses, "machine")} until ${time(Date.now() + lifetime * 1000)}.`],
    ["A machine that enrols can add backups, and gets no key that reads any."],
    replaces === "active" && [`${name} is a host already. The machine takes its place, and its earlier tokens end.`],
    replaces === "inactive" && [`${name} becomes active again, with its history. Its snapshots so far all stay.`],
    group !== null && [`It is in the group ${group}, and runs the jobs that are pushed to that.`],
  );
  const caution = `Its clones keep their own tokens: ${clones.join(", ")}. If its token was stolen, revoke it first.`;
  async function act() {
    const issued = await call("invite", wanted);
    return () => showCode(issued, replaces !== null);
  }
  const title = name ? `Make an invitation for ${name}?` : "Make an invitation?";
  confirm({ title, follows: [follows, clones.length > 0 && notice("warn", caution)], verb: "Make the code", act });
}

/** @param {IssuedInvitation} issued @param {boolean} replaces */
function showCode({ code, id, expires }, replaces) {
  const holder = h("div", { hidden: true });
  const show = h("button", { type: "button", click: reveal }, "Show the code");
  const copy = h("button", { type: "button", class: "primary", autofocus: true }, "Copy the code");
  function reveal() {
    const text = h("textarea", { readonly: true, rows: 4, spellcheck: "false", "aria-label": "Invitation code" }, code);
    fill(holder, [text]);
    [holder.hidden, show.hidden] = [false, true];
    text.focus();
    text.select();
  }
  copy.addEventListener("click", () => navigator.clipboard.writeText(code).then(() => fill(copy, ["Copied"]), reveal));
  dialog(
    "The invitation is ready",
    h("p", {}, `It works until ${time(expires)}. You can get the code only now. Send it as you would a password.`),
    holder,
    h("div", { class: "actions" }, show, copy),
    h("p", {}, "This asks for the code:"),
    commandBlock(elsewhere("On the machine", "enroll", ...(replaces ? ["--replace"] : []))),
    h("p", {}, "If the code goes astray, close the invitation:"),
    commandBlock(asAdmin("host", "uninvite", short(id))),
  );
}

/** @param {Host} [host] */
export const inviteButton = (host) =>
  adminButton(host ? "Invite again…" : "Invite…", inviteCommand(host), () => askWhom(host));

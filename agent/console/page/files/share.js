// The dialog that makes a ticket.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, size, time } from "../format.js";
import { notice } from "../parts/blocks.js";
import { commandBlock, elsewhere } from "../parts/command.js";
import { dialog, toast } from "../parts/dialog.js";
import { firstMessages } from "../parts/remarks.js";
import { reason, spinner } from "../parts/states.js";
import { refresh } from "../refresh.js";
import { doubtNotice } from "../views/marks.js";
import { targetName } from "./target.js";

const LIFETIME_HOURS = { "1 hour": 1, "1 day": 24, "3 days": 72, "7 days": 168, "14 days": 336 };

/** @param {Target} target */
export function share(target) {
  const options = Object.entries(LIFETIME_HOURS).map(([text, hours]) =>
    h("option", { value: hours * 3600, selected: hours === 72 }, text),
  );
  const [lifetime, label] = [h("select", {}, ...options), h("input", { autocomplete: "off" })];
  const [make, status] = [h("button", { class: "primary" }, "Make a ticket"), h("div", { role: "status" })];

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    make.disabled = true;
    fill(status, [h("div", { class: "status" }, spinner(), "Reading and checking all that it shares…")]);
    try {
      const issued = await call("share", {
        ...target,
        lifetime: Number(lifetime.value),
        name: label.value.trim() || null,
      });
      asking.close();
      showTicket(issued);
      // The user may have gone to the list of tickets meanwhile.
      refresh();
    } catch (error) {
      make.disabled = false;
      if (asking.open) fill(status, [notice("bad", reason(error))]);
      else toast()("bad", reason(error));
    }
  }

  const form = h(
    "form",
    { class: "stack", submit },
    h(
      "p",
      {},
      "Whoever has the ticket can download ",
      h("b", {}, targetName(target)),
      " from this snapshot, and nothing else.",
    ),
    doubtNotice(target),
    h("label", {}, "It works for", lifetime),
    h("label", {}, "Label (optional, and not encrypted)", label),
    status,
    h("div", { class: "actions" }, make),
  );
  const asking = dialog("Share by ticket", form);
}

/** @param {Issued} issued */
function showTicket({ code, expires, files, bytes, missed }) {
  const text = h("textarea", { readonly: true, rows: 4, "aria-label": "Ticket" }, code);
  text.addEventListener("focus", () => text.select());
  const copy = h("button", { type: "button", class: "primary", autofocus: true }, "Copy the ticket");
  copy.addEventListener("click", () =>
    navigator.clipboard.writeText(code).then(
      () => fill(copy, ["Copied"]),
      () => text.focus(),
    ),
  );
  dialog(
    "The ticket is ready",
    h("p", {}, `It opens ${count(files, "file")} (${size(bytes)}) until ${time(expires)}. It is shown only now.`),
    missed.count > 0 && notice("warn", `It lacks ${count(missed.count, "path")}:`, firstMessages(missed)),
    text,
    h("p", {}, "Send it as you would a password. Its holder runs this, and pastes the ticket:"),
    commandBlock(elsewhere("Anywhere", "download", "--target", "shared")),
    h("div", { class: "actions" }, copy),
  );
}

// Has the browser save a file or an archive, and tells how that went.

import { call } from "../api.js";
import { h, name } from "../dom.js";
import { count } from "../format.js";
import { toast } from "../parts/dialog.js";
import { firstMessages } from "../parts/remarks.js";
import { reason } from "../parts/states.js";

const POLL_MILLISECONDS = 400;

/** @param {string} pass */
async function ending(pass) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
    const outcome = await call("download-outcome", { pass });
    if (outcome.state === "failed") throw new Error(outcome.error);
    if (outcome.state === "sent") return outcome;
  }
}

/** @param {Target} target @param {Archive} [archive] */
export async function download(target, archive) {
  const say = toast();
  try {
    const { pass, url, name: file } = await call("download", { ...target, archive });
    h("a", { href: url, download: true }).click();
    say("quiet", "Downloading ", name(file), "…");
    const { missed, warnings } = (await ending(pass)).remarks;
    const notes = warnings.count > 0 && h("div", {}, h("b", {}, "Note:"), firstMessages(warnings, 3));
    if (missed.count)
      say("warn", h("b", {}, name(file), ` lacks ${count(missed.count, "path")}:`), firstMessages(missed), notes);
    else say(notes ? "warn" : "good", "Sent ", name(file), " to the browser", notes);
  } catch (error) {
    say("bad", h("b", {}, "The download failed. "), reason(error));
  }
}

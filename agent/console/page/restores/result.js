// One restore: its progress while it runs, and afterwards its result.

import { call } from "../api.js";
import { fill, h, name } from "../dom.js";
import { restore as restoreAgain } from "../files/restore.js";
import { targetName } from "../files/target.js";
import { count, short, size, time } from "../format.js";
import { card, facts, heading, list, notice } from "../parts/blocks.js";
import { toast } from "../parts/dialog.js";
import { firstMessages } from "../parts/remarks.js";
import { reason } from "../parts/states.js";
import { toFolder } from "../routes.js";
import { doubtNotice } from "../views/marks.js";
import { outcome } from "./outcome.js";

const POLL_MILLISECONDS = 500;
const KEPT = ": kept, since the target has something else under its name";

/** @param {Restore} restore */
function about(restore) {
  const { host, host_name, snapshot, snapshot_time, path, names, target, replace, started, ended, progress } = restore;
  return facts({
    Selection: h("a", { href: toFolder({ host, snapshot, path }, { at: names?.at(-1) }) }, targetName(restore)),
    From: h("span", {}, name(host_name), `, snapshot ${short(snapshot)} of ${time(snapshot_time)}`),
    Into: name(target),
    "Files that differ": replace ? "Replaced" : "Kept",
    "Right already": progress.unchanged > 0 && count(progress.unchanged, "file"),
    Started: time(started),
    Ended: ended !== null && time(ended),
  });
}

/** @param {string} title @param {FirstLines} lines */
const remarks = (title, lines) =>
  lines.count > 0 && card(title, null, h("div", { class: "padded" }, firstMessages(lines, lines.first.length)));

/** The files that were left as they were get one explanation, and a list of their own. @param {FirstLines} missed */
function lacking({ count, first }) {
  const kept = first.filter((line) => line.endsWith(KEPT)).map((line) => line.slice(0, -KEPT.length));
  const others = first.filter((line) => !line.endsWith(KEPT));
  const advice =
    "The folder has others under these names. To replace those, choose “Restore again…”, and tick “Replace files that differ”.";
  return [
    kept.length > 0 && card("Kept as they were", null, h("div", { class: "padded" }, h("p", {}, advice), list(kept))),
    remarks("Not restored", { count: count - kept.length, first: others }),
  ];
}

/** @param {string} id */
function meter(id) {
  const [bar, amount] = [h("progress", { "aria-label": "Progress" }), h("span")];
  const cancel = h("button", { type: "button", click: stop }, "Cancel");

  async function stop() {
    try {
      await call("cancel-restore", { restore: id });
      fill(cancel, ["Stopping…"]);
    } catch (error) {
      toast()("bad", `The restore was not cancelled. ${reason(error)}`);
    }
  }

  /** @param {Restore["progress"]} progress */
  function show({ files, bytes, planned_bytes }) {
    if (planned_bytes) bar.value = bytes / planned_bytes;
    const done = `${size(bytes)} of ${size(planned_bytes)}, ${count(files, "file")}`;
    fill(amount, [planned_bytes ? done : "Listing the files…"]);
  }

  return { element: h("div", { class: "card meter" }, bar, amount, cancel), show };
}

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Page>} */
export async function result(id, signal) {
  const first = await call("restore", { restore: id }, signal);
  const { host, snapshot, path, names, target } = first;
  const click = () => restoreAgain({ host, snapshot, path, names: names ?? undefined }, target);
  const again = h("div", { class: "actions" }, h("button", { type: "button", click }, "Restore again…"));
  const [verdict, details, lists] = [
    h("div", { role: "status" }),
    h("div", { class: "card padded" }),
    h("div", { class: "stack" }),
  ];
  const progress = meter(id);
  /** What the page shows, so that it is drawn again only when that changes. */
  let drawn = "";

  /** @param {Restore} restore */
  function draw(restore) {
    const {
      state,
      remarks: { missed, warnings },
    } = restore;
    progress.show(restore.progress);
    progress.element.hidden = state !== "running";
    again.hidden = state === "running";
    if (state === "running") setTimeout(poll, POLL_MILLISECONDS);
    const now = [state, missed.count, warnings.count].join();
    if (now === drawn) return;
    drawn = now;
    const [tone, title, meaning] = outcome(restore);
    fill(verdict, [notice(tone, h("h2", {}, title), meaning)]);
    fill(details, [about(restore)]);
    fill(lists, [...lacking(missed), remarks("Warnings", warnings)]);
  }

  async function poll() {
    try {
      draw(await call("restore", { restore: id }, signal));
    } catch (error) {
      if (signal.aborted) return;
      const text = `${reason(error)}. A restore stops with its console, so do not count on this one.`;
      if (drawn) fill(verdict, [notice("bad", h("h2", {}, "Not known to have finished"), text)]);
      drawn = "";
      progress.element.hidden = true;
      setTimeout(poll, 4 * POLL_MILLISECONDS);
    }
  }

  draw(first);
  const content = [heading("Restore", again), doubtNotice(first), verdict, progress.element, details, lists];
  return { title: "Restore", content };
}

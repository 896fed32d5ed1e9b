// From a rewrite or a collapse to the restored files.

import { inviteButton, inviteCommand } from "../actions/invite.js";
import { releaseButton, releaseCommand } from "../actions/release.js";
import { revokeButton, revokeCommand } from "../actions/revoke.js";
import { hasOwnHold, keepButton } from "../actions/snapshots.js";
import { h } from "../dom.js";
import { count, short, size, time } from "../format.js";
import { facts } from "../parts/blocks.js";
import { asAdmin, holdfast, hostArgument, snapshotArgument } from "../parts/command.js";
import { toChanges, toHost } from "../routes.js";
import { setup } from "../setup.js";
import { isInDoubt, toSnapshot } from "../views/marks.js";
import { doneStep, goTo, row, step } from "./steps.js";

/** @typedef {Subject & {good?: Snapshot, suspect?: Snapshot, released: number | null}} Incident */

/**
 * A purge gives snapshots new ids, and then the marks tell which they are.
 * @param {Subject} subject @returns {Incident}
 */
function incident(subject) {
  const { snapshots, concern } = subject;
  const cause = concern.alert?.cause;
  const raiser = cause && "snapshot" in cause ? cause.snapshot : null;
  const suspect = snapshots.find(({ id }) => id === raiser) ?? snapshots.findLast(({ mark }) => mark === concern.kind);
  const good = snapshots.findLast(({ id, mark }) => (suspect ? id === suspect.last_good : mark === "last_good"));
  return { ...subject, suspect, good, released: concern.alert?.ended ?? null };
}

/** @param {Incident} incident @param {string} advice */
function look({ status: { host }, snapshots, good, suspect }, advice) {
  const describe = (/** @type {Snapshot} */ { id, time: when, stats }) =>
    h(
      "span",
      {},
      h("a", { href: toSnapshot(host.id, id) }, `${time(when)} (${short(id)})`),
      `, with ${count(stats.files, "file")} of ${size(stats.bytes)}`,
    );
  const later = snapshots.filter((one) => isInDoubt(one) && one !== suspect && one.time > (good?.time ?? 0)).length;
  return step(
    "See what changed",
    facts({
      "Last good": good ? describe(good) : "None that this console can read",
      "Raised the alert": suspect && describe(suspect),
      "Also in doubt": later > 0 && h("a", { href: toHost(host.id) }, count(later, "snapshot")),
    }),
    advice,
    good && suspect && row(goTo(toChanges(good.id, suspect.id), "See what changed", true)),
    good && suspect && holdfast("diff", snapshotArgument(good.id), snapshotArgument(suspect.id)),
  );
}

/** @param {Incident} incident @param {string} title @param {string} advice */
function restore({ status: { host }, good }, title, advice) {
  if (!good)
    return step(
      title,
      "Look among the host's snapshots for one from before the alert.",
      row(goTo(toHost(host.id), "Snapshots")),
    );
  return step(
    title,
    advice,
    row(goTo(toSnapshot(host.id, good.id), "Open the last good snapshot", true)),
    good.trash_ends === null && holdfast("restore", snapshotArgument(good.id), "--target", `rescued-${short(good.id)}`),
  );
}

/** @param {Incident} incident */
function hold({ status: { host }, good }) {
  const title = "Hold the last good snapshot";
  if (!good) return null;
  if (hasOwnHold(good)) return doneStep(title, "Held", "It stays until you end the hold, on the host's page.");
  if (good.trash_ends !== null)
    return step(title, "It is in the trash, so undelete it first.", row(keepButton(host.id, good)));
  const advice = "The alert holds it only until it is released. A hold of its own keeps it for as long as you like.";
  return step(title, advice, row(keepButton(host.id, good)), asAdmin("hold", snapshotArgument(good.id)));
}

/** @param {Incident} incident @param {string} option @param {string} threshold */
function release({ fleet, status, snapshots, released }, option, threshold) {
  const title = "Release the alert";
  const raise = asAdmin("alerts", "set", "--host", hostArgument(status.host, fleet), option, threshold);
  const often = ["If this host often makes such changes on purpose, raise its threshold:", raise];
  if (released !== null) return doneStep(title, `Released ${time(released)}`, ...often);
  return step(
    title,
    "Until then, all its earlier snapshots are held, and go on taking space. Backups made after it count as good.",
    row(releaseButton(fleet, status, snapshots)),
    releaseCommand(fleet, status),
    ...often,
  );
}

/** @param {Incident} incident */
function revoke({ fleet, status }) {
  const title = "Revoke the host";
  if (status.shut_out === "revoked")
    return doneStep(title, "Revoked", "Its token has ended, and its snapshots all stay.");
  const advice =
    "Its token then stops working, and other backups stop relying on its uploads. Skip this if you have revoked it " +
    "and enrolled it again already.";
  return step(title, advice, row(revokeButton(fleet, status)), revokeCommand(fleet, status));
}

/** @param {Subject} subject */
export function rewrite(subject) {
  const found = incident(subject);
  const { host } = subject.status;
  return [
    step(
      "Take the machine off the network",
      "Treat this as ransomware until you know better.",
      setup.looks_after_itself
        ? "The host cannot delete or change its earlier snapshots, so you have time to work carefully."
        : "If it can write to the vault's disk, share or bucket, take that away at once. Holdfast holds its earlier " +
            "snapshots, but cannot stop a machine that deletes the vault's files.",
    ),
    look(
      found,
      "If the change is harmless, such as photos that were converted, go straight to releasing the alert. A host that " +
        "was revoked and enrolled again with no deep verify stores all its files anew, which raises this alert too.",
    ),
    revoke(found),
    step(
      "Check what it uploaded",
      "An intruder could have stored false data. This reports any, and clears the rest for use again. Do it before the machine is enrolled again.",
      asAdmin("verify", "--deep"),
    ),
    restore(
      found,
      "Restore the files",
      "Restore to a new folder, and look through it. If the damage began earlier, take an older snapshot. Those " +
        "in doubt may have clean copies of later work.",
    ),
    hold(found),
    step(
      "Clean the machine, and put the good files back",
      "Reinstall it, or remove what encrypted its files. Then copy the restored files to it, in place of the " +
        "encrypted ones.",
    ),
    step(
      "Enrol it again",
      "An invitation under its old name lets it keep its history.",
      row(inviteButton(host)),
      inviteCommand(host),
    ),
    step(
      "Back up, and look at that snapshot",
      "Back up on the machine, and preview some files of the new snapshot. It is marked as in doubt, like all before " +
        "the release: only you can tell that its files are sound.",
      row(goTo(toSnapshot(host.id, "latest"), "Open the newest snapshot")),
    ),
    release(found, "--rewrite", "80%"),
  ];
}

/** @param {Subject} subject */
export function collapse(subject) {
  const found = incident(subject);
  return [
    look(
      found,
      "The usual causes are a disk that is not mounted, a new exclude pattern, a failed dump and a mistaken deletion.",
    ),
    restore(
      found,
      "Mend the cause, or restore the files",
      "If the files are still on the host, mend the cause there, and back up again. If they are lost, restore them.",
    ),
    hold(found),
    release(found, "--collapse", "95%"),
  ];
}

// Releasing a host's rewrite and collapse alerts.

import { call } from "../api.js";
import { count, short } from "../format.js";
import { notice } from "../parts/blocks.js";
import { asAdmin, hostArgument } from "../parts/command.js";
import { confirm, consequences } from "../parts/confirm.js";
import { adminButton } from "./button.js";
import { hasOwnHold } from "./snapshots.js";

/** @param {Fleet} fleet @param {HostStatus} status */
export const releaseCommand = (fleet, { host }) => asAdmin("alerts", "release", hostArgument(host, fleet));

/** @param {HostStatus} status @param {Snapshot[]} snapshots */
function ask({ host, concerns }, snapshots) {
  const seen = concerns.flatMap(({ alert }) =>
    alert && "holds_before" in alert.cause ? alert.cause.holds_before : [],
  );
  const held = snapshots.filter((snapshot) => snapshot.held_by_alert);
  const unheld = snapshots.filter((snapshot) => snapshot.mark === "last_good" && !hasOwnHold(snapshot));
  const follows = consequences(
    [
      seen.length > 1
        ? "Both its rewrite alert and its collapse alert end."
        : "The alert ends, and cannot be reopened.",
    ],
    [`The hold ends on ${count(held.length, "snapshot")}, which the next maintenance may then move to the trash.`],
    unheld.length > 0 && [
      `The last good ${unheld.length > 1 ? "ones" : "one"} (${unheld.map(({ id }) => short(id)).join(", ")}) will stay `,
      "only for the longest period in the retention policy, unless you hold it first.",
    ],
    ["The snapshots that are in doubt keep their marks. Later backups count as good."],
  );
  const advice =
    "From now on this host's backups count as good, even if its files are still encrypted. Go on only if you have " +
    "seen that they are sound.";
  const caution = concerns.some(({ kind }) => kind === "rewrite") && notice("warn", advice);
  async function act() {
    await call("release", { host: host.id, seen });
    return `Released the alert on ${host.name}`;
  }
  confirm({
    title: `Release the alert on ${host.name}?`,
    follows: [follows, caution],
    verb: "Release",
    act,
    isGrave: true,
  });
}

/** @param {Fleet} fleet @param {HostStatus} status @param {Snapshot[]} snapshots */
export const releaseButton = (fleet, status, snapshots) =>
  adminButton("Release the alert…", releaseCommand(fleet, status), () => ask(status, snapshots));

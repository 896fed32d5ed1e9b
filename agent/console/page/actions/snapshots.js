// Holding a snapshot, ending its hold, and bringing it back from the trash.

import { call } from "../api.js";
import { short, time } from "../format.js";
import { asAdmin, snapshotArgument } from "../parts/command.js";
import { confirm, consequences } from "../parts/confirm.js";
import { adminButton } from "./button.js";

/** An alert's hold ends with the alert, and this one does not. @param {Snapshot} snapshot */
export const hasOwnHold = ({ held, held_by_alert }) => held && !held_by_alert;

/** @param {Snapshot} snapshot */
const named = (snapshot) => `snapshot ${short(snapshot.id)} of ${time(snapshot.time)}`;

/** @param {string} host @param {Snapshot} snapshot */
function holdButton(host, snapshot) {
  const { id } = snapshot;
  const follows = consequences(
    ["It stays whatever the retention policy says, and nobody can forget it, until the hold is ended."],
    ["Its data goes on taking space."],
  );
  async function act() {
    await call("hold", { snapshots: [{ host, id }], held: true });
    return `Snapshot ${short(id)} is held`;
  }
  const ask = () => confirm({ title: `Hold ${named(snapshot)}?`, follows: [follows], verb: "Hold", act });
  return adminButton("Hold…", asAdmin("hold", snapshotArgument(id)), ask, `Hold snapshot ${short(id)}`);
}

/** @param {string} host @param {Snapshot} snapshot */
function endHoldButton(host, snapshot) {
  const { id } = snapshot;
  const follows = consequences(
    ["The retention policy applies to it again, so the next maintenance may move it to the trash."],
    snapshot.mark === "last_good" && ["It is the last good snapshot from before an incident."],
  );
  async function act() {
    await call("hold", { snapshots: [{ host, id }], held: false });
    return `Snapshot ${short(id)} is not held`;
  }
  const title = `End the hold on ${named(snapshot)}?`;
  const ask = () => confirm({ title, follows: [follows], verb: "End the hold", act, isGrave: true });
  const command = asAdmin("hold", "--release", snapshotArgument(id));
  return adminButton("End hold…", command, ask, `End hold on snapshot ${short(id)}`);
}

/** @param {string} host @param {Snapshot} snapshot */
function undeleteButton(host, snapshot) {
  const { id } = snapshot;
  const follows = consequences(
    ["It leaves the trash. Under Object Lock, all that it needs is locked again."],
    ["Unless you hold it, the retention policy may expire it again after one lock period."],
  );
  async function act() {
    await call("undelete", { snapshot: { host, id } });
    return `Snapshot ${short(id)} is back from the trash`;
  }
  const ask = () => confirm({ title: `Undelete ${named(snapshot)}?`, follows: [follows], verb: "Undelete", act });
  return adminButton("Undelete…", asAdmin("undelete", snapshotArgument(id)), ask, `Undelete snapshot ${short(id)}`);
}

/** The one of the three that applies. @param {string} host @param {Snapshot} snapshot */
export function keepButton(host, snapshot) {
  if (snapshot.trash_ends !== null) return undeleteButton(host, snapshot);
  return hasOwnHold(snapshot) ? endHoldButton(host, snapshot) : holdButton(host, snapshot);
}

// A folder in a snapshot, with the way to its neighbours in space and time.

import { CallError, call, recent } from "../api.js";
import { h, name } from "../dom.js";
import { notice } from "../parts/blocks.js";
import { empty, reason } from "../parts/states.js";
import { pathOf, readableName, toFolder } from "../routes.js";
import { cautions } from "../views/marks.js";
import { crumbs } from "./crumbs.js";
import { folder } from "./folder.js";
import { keep } from "./keeper.js";
import { jobs, picker } from "./picker.js";
import { named } from "./series.js";

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Page>} */
export async function files({ parts: [, host = "", id = "", ...names], query }, signal) {
  const spot = { host, snapshot: id, path: pathOf(names), job: id === "latest" ? query.get("job") : null };
  const known = await recent("host", { host });
  const all = named(known, spot) ? known : await call("host", { host }, signal);
  const snapshot = named(all, spot);
  if (!snapshot) throw new CallError(404, "this host has no such snapshot; it may have expired");
  spot.path ||= snapshot.top;
  const keeper = keep(spot, query, signal);
  const { view, names: selected } = keeper.state;
  const wanted = { host, snapshot: snapshot.id, path: spot.path, ...view, selected, around: selected.at(-1) };
  const first = await call("folder", wanted, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  spot.path = first?.folder ?? spot.path;
  const place = { host, snapshot: snapshot.id, path: spot.path };
  const title = place.path === "/" ? snapshot.host_name : readableName(place.path);
  const path = crumbs({ id: host, name: snapshot.host_name }, place.path, keeper.toFolder);
  const top = [
    h("h1", { class: "unseen" }, name(title)),
    h("div", { class: "place" }, path, picker(keeper, snapshot, all)),
    jobs(host, snapshot, all),
    ...cautions(host, snapshot, place.path).map((caution) => keepingPlace(caution, keeper)),
  ];
  if (!first) return { title, content: [...top, absent(place)] };
  const { element, shown } = folder(place, keeper, first, signal);
  return { title, content: [...top, first.warning && notice("bad", reason(first.warning)), element], shown };
}

/** Has a notice's links to other snapshots take the order and the selection along. @param {Child} caution @param {Keeper} keeper */
function keepingPlace(caution, keeper) {
  for (const link of caution instanceof Element ? caution.querySelectorAll("a") : []) {
    const [, section, , snapshot] = link.hash.split(/[/?]/);
    if (section !== "files" || !snapshot) continue;
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      keeper.leave(() => keeper.inSnapshot(snapshot));
    });
  }
  return caution;
}

/** @param {Place} place */
function absent(place) {
  const link = h("a", { href: toFolder({ ...place, path: "" }) }, "the top of this one");
  return h(
    "div",
    { class: "card" },
    empty("folder", "This snapshot does not have that path", "Choose another snapshot, or go to ", link, "."),
  );
}

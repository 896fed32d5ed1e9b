// The entries that are selected, by name, so that they stay so in any order, under any filter and in any snapshot.
//
// A key can select a row that has not been fetched yet. Changes therefore wait in line, and so does whatever acts on
// the selection: it must never take one that is on its way for none, which means the whole folder.

import { number } from "../format.js";
import { toast } from "../parts/dialog.js";
import { lastName } from "../routes.js";

/** The console has the same limit. */
export const MAX_SELECTED = 5000;
/** A quicker change shows no spinner. */
const PATIENCE_MILLISECONDS = 100;

export function sayTooMany() {
  const advice = "With none selected, the buttons act on the whole folder.";
  toast()("warn", `At most ${number(MAX_SELECTED)} entries can be selected. ${advice}`);
}

/** @param {Entry} entry */
const nameOf = (entry) => lastName(entry.path);

/** @param {string[]} names @param {Entry[]} found Those that the snapshot has. @param {() => void} changed */
export function selection(names, found, changed) {
  // An address that was typed may spell its one name otherwise.
  const wanted = names.length === 1 && found.length === 1 ? [] : names;
  /** A name with no entry is not in this snapshot. @type {Map<string, Entry | undefined>} */
  let picked = new Map(wanted.map((name) => [name, undefined]));
  for (const entry of found) picked.set(nameOf(entry), entry);
  let [line, waiting] = [Promise.resolve(), 0];
  /** @type {unknown} */
  let error;

  /** @returns {Selected} */
  function now() {
    const absent = [...picked].flatMap(([name, entry]) => (entry ? [] : [name]));
    return { entries: [...picked.values()].flatMap((entry) => entry ?? []), absent, error, isPending: waiting > 0 };
  }

  /** @param {Promise<Entry[]>} fetched @param {(entries: Entry[]) => void} apply */
  function change(fetched, apply) {
    waiting++;
    const timer = setTimeout(changed, PATIENCE_MILLISECONDS);
    line = Promise.allSettled([line, fetched]).then(([, result]) => {
      clearTimeout(timer);
      waiting--;
      error = result.status === "rejected" ? result.reason : undefined;
      if (result.status === "fulfilled") apply(result.value);
      changed();
    });
  }

  /** @param {Entry[]} entries */
  function add(entries) {
    const more = entries.map((entry) => /** @type {const} */ ([nameOf(entry), entry]));
    const all = new Map([...picked, ...more]);
    if (all.size > MAX_SELECTED) sayTooMany();
    else picked = all;
  }

  /** @param {Promise<Entry[]>} fetched */
  function replace(fetched) {
    change(fetched, (entries) => {
      picked.clear();
      add(entries);
    });
  }

  return {
    now,
    replace,
    settled: () => line.then(now),
    names: () => [...picked.keys()],
    has: (/** @type {Entry} */ entry) => picked.has(nameOf(entry)),
    clear: () => replace(Promise.resolve([])),
    add: (/** @type {Promise<Entry[]>} */ fetched) => change(fetched, add),
    toggle: (/** @type {Promise<Entry[]>} */ fetched) =>
      change(fetched, (entries) => add(entries.filter((entry) => !picked.delete(nameOf(entry))))),
  };
}

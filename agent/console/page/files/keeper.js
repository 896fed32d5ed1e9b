// Keeps the user's place in a folder. The address holds the order, the filter and the last name that was selected.
// The tab remembers those for each folder, in whichever snapshot, with the rest of the selection and the scrolling.

import { remember, toFolder } from "../routes.js";

/** Browsers refuse a page that changes its address too often. */
const PAUSE_MILLISECONDS = 120;

/** @param {Spot} spot */
const storageKey = ({ host, path }) => `holdfast-folder ${host}${path}`;

/** @param {Spot} spot @returns {FolderMemory | null} */
const recall = (spot) => JSON.parse(sessionStorage.getItem(storageKey(spot)) ?? "null");

/** @param {Spot} spot @param {FolderMemory} memory */
function memorize(spot, memory) {
  try {
    sessionStorage.setItem(storageKey(spot), JSON.stringify(memory));
  } catch {
    // It is full. Forgetting all makes room for the next.
    sessionStorage.clear();
  }
}

/** @param {Spot} spot @param {View} view @param {string | undefined} at */
const toView = (spot, { sort, descending, filter }, at) =>
  toFolder(spot, { job: spot.job, at, sort: sort !== "name" && sort, desc: descending && "1", filter });

/** @param {Spot} spot @param {URLSearchParams} query @returns {FolderMemory} */
function read(spot, query) {
  const view = { sort: query.get("sort") ?? "name", descending: query.has("desc"), filter: query.get("filter") ?? "" };
  const [at, known] = [query.get("at") ?? undefined, recall(spot)];
  const isKnown = known && toView(spot, known.view, known.names.at(-1)) === toView(spot, view, at);
  return isKnown ? known : { view, names: at ? [at] : [], scroll: null };
}

/** @param {Spot} spot @param {URLSearchParams} query @param {AbortSignal} signal */
export function keep(spot, query, signal) {
  const state = read(spot, query);
  let [address, isUnsaved, isPaused] = [location.hash, false, false];

  function save() {
    if (!isUnsaved) return;
    isUnsaved = false;
    memorize(spot, state);
    // The browser may have moved on already.
    if (location.hash !== address) return;
    remember(toView(spot, state.view, state.names.at(-1)));
    address = location.hash;
  }

  function saveUnlessPaused() {
    if (isPaused || !isUnsaved) return;
    save();
    isPaused = true;
    setTimeout(() => {
      isPaused = false;
      saveUnlessPaused();
    }, PAUSE_MILLISECONDS);
  }

  signal.addEventListener("abort", save);
  addEventListener("pagehide", save, { signal });

  return {
    spot,
    state,

    /** Resolves once the selection has caught up with the user's keys. */
    settled: () => Promise.resolve(),

    /** @param {Partial<FolderMemory>} changes */
    update(changes) {
      if (signal.aborted) return;
      Object.assign(state, changes);
      isUnsaved = true;
      saveUnlessPaused();
    },

    /** This place in another snapshot. @param {string} snapshot */
    inSnapshot: (snapshot) => toView({ ...spot, snapshot, job: null }, state.view, state.names.at(-1)),

    /** Another folder as it was left, or else in this one's order. @param {string} path @param {string} [at] */
    toFolder(path, at) {
      const other = { ...spot, path };
      const known = recall(other);
      return toView(other, known?.view ?? { ...state.view, filter: "" }, at ?? known?.names.at(-1));
    },

    /** Goes elsewhere, so that Back leads to this very place. @param {() => string} destination */
    async leave(destination) {
      await this.settled();
      save();
      if (!signal.aborted) location.assign(destination());
    },
  };
}

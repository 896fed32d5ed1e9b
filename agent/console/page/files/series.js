// A host's snapshots by series, which is a job or one set of paths, and which of them `latest` means.

import { isWithin, readable } from "../routes.js";

/** The console names only this many of a snapshot's sources. */
const NAMED_SOURCES = 8;

/** What the address calls a snapshot's series. @param {Snapshot} snapshot */
export const seriesKey = ({ job, source }) => job ?? source;

/** @param {Snapshot} snapshot */
export const seriesName = ({ job, sources }) => job ?? (sources.join(", ") || "/");

/** Jobs first, each series with its newest snapshot first. @param {Snapshot[]} all Oldest first. */
export function bySeries(all) {
  /** @type {Map<string, Snapshot[]>} */
  const series = new Map();
  for (const snapshot of all.toReversed()) {
    if (!series.has(seriesKey(snapshot))) series.set(seriesKey(snapshot), []);
    series.get(seriesKey(snapshot))?.push(snapshot);
  }
  return [...series.values()].sort((a, b) => Number(!a[0]?.job) - Number(!b[0]?.job));
}

/** Whether the backup set out to save this path, or something below it. @param {Snapshot} snapshot @param {string} path */
export function covers({ sources, top }, path) {
  const meet = (/** @type {string} */ a, /** @type {string} */ b) => isWithin(a, b) || isWithin(b, a);
  const namesAll = sources.length > 1 && sources.length < NAMED_SOURCES;
  return namesAll ? sources.some((source) => meet(source, readable(path))) : meet(top, path);
}

/**
 * A bookmark must not break because another job ran last, so the job and the path narrow the choice.
 * @param {Snapshot[]} all @param {Spot} spot
 */
export function named(all, { snapshot, path, job }) {
  if (snapshot !== "latest") return all.find(({ id }) => id === snapshot);
  const kept = all.filter((one) => one.trash_ends === null && (!job || job === one.job || job === one.source));
  return kept.findLast((one) => !path || covers(one, path)) ?? kept.at(-1);
}

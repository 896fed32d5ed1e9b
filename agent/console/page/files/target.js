// What a download, a ticket or a restore is about, in words.

import { h, name } from "../dom.js";
import { number } from "../format.js";
import { join, readable } from "../routes.js";

/** @param {{path: string, names?: string[] | null}} target @param {number} [total] If `names` has only the first few. */
export function targetName({ path, names }, total = names?.length) {
  const [first] = names ?? [];
  if (!first || !total) return name(readable(path));
  if (total === 1) return name(readable(join(path, first)));
  return h("span", {}, `${number(total)} entries of `, name(readable(path)));
}

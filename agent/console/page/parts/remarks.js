// What a job could not do, as the console lists it.

import { h } from "../dom.js";
import { number } from "../format.js";
import { list } from "./blocks.js";
import { forThisVault } from "./command.js";

/** As many lines as there is room for, and how many more there are. @param {FirstLines} lines */
export function firstLines({ count, first }, room = 10) {
  const shown = first.slice(0, room);
  return h("div", {}, list(shown), count > shown.length && h("p", {}, `and ${number(count - shown.length)} more`));
}

/** The same for the vault's own messages. @param {FirstLines} lines @param {number} [room] */
export const firstMessages = ({ count, first }, room) => firstLines({ count, first: first.map(forThisVault) }, room);

// Commands that run as they are printed: for this vault, with the console's credentials, and quoted for the shell.

import { fill, h, visible } from "../dom.js";
import { setup } from "../setup.js";

/** @typedef {{line: string, where: string}} Command */

/** @param {string} encoded */
function decoded(encoded) {
  try {
    return decodeURIComponent(encoded);
  } catch {
    return null;
  }
}

/** PowerShell takes the curly quotes for quotes too. @param {string} text */
function forPowerShell(text) {
  const spell = (/** @type {string} */ character) =>
    visible(character) === character ? character : `'+[char]${character.charCodeAt(0)}+'`;
  const quoted = `'${Array.from(text.replace(/['\u2018-\u201b]/g, "$&$&"), spell).join("")}'`;
  return visible(text) === text ? quoted : `(${quoted})`;
}

/** What the page cannot show is left for printf to make. @param {string} encoded An argument's bytes. */
function quote(encoded) {
  const text = decoded(encoded);
  if (text !== null && /^[\w/:%.-][\w/:%.=@+-]*$/.test(text)) return text;
  if (setup.is_windows) return forPowerShell(text ?? encoded);
  if (text !== null && visible(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  const octal = (/** @type {string} */ character, /** @type {string | undefined} */ hex) =>
    `\\${(hex ? Number.parseInt(hex, 16) : character.charCodeAt(0)).toString(8).padStart(3, "0")}`;
  return `"$(printf '${encoded.replace(/%(..)|[^\w/.]/g, octal)}')"`;
}

/** @param {string[]} words @param {string[]} options They are encoded, and go before any `--`. */
function line(words, options) {
  const all = ["holdfast", ...words].map(encodeURIComponent);
  all.splice(all.includes("--") ? all.indexOf("--") : all.length, 0, ...options);
  return all.map(quote).join(" ");
}

const vault = () => (setup.vault ? ["--vault", setup.vault] : []);

/** A command that the console's own user may run. @param {string[]} words @returns {Command} */
export const holdfast = (...words) => ({
  line: line(words, [...vault(), ...setup.ssh_options, ...setup.credentials]),
  where: "On this machine",
});

/** @param {string[]} words @returns {Command} */
export const asAdmin = (...words) =>
  setup.lacks_rights ? { line: line(words, vault()), where: "By an administrator" } : holdfast(...words);

/** A command that needs no vault. @param {string} where @param {string[]} words @returns {Command} */
export const elsewhere = (where, ...words) => ({ line: line(words, []), where });

/** A host has credentials of its own. @param {string[]} words @returns {Command} */
export const onHost = (...words) => ({ line: line(words, vault()), where: "On the host" });

/** What the vault's messages may say to run. A message can also quote a file's name, so no other command is touched. */
const ADVISED = new Set([
  "alerts",
  "alerts release",
  "forget --now ID",
  "group list",
  "hold --release",
  "host list",
  "import release",
  "maintain",
  "recover",
  "repair",
  "snapshots",
  "thaw",
  "verify",
  "verify --deep",
]);

/** A message of the vault's, with its commands made to reach this vault. @param {string} message */
export function forThisVault(message) {
  const complete = (/** @type {string} */ quoted, /** @type {string} */ words) =>
    ADVISED.has(words) ? `\`${asAdmin(...words.split(" ")).line}\`` : quoted;
  // A new vault in the place of one that has gone would only hide the loss.
  return message.replace(", or run `holdfast init`", "").replace(/`holdfast ([^`]+)`/g, complete);
}

/** Its name, unless that is awkward to type or could mean another host. @param {Host} host @param {Fleet} fleet */
export function hostArgument({ id, name }, { hosts }) {
  const isOwn = hosts.every(({ host }) => host.id === id || (host.name !== name && host.id !== name.toLowerCase()));
  return isOwn && /^\w[\w.@-]*$/.test(name) ? name : id;
}

/** Long enough that no other snapshot's id starts the same. @param {string} id */
export const snapshotArgument = (id) => id.slice(0, 12);

/** @param {Command} command */
export function commandBlock({ line, where }) {
  const code = h("code", {}, line);
  const button = h("button", { type: "button", class: "copy", title: "Copy the command", click: copy }, "Copy");
  function copy() {
    navigator.clipboard.writeText(line).then(
      () => fill(button, ["Copied"]),
      () => getSelection()?.selectAllChildren(code),
    );
  }
  // With `data-line`, a refresh that changes the command replaces its button too.
  return h("div", { class: "command", "data-line": line }, h("small", {}, where), code, button);
}

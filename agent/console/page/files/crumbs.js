// The way from a host down to a folder.

import { h, name } from "../dom.js";
import { icon } from "../parts/icons.js";
import { readable, toHost } from "../routes.js";

/**
 * @param {Host} host @param {string} path
 * @param {(folder: string, next: string | undefined) => string} link Gets a folder, and the name in it that leads on.
 */
export function crumbs(host, path, link) {
  const names = path.split("/").filter(Boolean);
  const links = ["/", ...names].map((text, depth) => {
    const href = link(`/${names.slice(0, depth).join("/")}`, names[depth]);
    return h("a", { href, "aria-current": depth === names.length && "location" }, name(readable(text)));
  });
  const owner = h("a", { href: toHost(host.id) }, icon("host"), name(host.name));
  return h("nav", { class: "crumbs", "aria-label": "Path" }, owner, ...links);
}

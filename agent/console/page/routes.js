// Addresses within the page. All that says where one is lives after the `#`, and so never reaches a server.

/** @returns {Route} */
export function current() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query.join("?")) };
}

/** @param {string} path @param {Record<string, string | null | undefined | false>} query Empty values are left out. */
export function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return pairs.length ? `#${path}?${new URLSearchParams(pairs)}` : `#${path}`;
}

/** @param {string} host */
export const toHost = (host) => `#/hosts/${host}`;

/** @param {Place} place An empty path means where the snapshot's sources are. @param {Parameters<typeof address>[1]} [query] */
export const toFolder = ({ host, snapshot, path }, query) => address(`/files/${host}/${snapshot}${path}`, query);

/** The folder that holds a path, with that path selected. @param {Place} place */
export const toEntry = (place) => toFolder({ ...place, path: parent(place.path) }, { at: lastName(place.path) });

/** @param {string} from @param {string} to @param {string} path An empty one means where the sources are. */
export const toChanges = (from, to, path = "") => `#/changes/${from}/${to}${path}`;

/** @param {string} id */
export const toRestore = (id) => `#/restores/${id}`;

/** The path that ends the address, or nothing if it ends with a snapshot. @param {string[]} names Its parts. */
export const pathOf = (names) =>
  names.length > 0 || /^[^?]*\/(\?|$)/.test(location.hash) ? `/${names.join("/")}` : "";

/** Whether a path is this folder, or lies below it. @param {string} path @param {string} folder */
export const isWithin = (path, folder) => folder === "/" || path === folder || path.startsWith(`${folder}/`);

/** @param {string} folder @param {string} name */
export const join = (folder, name) => (folder === "/" ? `/${name}` : `${folder}/${name}`);

/** @param {string} path */
export const parent = (path) => path.slice(0, path.lastIndexOf("/")) || "/";

/** @param {string} path */
export const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** Changes the address without a step for the back button. @param {string} hash */
export const remember = (hash) => history.replaceState(null, "", hash);

/** Shows a page afresh, even if it is the one that is shown. @param {string} hash */
export function visit(hash) {
  if (new URL(hash, location.href).href !== location.href) return location.assign(hash);
  remember(hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Percent-encoded bytes as text. @param {string} path */
export function readable(path) {
  return path.replace(/(%[0-9a-f]{2})+/gi, (run) => {
    try {
      return decodeURIComponent(run);
    } catch {
      return run.toLowerCase().replaceAll("%", "\\x");
    }
  });
}

/** The last name of a path, as text. @param {string} path */
export const readableName = (path) => readable(lastName(path)) || "/";

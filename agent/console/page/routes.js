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

/** @param {string} from @param {string} to */
export const toChanges = (from, to) => `#/changes/${from}/${to}`;

/** @param {Place} place An empty path means where the snapshot's sources are. @param {Parameters<typeof address>[1]} [query] */
export const toFolder = ({ host, snapshot, path }, query) => address(`/files/${host}/${snapshot}${path}`, query);

/** The folder that holds a path, with that path selected. @param {Place} place */
export const toEntry = (place) => toFolder({ ...place, path: parent(place.path) }, { at: lastName(place.path) });

/** @param {string} path */
export const parent = (path) => path.slice(0, path.lastIndexOf("/")) || "/";

/** @param {string} path */
export const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** Changes the address without a step for the back button. @param {string} hash */
export const remember = (hash) => history.replaceState(null, "", hash);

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

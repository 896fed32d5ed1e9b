// A folder's entries in one order, fetched a page at a time.

const KEPT_PAGES = 50;

/** @param {FolderPage} first @param {(page: number) => Promise<FolderPage>} fetch @param {() => void} arrived */
export function pages(first, fetch, arrived) {
  const perPage = first.page_entries;
  const here = new Map([[first.page, first.entries]]);
  /** @type {Map<number, Promise<Entry[]>>} */
  const coming = new Map();

  /** @param {number} page */
  async function fetchPage(page) {
    const { entries } = await fetch(page).finally(() => coming.delete(page));
    here.set(page, entries);
    for (const old of [...here.keys()].slice(0, -KEPT_PAGES)) here.delete(old);
    arrived();
    return entries;
  }

  /** @param {number} page */
  function get(page) {
    if (!here.has(page) && !coming.has(page)) coming.set(page, fetchPage(page));
    return here.get(page) ?? coming.get(page) ?? [];
  }

  return {
    /** Nothing if its page is not here. @param {number} index */
    at: (index) => here.get(Math.floor(index / perPage))?.[index % perPage],

    /** From one position to another, which may lie before it. @param {number} from @param {number} to */
    async between(from, to) {
      const [low, high] = [Math.min(from, to), Math.max(from, to)];
      const firstPage = Math.floor(low / perPage);
      const wanted = Array.from({ length: Math.floor(high / perPage) - firstPage + 1 }, (_, n) => get(firstPage + n));
      const entries = (await Promise.all(wanted)).flat().slice(low % perPage, (low % perPage) + high - low + 1);
      return from <= to ? entries : entries.reverse();
    },
  };
}

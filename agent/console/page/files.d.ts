// What the calls about files take and give, and the page's own types for them.

interface Calls {
  folder: [Place & View & { page?: number; around?: string; selected?: string[] }, FolderPage];
  versions: [Place, { versions: Version[]; missed: FirstLines }];
  preview: [Place, Preview];
  download: [Target & { archive?: Archive }, { pass: string; url: string; name: string }];
  "download-outcome": [{ pass: string }, Outcome];
  share: [Target & { lifetime: number; name: string | null }, Issued];
  tickets: [Nothing, Ticket[]];
  "revoke-ticket": [{ ticket: string }, unknown];
  "snapshot-hosts": [{ snapshots: [string, string] }, [string, string]];
  "restore-folder": [Nothing, { folder: string | null }];
  "start-restore": [Target & { folder: string; replace: boolean; despite_doubt: boolean }, { restore: string }];
  "cancel-restore": [{ restore: string }, unknown];
  restore: [{ restore: string }, Restore];
  restores: [Nothing, ListedRestore[]];
}

interface LongCalls {
  search: { request: SearchRequest; line: Found | ProgressLine; end: SearchEnd };
  changes: {
    request: { from: SnapshotRef; to: SnapshotRef; path: string };
    line: ProgressLine;
    end: (Comparison & { error: null }) | { error: string };
  };
}

type Archive = "zip" | "tar";
type View = { sort: string; descending: boolean; filter: string };
/** A path, or with `names` those entries of it. */
type Target = Place & { names?: string[] };
type FirstLines = { count: number; first: string[] };
type Remarks = { missed: FirstLines; warnings: FirstLines };
type ProgressLine = { type: "progress"; paths: number };

interface Entry {
  path: string;
  name: string;
  kind: string;
  size: number;
  mtime: number;
  mode: number;
  owner: string;
  target?: string;
}

interface FolderPage {
  folder: string;
  entries: Entry[];
  /** Those of the selected names that the folder has. */
  selected: Entry[];
  page: number;
  page_entries: number;
  /** The position of the entry that was asked for. */
  found: number | null;
  matching: number;
  total: number;
  warning: string | null;
}

type Version = Entry & { snapshots: { id: string; time: number }[] };
type Issued = { code: string; expires: number; files: number; bytes: number; missed: FirstLines };
type Outcome = { state: "running" } | { state: "sent"; remarks: Remarks } | { state: "failed"; error: string };

type Preview =
  | { kind: "text"; text: string; cut_at: number | null }
  | { kind: "picture"; base64: string }
  | { kind: "none"; reason: string };

interface Ticket {
  id: string;
  name: string | null;
  snapshot: SnapshotRef;
  /** `paths` has the first few of `count`. */
  subject: { paths: string[]; count: number; files: number; bytes: number } | null;
  by: string;
  created: number;
  expires: number;
  used: number | null;
  state: string;
}

type SearchRequest = { text: string; host: string | null; trash: boolean };
type LaterState = { kind: "kept" | "unknown" } | { kind: "gone"; since: number } | { kind: "unread"; cause: string };

interface Found {
  type: "found";
  entry: Entry;
  host: string;
  host_name: string;
  snapshot: string;
  time: number;
  trashed: boolean;
  is_in_doubt: boolean;
  /** A later version is in doubt, so this is the last that is not. */
  has_later_in_doubt: boolean;
  versions: number;
  later_state: LaterState;
}

interface SearchEnd {
  more: boolean;
  error: string | null;
  pattern_error: string | null;
  snapshots: number;
  skipped_trash: number;
  missed: FirstLines;
}

type Tally = Record<"added" | "removed" | "modified" | "metadata" | "unread" | "old_bytes" | "new_bytes", number>;
type HeavyPath = { path: string; is_folder: boolean; level: number; data_bytes: number };

interface ChangedEntry {
  path: string;
  name: string;
  is_folder: boolean;
  /** Of the entry itself. */
  change: "added" | "removed" | "modified" | "replaced" | "metadata" | null;
  unread_cause: string | null;
  tally: Tally;
}

interface Comparison {
  total: Tally;
  rows: ChangedEntry[];
  omitted: number;
  unnamed_misses: number;
  heaviest: HeavyPath[];
  data_bytes: number;
  stored_bytes: number;
}

interface Restore {
  id: string;
  host: string;
  host_name: string;
  snapshot: string;
  snapshot_time: number;
  is_in_doubt: boolean;
  path: string;
  names: string[] | null;
  target: string;
  replace: boolean;
  started: number;
  ended: number | null;
  state: "running" | "complete" | "incomplete" | "failed" | "cancelled" | "cut_short";
  error: string | null;
  progress: { files: number; bytes: number; planned_bytes: number; unchanged: number };
  remarks: Remarks;
}

/** It has only the first of its `count` names, and no lines of remarks. */
type ListedRestore = { restore: Restore; count: number | null };

// The page's own.

/** A place as the address has it, whose snapshot may be `latest`. */
type Spot = Place & { job: string | null };
type FolderMemory = { view: View; names: string[]; scroll: { top: number; snapshot: string } | null };
type Keeper = ReturnType<typeof import("./files/keeper.js").keep>;
type Selector = ReturnType<typeof import("./files/selection.js").selection>;
/** `absent` has the names that are not in the snapshot. */
type Selected = { entries: Entry[]; absent: string[]; error: unknown; isPending: boolean };
type Searched = { address: string; found: Found[]; end: SearchEnd };
type Side = { host: string; snapshot: Snapshot; all: Snapshot[] };

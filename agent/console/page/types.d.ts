// What the console's calls take and give. Times are milliseconds since 1970, and paths are percent-encoded bytes.

interface Calls {
  fleet: [Nothing, Fleet];
  growth: [Nothing, VaultCounts[]];
  host: [{ host: string }, Snapshot[]];
}

type Nothing = Record<string, never>;
type Place = { host: string; snapshot: string; path: string };
type Host = { id: string; name: string };

interface Fleet {
  verdict: { level: "needs_attention" | "falls_short" | "idle" | "well"; text: string };
  vault: VaultStatus;
  hosts: HostStatus[];
  totals: Sizes & {
    hosts: number;
    active_hosts: number;
    open_alerts: number;
    snapshots: number;
    locked_until: number | null;
  };
  /** Those of the vault itself. */
  problems: { kind: ProblemKind; text: string }[];
}

interface VaultStatus {
  now: number;
  locks: boolean;
  renewed: LastRun | null;
  maintained: LastRun | null;
  verified: LastRun | null;
  drill: { time: number; kind: "restore" | "deep_verify" | "sample" } | null;
  clock_behind: number | null;
  rolled_back: number | null;
  disk: { free_bytes: number; total_bytes: number } | null;
  delivery: { checked: number; failing: string[] } | null;
}

type LastRun = { id: string; ended: number; failed: boolean; found_damage: boolean };
type Sizes = { logical_bytes: number; stored_bytes: number };
type VaultCounts = Sizes & { time: number };
type Backup = { id: string; time: number; files: number; bytes: number; missed: number };

type Health =
  | "rewrite"
  | "collapse"
  | "inactive"
  | "failing"
  | "overdue"
  | "clock"
  | "drill_failed"
  | "no_backup"
  | "incomplete"
  | "empty"
  | "never_run"
  | "ok";

type JobState = "failing" | "overdue" | "incomplete" | "never_run" | "running" | "ok" | "dormant";

interface JobStatus {
  job: {
    name: string;
    last: { started: number; ended: number | null } | null;
    last_good: number | null;
    schedule: { due: number } | null;
  };
  state: JobState;
  cause: FailureCause | null;
  cause_text: string | null;
}

interface HostStatus {
  host: Host;
  active: boolean;
  shut_out: "revoked" | "retired" | "inactive" | null;
  health: Health;
  jobs: JobStatus[];
  backups: {
    snapshots: number;
    last: Backup | null;
    last_good: Backup | null;
    incomplete: number;
    locked_until: number | null;
  };
  uploaded_bytes: number;
  /** The worst comes first. */
  concerns: Concern[];
}

interface Alert {
  host: Host;
  cause:
    | { kind: "failing" | "overdue" | "incomplete" | "clock" }
    | { kind: "rewrite" | "collapse"; snapshot: string; holds_before: number };
  raised: number;
  ended: number | null;
}

interface Snapshot {
  id: string;
  time: number;
  host_name: string;
  tags: string[];
  /** The same for all backups of the same paths. */
  source: string;
  sources: string[];
  /** The deepest path that holds all the sources. */
  top: string;
  stats: { files: number; bytes: number; stored_bytes: number; missed: number };
  job: string | null;
  mark: Mark | null;
  /** For a snapshot in doubt, the one to go to instead. */
  last_good: string | null;
  opens: boolean;
  held: boolean;
  /** Only an alert holds it. */
  held_by_alert: boolean;
  locked_until: number | null;
  trash_ends: number | null;
}

// The page's own.

type Child = Node | string | null | undefined | false;
type Tone = "good" | "warn" | "bad" | "quiet";
type Route = { parts: string[]; query: URLSearchParams };

interface Page {
  title: string;
  content: Child[];
  /** Runs once the content is in the document. */
  shown?: () => void;
  /** Whether it is loaded again twice a minute, and marked as out of date if that fails. */
  live?: boolean;
}

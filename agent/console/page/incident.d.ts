// The calls about the vault's health and an administrator's actions.

interface Calls {
  setup: [Nothing, Setup];
  hosts: [Nothing, Host[]];
  "ended-alerts": [Nothing, EndedConcern[]];
  missed: [Place, MissedPath[]];
  "run-report": [{ id: string }, RunReport];
  hold: [{ snapshots: SnapshotRef[]; held: boolean }, Nothing];
  undelete: [{ snapshot: SnapshotRef }, Nothing];
  release: [{ host: string; seen: number[] }, Nothing];
  "preview-revoke": [{ host: string }, Pick<Revoked, "relatives" | "logins">];
  revoke: [{ host: string; quarantine: number }, Revoked];
  "open-invitations": [Nothing, OpenInvitation[]];
  groups: [Nothing, string[]];
  "preview-invite": [Pick<Invitation, "name" | "group">, Invitee];
  invite: [Invitation, IssuedInvitation];
}

interface Setup {
  location: string;
  /** Why the user cannot act as an administrator. */
  refusal: string | null;
  lacks_rights: boolean;
  is_limited: boolean;
  /** Whether a server or a stack runs its upkeep. */
  looks_after_itself: boolean;
  is_windows: boolean;
  /** These are a command's arguments, percent-encoded. */
  vault: string;
  ssh_options: string[];
  credentials: string[];
}

/** Something that is wrong with a host or one of its jobs. */
interface Concern {
  kind: Exclude<Health, "ok" | "inactive">;
  job: string | null;
  /** It follows the host's name. */
  text: string;
  alert: Alert | null;
}

type EndedConcern = Concern & { alert: Alert };
type Mark = "last_good" | "rewrite" | "collapse" | "in_doubt";
type SnapshotRef = { host: string; id: string };
type MissedPath = { path: string; cause: string };
type RunReport = { failures: string[]; damaged_snapshots: { snapshot: SnapshotRef }[]; damaged_objects: string[] };
type Revoked = { relatives: string[]; logins: string[]; quarantined_bytes: number; open_invitations: string[] };
type Invitation = { name: string | null; group: string | null; lifetime: number; uses: number };
type Invitee = { replaces: "active" | "inactive" | null; clones: string[]; group: string | null };
type OpenInvitation = { id: string; name: string | null; expires: number };
type IssuedInvitation = { code: string; id: string; expires: number };

type ProblemKind =
  "channel" | "clock" | "damage" | "disk" | "drill" | "lapsed" | "lock" | "recovering" | "rolled_back" | "run_failed";

type FailureCause =
  | "invalid_job"
  | "no_consent"
  | "before_hook"
  | "source"
  | "command"
  | "unreachable"
  | "denied"
  | "over_quota"
  | "disk_full"
  | "after_hook"
  | "interrupted"
  | "killed"
  | "unfinished"
  | "no_snapshot"
  | "other";

// The page's own.

/** What a host's runbook is about. */
type Subject = { fleet: Fleet; status: HostStatus; snapshots: Snapshot[]; concern: Concern };

/** A concern of a host or a problem of the vault, ready to be listed. */
interface Trouble {
  state: [Tone, string];
  line: () => Child[];
  raised: number | null;
  /** Whether `status --check` fails on it. */
  isProblem: boolean;
}

#!/usr/bin/env python3
"""Takes one collection rule at a time out of a copy of the source, and expects the simulation to notice."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "mutants"
CONTROL = "functions/control/src/"
WORKFLOWS = CONTROL + "workflows/"
JOURNAL = "functions/journal/src/"
SEEDS = 2000


class Mutation(NamedTuple):
    path: str
    old: str
    new: str

    def apply(self, source: str) -> str:
        if source.count(self.old) != 1:
            sys.exit(f"{self.path} does not have `{self.old}` exactly once; update {Path(__file__).name}")
        return source.replace(self.old, self.new)


MUTATIONS = {
    "1-hide-condemned": Mutation(CONTROL + "nouns/packs.rs", "frame.state == FrameState::Live", "!frame.is_swept()"),
    "1-confirm-cache": Mutation("agent/engine/src/backup/inherit.rs", "if run.lease.parent_pinned {", "if true {"),
    "2-pin-parent": Mutation(WORKFLOWS + "runs/roots.rs", "|parent| &parent.segments)", "|_| &[])"),
    "2-guard-parent": Mutation(CONTROL + "nouns/leases.rs", "|parent| tx.guard::", "|parent| tx.get::"),
    "3-fence-commit": Mutation(WORKFLOWS + "ingest/commit.rs", ".filter(|lease| leases::is_open(vault, lease))", ""),
    "4-expunge-first": Mutation(WORKFLOWS + "shards/epoch.rs", "|(_, marking)| !marking", "|_| true"),
    "4-forget-now": Mutation(CONTROL + "api/calls/trash.rs", "revisions::end_epoch(tx)?;", ""),
    "5-leases-first": Mutation(
        WORKFLOWS + "runs/roots.rs", "[Root::Leases, Root::Snapshots]", "[Root::Snapshots, Root::Leases]"
    ),
    "5-stop-on-failure": Mutation(
        WORKFLOWS + "runs/vault_run.rs",
        "self.report.add(outcome.report);",
        "self.report.add(outcome.report); let outcome = crate::workflows::shards::outcome::Outcome "
        "{ failed: false, report: Report::default(), ..outcome };",
    ),
    "6-wait-for-leases": Mutation(WORKFLOWS + "maintain/collect.rs", "oldest <= condemned_in", "false"),
    "6-earlier-epoch": Mutation(WORKFLOWS + "maintain/collect.rs", "then < epoch &&", "then <= epoch &&"),
    "7-hide-withheld": Mutation(
        CONTROL + "nouns/packs.rs", "!row.unusable.withheld.contains(place.frame, place.slot)", "true"
    ),
    "8-filter-cache": Mutation("agent/engine/src/backup/inherit.rs", "if cache.knows(run.lease.fence) {", "if true {"),
    "9-wait-for-backups": Mutation(CONTROL + "api/calls/fence.rs", ".fold(fence, u64::min)", ".fold(fence, u64::max)"),
    "11-read-back": Mutation(CONTROL + "rules/generations/read_back.rs", "Ok(unsound.is_empty())", "Ok(true)"),
    "slices-listed": Mutation(
        "agent/engine/src/tree/entry.rs",
        "self.extents.iter().flat_map(Extent::slices)",
        "self.extents.iter().flat_map(|extent| extent.slices().take(1))",
    ),
    "slices-trimmed": Mutation("agent/engine/src/revise/purge.rs", ".chain(unused.partly_needed.iter())", ""),
    "epoch-check": Mutation(WORKFLOWS + "shards/epoch.rs", "vault.epoch == step.context.epoch", "true"),
    "epoch-wait": Mutation(WORKFLOWS + "shards/epoch.rs", "wait_for_announced(vault)?;", ""),
    "journal-2-read-after-claim": Mutation(
        JOURNAL + "turns.rs",
        "let (listed, written) = self.replica.follow(&self.journal)?;",
        "let (listed, written) = (Name::of_claim(turn), began);",
    ),
    "journal-3-list-after-entry": Mutation(
        JOURNAL + "turns.rs", "journal.list(Some(name))?.last() != Some(name)", "false"
    ),
    "journal-4-read-only-agreed": Mutation(JOURNAL + "turns.rs", "if self.is_agreed(last)? {", "if true {"),
    "journal-6-catch-up": Mutation(JOURNAL + "catalog.rs", "self.is_behind.store(true, SeqCst);", ""),
    "journal-check-copies": Mutation(JOURNAL + "cache.rs", ".filter(|bytes| name.matches(bytes))", ""),
    "shared-generation": Mutation(CONTROL + "rules/revisions/packs.rs", " && may_join;", ";"),
}


def copy_source() -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    shutil.rmtree(WORK / "source", ignore_errors=True)
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (WORK / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, WORK / "source" / name)


def build(name: str) -> Path:
    target = WORK / "target"
    command = ["cargo", "build", "--workspace", "--example", "simulate", "--target-dir", str(target)]
    built = subprocess.run(command, cwd=WORK / "source", capture_output=True, text=True, check=False)
    if built.returncode:
        sys.exit(f"{name} does not compile:\n{built.stderr}")
    return Path(shutil.copy(target / "debug" / "examples" / "simulate", WORK / name))


def first_failure(program: Path, first: int, end: int) -> str | None:
    """A line such as `seed 7: snapshot 0123 is lost`."""
    with subprocess.Popen([program, str(first), str(end)], stdout=subprocess.PIPE, text=True) as run:
        line = run.stdout.readline().strip() if run.stdout else ""
        run.kill()
    if not line.startswith(("seed ", "0 of ")):
        sys.exit(f"{program} ended without a result")
    return line if line.startswith("seed ") else None


def is_noticed(name: str, sound: Path) -> bool:
    path = WORK / "source" / MUTATIONS[name].path
    source = path.read_text()
    path.write_text(MUTATIONS[name].apply(source))
    mutant = build(name)
    path.write_text(source)
    failure = first_failure(mutant, 0, SEEDS)
    mutant.unlink()
    if failure is None:
        print(f"{name}: SURVIVED {SEEDS} seeds", flush=True)
        return False
    seed = int(failure.removeprefix("seed ").partition(":")[0])
    if first_failure(sound, seed, seed + 1):
        sys.exit(f"seed {seed} fails with no mutation; mend that first")
    print(f"{name}: {failure}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that every mutation still applies")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MUTATIONS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MUTATIONS):
        parser.error(f"there is no mutation {unknown.pop()}")
    for mutation in MUTATIONS.values():
        mutation.apply((ROOT / mutation.path).read_text())
    if not arguments.check:
        copy_source()
        sound = build("sound")
        noticed = [is_noticed(name, sound) for name in arguments.names or MUTATIONS]
        sys.exit(not all(noticed))


if __name__ == "__main__":
    main()

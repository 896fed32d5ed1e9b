"""Writes the fixture of format version 2, with the binary that HOLDFAST_BINARY names. It needs root and faketime."""

import os
import random
import shutil
import tempfile
import time
from pathlib import Path

from make_fixture import OWNER, START, write_lines
from support import IS_ROOT, PROJECT, Holdfast, clock_at, listing

FIXTURE = PROJECT / "tests/fixtures/v2"


def write_day(source, day):
    """Each day changes, adds and deletes a few rows of a table, which has a hole before its last line."""
    rows = [f"{number},{random.Random(number).random()}\n" for number in range(1500)]
    for past in range(1, day + 1):
        rng = random.Random(f"day {past}")
        for _ in range(6):
            rows[rng.randrange(len(rows))] = f"changed on day {past}\n"
            rows.insert(rng.randrange(len(rows)), f"added on day {past}\n")
            del rows[rng.randrange(len(rows))]
    with (source / "table.csv").open("w") as file:
        file.writelines(rows)
        file.seek(1 << 20)
        file.write("the end\n")
    for path in [*source.iterdir(), source]:
        os.chown(path, OWNER, OWNER)
        os.utime(path, (0, 1_700_000_000 + day))


def make(scratch):
    """Returns what each snapshot holds."""
    source, began, expected = scratch / "source", time.time(), {}

    def holdfast():
        return Holdfast(scratch / "home", scratch / "vault", clock=clock_at(START + time.time() - began))

    def back_up(day):
        write_day(source, day)
        snapshot = holdfast().backup(source, "--tag", f"day-{day}")["snapshot"]
        expected[snapshot] = listing(source)
        return snapshot

    source.mkdir()
    (source / "purged").write_text("this file is purged\n")
    holdfast().init()
    first = back_up(0)
    (source / "purged").unlink()
    back_up(1)
    # The purge then trims the chunks of the first day that the second needs only in part.
    holdfast()("forget", "--now", first)
    (replaced,) = holdfast()("purge", "--force", "--yes", "purged")["replaced"]
    expected[replaced["by"]] = expected[replaced["snapshot"]]
    for day in (2, 3, 4):
        back_up(day)
    holdfast()("verify", "--deep")
    return expected


def main():
    assert IS_ROOT, "only root can give the sample its owners"
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        expected = make(Path(scratch))
        for folder in ("vault", "expected"):
            shutil.rmtree(FIXTURE / folder, ignore_errors=True)
        shutil.copytree(Path(scratch, "vault"), FIXTURE / "vault", ignore=shutil.ignore_patterns(".*"))
    (FIXTURE / "expected").mkdir()
    for record in FIXTURE.glob("vault/snapshots/*/*"):
        write_lines(FIXTURE / "expected" / f"{record.name}.jsonl", expected[record.name])


if __name__ == "__main__":
    main()

"""What a day's edits add, and what a long history leaves in a vault that only `maintain` looks after."""

import json
from collections.abc import Callable
from pathlib import Path

from . import workloads
from .measure import MIB, Cost, check_same, measure, remove
from .report import table, verdict
from .scale import Bench
from .tools import Holdfast

DAYS = 60
KEPT = 3
#: Of the live data, for the vault and for the bytes that a restore fetches.
HISTORY_TARGET = 1.5

Workload = Callable[[Path, int], None]


class Dated(Holdfast):
    """Runs each command as if `day` days had passed."""

    day = 0

    def call(self, *args: str | Path, cwd: Path | None = None) -> Cost:
        # The files' own times stay true, or they would all seem to change each day.
        env = self.env() | {"NO_FAKE_STAT": "1"}
        cost, self.printed = measure(["faketime", "-f", f"+{self.day}d", self.program, *args], env, cwd)
        return cost


class Streamed(Holdfast):
    """Pipes in the source's one file."""

    def save(self) -> Cost:
        (file,) = self.source.iterdir()
        pipe = 'cat "$1" | "$0" backup --stdin --stdin-filename table.csv'
        return measure(["sh", "-c", pipe, self.program, file], self.env())[0]


def one_day(bench: Bench, name: str, workload: Workload, kind: type[Holdfast], target: float) -> list[str]:
    tool = kind(bench.scratch / "holdfast", bench.source)
    tool.init()
    bench.source.mkdir()
    sizes = [tool.stored_mib()]
    for day in range(2):
        workload(bench.source, day)
        tool.backup()
        sizes.append(tool.stored_mib())
    first, added = sizes[1] - sizes[0], sizes[2] - sizes[1]
    percent = 100 * added / first
    remove(bench.source)
    remove(tool.folder)
    return [name, f"{first:.1f}", f"{added * 1024:.0f}", f"{percent:.2f}", verdict(percent, target)]


def long_history(bench: Bench, name: str, workload: Workload) -> list[str]:
    tool = Dated(bench.scratch / "history", bench.source)
    # The trash lasts as long as the lock period.
    tool.call("init", "--lock", "1s")
    periods = ["--keep-all", "1s", "--keep-daily", "off", "--keep-weekly", "off", "--keep-monthly", "off"]
    tool.call("policy", "set", *periods, "--keep-last", str(KEPT))
    bench.source.mkdir()
    uploaded = 0
    for day in range(DAYS + 1):
        tool.day = day
        workload(bench.source, day)
        tool.call("backup", "--json", bench.source)
        uploaded += json.loads(tool.printed.splitlines()[-1])["stored_bytes"] if day else 0
        tool.call("maintain")
    with_trash = tool.stored_mib()
    # The snapshot that has just expired, and the old generations of compacted packs, go in the runs that follow.
    for _ in range(2):
        tool.day += 1
        tool.call("maintain")
    tool.call("restore", "--json", f"latest:{bench.source}", "--target", tool.target)
    fetched = json.loads(tool.printed.splitlines()[-1])["fetched_bytes"] / MIB
    check_same(bench.source, tool.target)

    fresh = bench.fresh(bench.scratch)
    empty = fresh.stored_mib()
    fresh.backup()
    live, stored = fresh.stored_mib() - empty, tool.stored_mib()
    for folder in [bench.source, tool.folder, fresh.folder]:
        remove(folder)
    ratios = [f"{mib / live:.2f} ({verdict(mib / live, HISTORY_TARGET)})" for mib in [stored, fetched]]
    return [name, f"{live:.1f}", f"{with_trash / live:.2f}", *ratios, f"{uploaded / DAYS / MIB:.2f}"]


def history(bench: Bench) -> str:
    days = [
        one_day(bench, "60 messages deleted from a mailbox", workloads.mailbox, Holdfast, 2),
        one_day(bench, "200 rows changed in a streamed table", workloads.table, Streamed, 4),
    ]
    histories = [
        long_history(bench, "a database", workloads.database),
        long_history(bench, "one large file", workloads.large_file),
        long_history(bench, "many small files", workloads.small_files),
    ]
    day_heading = ["A day's edits", "First backup, MiB", "Added, KiB", "Added, %", "Target"]
    ratios = ["Vault ÷ live, with the trash", "Vault ÷ live", "Fetched ÷ live"]
    history_heading = [f"After {DAYS} days", "Live, MiB", *ratios, "A day's upload, MiB"]
    return "\n".join([table(day_heading, days), table(history_heading, histories)])

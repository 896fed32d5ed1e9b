"""Holdfast against itself, with ten times the files, ten times the bytes, a full index and a long history."""

import contextlib
import os
import random
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .compare import checked_restore
from .inputs import Dataset
from .measure import MIB, Cost, files_in, remove, run, size_mib, warm
from .report import table, verdict
from .tools import Holdfast

GROWTH_TARGET = 1.25
CACHE_TARGET_BYTES = 150
HISTORY_TARGET = 1.5
GENERATIONS = 30


@dataclass(frozen=True)
class Bench:
    #: Holds the sources, and what is too large for `scratch`.
    disk: Path
    scratch: Path
    rounds: int
    #: What every size is divided by.
    shrink: int

    @property
    def source(self) -> Path:
        return self.disk / "source"

    def fresh(self, parent: Path) -> Holdfast:
        tool = Holdfast(parent / "holdfast", self.source)
        tool.init()
        return tool

    def median(self, action: Callable[[], Cost]) -> Cost:
        return Cost.median([action() for _ in range(self.rounds)])


def growth(step: str, small: Cost, large: Cost, factor: int) -> list[str]:
    wall, cpu, peak = large.wall / factor / small.wall, large.cpu / factor / small.cpu, large.peak_mib / small.peak_mib
    return [
        step,
        f"{small.wall:.2f}, {large.wall:.2f}",
        f"{wall:.2f} ({verdict(wall, GROWTH_TARGET)})",
        f"{cpu:.2f}",
        f"{small.peak_mib:.0f}, {large.peak_mib:.0f}",
        f"{peak:.2f} ({verdict(peak, GROWTH_TARGET)})",
    ]


def small_files(source: Path, count: int) -> None:
    chance = random.Random(3)
    for hundred in range(count // 100):
        folder = f"{source}/{hundred // 100}/{hundred}"
        os.makedirs(folder)
        for number in range(100 * hundred, 100 * hundred + 100):
            with open(f"{folder}/file-{number}.txt", "wb", buffering=0) as file:
                file.write(chance.randbytes(chance.randint(20, 500)).hex().encode())


def fingerprint(folder: Path) -> str:
    """Of every file's path, size and contents."""
    return run("bash", "-o", "pipefail", "-c", "find . -type f -exec cksum {} + | LC_ALL=C sort | b2sum", cwd=folder)


def with_files(bench: Bench, count: int, rounds: int) -> tuple[list[Cost], float]:
    """Return the costs of a first backup, an unchanged one and a restore, and the cache's bytes for each file.

    The source is on tmpfs, since a page cache need not keep so many files. It leaves before the target needs the room.
    """
    source, backups = bench.scratch / "files", []
    small_files(source, count)
    for _ in range(rounds):
        tool = Holdfast(bench.scratch / "holdfast", source)
        tool.init()
        backups.append((tool.backup(), tool.backup()))
    expected, restores = fingerprint(source), []
    remove(source)
    for _ in range(rounds):
        restores.append(tool.restore())
        if fingerprint(tool.target) != expected:
            raise SystemExit(f"the restore of {count:,} files differs from its source")
    remove(tool.target)
    costs = [Cost.median(step) for step in [*zip(*backups, strict=True), restores]]
    return costs, size_mib(tool.home / "cache") * MIB / count


def many_files(bench: Bench, notes: list[str]) -> Iterator[list[str]]:
    few, many = 200_000 // bench.shrink, 2_000_000 // bench.shrink
    (small, _), (large, cached) = with_files(bench, few, bench.rounds), with_files(bench, many, 1)
    notes.append(f"The cache takes {cached:.0f} bytes for each small file ({verdict(cached, CACHE_TARGET_BYTES)}).")
    for step, before, after in zip(["first backup", "unchanged", "restore"], small, large, strict=True):
        yield growth(f"{few:,} to {many:,} files, {step}", before, after, 10)


def one_file(bench: Bench, _: list[str]) -> Iterator[list[str]]:
    """The file never repeats itself, and about a quarter of it does not compress.

    The larger does not fit in memory, so both are read from the disk, and their vaults and targets are there too.
    """
    chance, costs = random.Random(4), []
    sizes = [2 * 10**9 // bench.shrink, 20 * 10**9 // bench.shrink]
    filler = chance.randbytes(12 << 10)
    bench.source.mkdir()
    for size in sizes:
        with (bench.source / "large").open("ab") as file:
            while file.tell() < size:
                file.write(chance.randbytes(4 << 10) + filler)
            os.sync()
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        tool = bench.fresh(bench.disk)
        costs.append([tool.backup(), checked_restore(tool)])
    for step, small, large in zip(["backup", "restore"], *costs, strict=True):
        yield growth(f"a file of {sizes[0] / 1e9:g} to {sizes[1] / 1e9:g} GB, {step}", small, large, 10)


def fill_index(catalog: Path, chunks: int) -> None:
    """Add rows for chunks that do not exist, spread evenly over the ids. Real ones would take a terabyte."""
    with contextlib.closing(sqlite3.connect(catalog)) as sql, sql:
        columns = [column[1] for column in sql.execute("PRAGMA table_info(chunks)")]
        model = dict(zip(columns, sql.execute("SELECT * FROM chunks").fetchone(), strict=True))
        before, after = list(model.values())[: columns.index("id")], list(model.values())[columns.index("id") + 1 :]
        step = (1 << 160) // chunks
        rows = ((*before, (number * step).to_bytes(20), *after) for number in range(chunks))
        sql.executemany(f"INSERT INTO chunks VALUES ({', '.join('?' * len(columns))})", rows)


def full_vault(bench: Bench, data: Dataset) -> list[str]:
    chunks = 10_000_000 // bench.shrink
    data.lay_out(0, bench.source)
    seed = bench.disk / "seed"
    seed.mkdir(exist_ok=True)
    (seed / "file").write_text("one real chunk, whose row is the model for the others")

    def backup_into(rows: int) -> Cost:
        tool = bench.fresh(bench.scratch)
        if rows:
            tool.call("backup", seed)
            fill_index(tool.vault / "catalog.sqlite", rows)
        warm(bench.source)
        return tool.backup()

    empty, full = bench.median(lambda: backup_into(0)), bench.median(lambda: backup_into(chunks))
    return growth(f"an empty vault to {chunks:,} chunks, first backup of {data.name}", empty, full, 1)


def long_history(bench: Bench, data: Dataset) -> str:
    """Each generation appends a line to another 2% of the files."""
    data.lay_out(0, bench.source)
    tool, chance, files = bench.fresh(bench.scratch), random.Random(5), sorted(files_in(bench.source))
    files = [file for file in files if not file.is_symlink()]
    tool.backup()
    first, first_cache = bench.median(lambda: checked_restore(tool)), size_mib(tool.home / "cache")
    for generation in range(GENERATIONS):
        for file in chance.sample(files, len(files) // 50):
            with file.open("a") as edited:
                edited.write(f"generation {generation}\n")
        tool.backup()
    newest, cache = bench.median(lambda: checked_restore(tool)), size_mib(tool.home / "cache")
    ratio = newest.wall / first.wall
    return (
        f"After {GENERATIONS} generations of edits, restoring the newest takes {newest.wall:.2f} s against "
        f"{first.wall:.2f} s for the first: {ratio:.2f} times as long ({verdict(ratio, HISTORY_TARGET)}). "
        f"The cache goes from {first_cache:.1f} to {cache:.1f} MiB."
    )


def scale(bench: Bench, source: Dataset, media: Dataset) -> str:
    def tidy() -> None:
        for folder in [bench.source, bench.scratch / "holdfast", bench.disk / "holdfast"]:
            remove(folder)

    rows: list[list[str]] = []
    notes: list[str] = []
    for part in [many_files, one_file]:
        rows += part(bench, notes)
        tidy()
    for data in [source, media]:
        rows.append(full_vault(bench, data))
        tidy()
    notes.append(long_history(bench, source))
    tidy()
    heading = ["From, to", "Wall time, s", "Growth for each unit", "Of CPU time", "Peak memory, MiB", "Growth"]
    return "\n".join([table(heading, rows), *notes, ""])

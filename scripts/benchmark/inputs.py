"""The data sets. Each is built once, and then laid out in the source folder one stage at a time."""

import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import workloads
from .measure import MIB, files_in, remove, run, size_mib

SYSTEM_FOLDERS = ["/usr/bin", "/usr/share", "/usr/lib"]
DATABASE_DAYS = 6


@dataclass(frozen=True)
class Dataset:
    name: str
    #: What it was made of here, for the report.
    description: str
    stages: list[Path]
    #: Whether each tool reads it from the disk and not from memory, and keeps its vault on the disk too.
    cold: bool = False
    #: Whether it changes in small scattered places, and so duplicity is the peer to beat for size.
    scattered: bool = False

    def lay_out(self, stage: int, source: Path) -> None:
        """Touch only the files whose contents differ, as an upgrade in place would."""
        source.mkdir(parents=True, exist_ok=True)
        run("rsync", "-rlpcS", "--delete", f"{self.stages[stage]}/", source)


def once(folder: Path, build: Callable[[Path], None]) -> Path:
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.unfinished")
        remove(unfinished)
        unfinished.mkdir(parents=True)
        build(unfinished)
        unfinished.rename(folder)
    return folder


def debian_versions(package: str) -> list[str]:
    """Those that apt offers, oldest first."""
    lines = run("apt-cache", "madison", package).splitlines()
    return [line.split("|")[1].strip() for line in reversed(lines) if line.endswith("Packages")]


def kernel(inputs: Path, package: str, version: str) -> Path:
    def build(folder: Path) -> None:
        download = folder / ".download"
        download.mkdir()
        run("apt-get", "download", f"{package}={version}", cwd=download)
        run("dpkg-deb", "-x", next(download.glob("*.deb")), download)
        run("tar", "-xf", download / f"usr/src/{package}.tar.xz", "--strip-components=1", "-C", folder)
        remove(download)

    return once(inputs / f"linux-{version}", build)


def source(inputs: Path, quick: bool) -> Dataset:
    releases = [("linux-source-6.1", version) for version in debian_versions("linux-source-6.1")[-3:]]
    releases += [("linux-source-6.12", version) for version in debian_versions("linux-source-6.12")[-1:]]
    if len(releases) < 4:
        raise SystemExit("the source set needs Debian 12's apt, with its security suite, after apt-get update")
    stages = [kernel(inputs, *release) / ("drivers/net" if quick else "") for release in releases]
    return Dataset("source", "Linux " + ", ".join(version for _, version in releases), stages)


def copy_system_files(groups: list[tuple[Path, int]]) -> None:
    """Fill each folder with that many bytes of this machine's own files, all different ones."""
    files = (file for top in SYSTEM_FOLDERS for file in sorted(files_in(Path(top))))
    for folder, wanted in groups:
        while wanted > 0:
            file = next(files, None)
            if file is None:
                raise SystemExit(f"the image needs more files than there are in {', '.join(SYSTEM_FOLDERS)}")
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= wanted + 10 * MIB:
                copy = folder / file.relative_to("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
                wanted -= copy.stat().st_size


def image(inputs: Path, quick: bool) -> Dataset:
    shrink = 8 if quick else 1
    size = (4 << 30) // shrink

    def build(folder: Path) -> None:
        first, second = folder / "0/disk.img", folder / "1/disk.img"
        first.parent.mkdir()
        second.parent.mkdir()
        copy_system_files([(folder / "held", 1_700_000_000 // shrink), (folder / "added", 100_000_000 // shrink)])
        run("mkfs.ext4", "-q", "-b", "4096", "-d", folder / "held", first, f"{size >> 10}k")
        run("cp", "--sparse=always", first, second)
        writes = (f'write "{file}" added-{n}\n' for n, file in enumerate(sorted(files_in(folder / "added"))))
        (folder / "commands").write_text("".join(writes))
        run("debugfs", "-w", "-f", folder / "commands", second)
        chance = random.Random(1)
        with second.open("r+b") as disk:
            for block in chance.sample(range(size // 4096), 500 // shrink):
                disk.seek(block * 4096)
                disk.write(chance.randbytes(4096))
        remove(folder / "held")
        remove(folder / "added")

    folder = once(inputs / f"image-{size >> 20}", build)
    return Dataset("image", f"a sparse ext4 image of {size >> 20} MiB", [folder / "0", folder / "1"])


def media(inputs: Path, quick: bool, shrink: int = 1) -> Dataset:
    total = 2_000_000_000 // shrink // (8 if quick else 1)

    def build(folder: Path) -> None:
        chance, left = random.Random(2), total
        while left > 0:
            left -= (folder / f"{total - left:010}.bin").write_bytes(chance.randbytes(chance.randint(10**6, 7 * 10**6)))

    return Dataset("media", f"{total // 10**6} MB of random files", [once(inputs / f"media-{total}", build)])


def daily_copies(folder: Path, days: int, workload: Callable[[Path, int], None]) -> list[Path]:
    """A folder for the first day, and one for each of the days that follow."""

    def build(top: Path) -> None:
        (top / "0").mkdir()
        for day in range(days + 1):
            if day > 0:
                shutil.copytree(top / str(day - 1), top / str(day))
            workload(top / str(day), day)

    return [once(folder, build) / str(day) for day in range(days + 1)]


def scattered(name: str, what: str, stages: list[Path]) -> Dataset:
    description = f"{what} of {size_mib(stages[0]):.0f} MiB, in {len(stages)} versions"
    return Dataset(name, description, stages, scattered=True)


def database(inputs: Path, quick: bool) -> Dataset:
    rows = 600_000 // (8 if quick else 1)
    stages = daily_copies(inputs / f"database-{rows}", DATABASE_DAYS, partial(workloads.database, rows=rows))
    return scattered("database", "an SQLite file", stages)


def dump(inputs: Path, quick: bool) -> Dataset:
    databases = database(inputs, quick).stages
    folder = inputs / f"dump-of-{databases[0].parent.name}"
    stages = daily_copies(folder, DATABASE_DAYS, lambda stage, day: workloads.dump(databases[day], stage))
    return scattered("dump", "the database as SQL,", stages)


def mailbox(inputs: Path, quick: bool) -> Dataset:
    messages = 8_000 // (8 if quick else 1)
    stages = daily_copies(inputs / f"mailbox-{messages}", 1, partial(workloads.mailbox, messages=messages))
    return scattered("mailbox", "an mbox file", stages)


def cold(inputs: Path, quick: bool) -> Dataset:
    return Dataset("cold", "the first of the source trees, from the disk", source(inputs, quick).stages[:1], cold=True)


DATASETS: dict[str, Callable[[Path, bool], Dataset]] = {
    build.__name__: build for build in [source, image, media, database, dump, mailbox, cold]
}

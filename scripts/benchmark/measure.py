"""Running one command, and what it cost."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_mib: float

    @staticmethod
    def total(costs: Sequence["Cost"]) -> "Cost":
        return Cost(sum(c.wall for c in costs), sum(c.cpu for c in costs), max(c.peak_mib for c in costs))

    @staticmethod
    def median(costs: Sequence["Cost"]) -> "Cost":
        columns = zip(*((c.wall, c.cpu, c.peak_mib) for c in costs), strict=True)
        return Cost(*map(statistics.median, columns))


def measure(command: Command, env: Mapping[str, str], cwd: Path | None = None) -> tuple[Cost, str]:
    """Run a command that must succeed. Return its cost, its children's included, and all that it printed."""
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak memory starts at its parent's, so the parent must be small: GNU time, not Python.
        timed: Command = ["time", "--format=%U %S %M", f"--output={usage.name}", *command]
        started = time.perf_counter()
        done = subprocess.run(
            timed, env={**os.environ, **env}, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        wall = time.perf_counter() - started
        output.seek(0)
        printed = output.read().decode(errors="replace")
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{printed[-2000:]}")
        user, system, peak_kib = map(float, usage.read().split())
    return Cost(wall, user + system, peak_kib / 1024), printed


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Run a command that is not being measured."""
    return measure(command, {}, cwd)[1]


def files_in(folder: Path) -> Iterable[Path]:
    return (parent / name for parent, _, names in folder.walk() for name in names)


def size_mib(folder: Path) -> float:
    return sum(file.lstat().st_size for file in files_in(folder)) / MIB


def remove(path: Path) -> None:
    if path.exists():
        run("chmod", "-R", "u+rwX", path)
        run("rm", "-rf", path)


def check_same(expected: Path, actual: Path) -> None:
    run("diff", "-rq", "--no-dereference", expected, actual)


def empty_page_cache() -> None:
    """So that the next command reads from the disk. Only root may."""
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")


def touch_memory(scratch: Path, source: Path) -> None:
    """Use and free as much of the tmpfs at `scratch` as a copy of the source would take.

    A virtual machine gives idle memory back to its host, and is slow to get it again. Without this, the first tool to
    take a step would pay for that, and the others would use the pages that it had freed.
    """
    mib = int(run("du", "-sm", source).split()[0])
    with tempfile.TemporaryFile(dir=scratch) as file:
        block = bytes(MIB)
        for _ in range(mib):
            file.write(block)


def warm(source: Path) -> None:
    """Leave the source in the page cache and nothing waiting to be written, so that no tool pays for either."""
    os.sync()
    subprocess.run(["tar", "-cSf", "/dev/zero", "-C", source, "."], check=True)

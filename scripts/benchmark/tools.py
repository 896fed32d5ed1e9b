"""The backup tools: each with encryption and zstd, sparse restores where it has them, and otherwise its defaults."""

import os
import shutil
import time
from abc import ABC, abstractmethod
from pathlib import Path

from .measure import MIB, Cost, measure, remove, size_mib

PASSPHRASE = "a passphrase for the benchmark"


class Tool(ABC):
    """One tool with one new vault, its caches and its restores, all in `folder`."""

    program: str
    version_flag = "--version"

    def __init__(self, folder: Path, source: Path) -> None:
        remove(folder)
        self.folder, self.source = folder, source
        self.vault, self.home, self.target = folder / "vault", folder / "home", folder / "target"
        self.home.mkdir(parents=True)
        self.backups = 0
        self.printed = ""

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def version(cls) -> str:
        return measure([cls.program, cls.version_flag], {})[1].strip().splitlines()[0]

    def call(self, *args: str | Path, cwd: Path | None = None) -> Cost:
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(self.home))
        cost, self.printed = measure([self.program, *args], homes | self.env(), cwd)
        return cost

    def stored_mib(self) -> float:
        """Without the reserve that Holdfast holds for a full disk, which stores nothing."""
        return size_mib(self.vault) - sum(file.stat().st_size for file in self.vault.glob(".tmp/*.reserve")) / MIB

    def backup(self) -> Cost:
        self.backups += 1
        return self.save()

    def restore(self) -> Cost:
        """Restore the newest snapshot's copy of the source into a new, empty target."""
        remove(self.target)
        self.target.mkdir()
        return self.load()

    @abstractmethod
    def env(self) -> dict[str, str]: ...

    @abstractmethod
    def init(self) -> None: ...

    @abstractmethod
    def save(self) -> Cost: ...

    @abstractmethod
    def load(self) -> Cost: ...


class Holdfast(Tool):
    program = os.environ.get("HOLDFAST_BINARY", "holdfast")

    def env(self) -> dict[str, str]:
        return {"HOLDFAST_HOME": str(self.home), "HOLDFAST_VAULT": str(self.vault), "HOLDFAST_PASSWORD": PASSPHRASE}

    def init(self) -> None:
        self.call("init")

    def save(self) -> Cost:
        return self.call("backup", self.source)

    def load(self) -> Cost:
        return self.call("restore", f"latest:{self.source}", "--target", self.target)


def earlier(binary: Path) -> type[Tool]:
    """Another build of Holdfast, to compare with."""

    class Earlier(Holdfast):
        program = str(binary.absolute())

    return Earlier


class Restic(Tool):
    program, version_flag = "restic", "version"

    def env(self) -> dict[str, str]:
        return {"RESTIC_REPOSITORY": str(self.vault), "RESTIC_PASSWORD": PASSPHRASE}

    def init(self) -> None:
        self.call("init")

    def save(self) -> Cost:
        return self.call("backup", "--quiet", self.source)

    def load(self) -> Cost:
        return self.call("restore", "--quiet", "--sparse", f"latest:{self.source}", "--target", self.target)


class Borg(Tool):
    program = "borg"

    def env(self) -> dict[str, str]:
        return {"BORG_REPO": str(self.vault), "BORG_PASSPHRASE": PASSPHRASE}

    def init(self) -> None:
        self.call("init", "--encryption", "repokey")

    def save(self) -> Cost:
        return self.call("create", "--compression", "zstd,3", f"::{self.backups}", ".", cwd=self.source)

    def load(self) -> Cost:
        return self.call("extract", "--sparse", f"::{self.backups}", cwd=self.target)


class Bupstash(Tool):
    program = "bupstash"

    def env(self) -> dict[str, str]:
        return {"BUPSTASH_REPOSITORY": str(self.vault), "BUPSTASH_KEY": str(self.home / "key")}

    def init(self) -> None:
        self.call("new-key", "-o", self.home / "key")
        self.call("init")

    def save(self) -> Cost:
        return self.call("put", "--quiet", "--compression", "zstd:3", f"number={self.backups}", self.source)

    def load(self) -> Cost:
        return self.call("restore", "--quiet", "--into", self.target, f"number={self.backups}")


class Duplicity(Tool):
    """It stores each version as a difference from the last, which is small. GnuPG compresses for it, with zlib."""

    program = "duplicity"

    def env(self) -> dict[str, str]:
        return {"PASSPHRASE": PASSPHRASE}

    def init(self) -> None:
        self.vault.mkdir()

    def save(self) -> Cost:
        # It tells backups apart by their times in whole seconds, and sleeps if two would share one.
        time.sleep(1)
        return self.call("--verbosity", "error", self.source, self.vault.as_uri())

    def load(self) -> Cost:
        return self.call("restore", "--verbosity", "error", self.vault.as_uri(), self.target)


class Kopia(Tool):
    program = "kopia"

    def env(self) -> dict[str, str]:
        return {"KOPIA_PASSWORD": PASSPHRASE, "KOPIA_CHECK_FOR_UPDATES": "false"}

    def init(self) -> None:
        self.call("repository", "create", "filesystem", "--path", self.vault)
        self.call("policy", "set", "--global", "--compression", "zstd")

    def save(self) -> Cost:
        return self.call("snapshot", "create", "--no-progress", self.source)

    def load(self) -> Cost:
        return self.call("restore", "--write-sparse-files", "--snapshot-time", "latest", self.source, self.target)


class Duplicacy(Tool):
    """Its settings live in a working folder, which names the folder to back up or restore into."""

    program, version_flag = "duplicacy", "-help"

    @classmethod
    def version(cls) -> str:
        words = measure([cls.program, cls.version_flag], {})[1].split()
        return f"duplicacy {words[words.index('VERSION:') + 1]}"

    def env(self) -> dict[str, str]:
        return {"DUPLICACY_PASSWORD": PASSPHRASE}

    def attach(self, name: str, files: Path) -> Path:
        settings = self.home / name
        remove(settings)
        settings.mkdir()
        self.call("init", "-encrypt", "-zstd", "-repository", files, "bench", self.vault, cwd=settings)
        return settings

    def init(self) -> None:
        self.vault.mkdir()
        self.attach("backup", self.source)

    def save(self) -> Cost:
        return self.call("backup", "-threads", str(os.process_cpu_count()), cwd=self.home / "backup")

    def load(self) -> Cost:
        threads, settings = str(os.process_cpu_count()), self.attach("restore", self.target)
        return self.call("restore", "-r", str(self.backups), "-threads", threads, cwd=settings)


def peers() -> list[type[Tool]]:
    optional: list[type[Tool]] = [Kopia, Duplicacy]
    return [Restic, Borg, Bupstash, Duplicity, *(tool for tool in optional if shutil.which(tool.program))]

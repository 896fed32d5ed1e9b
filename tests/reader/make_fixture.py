"""Writes a format fixture into a new folder, with the binary that HOLDFAST_BINARY names. It needs root and faketime."""

import json
import os
import random
import shutil
import sys
import tarfile
import time
from datetime import UTC, datetime
from pathlib import Path

from support import IS_ROOT, PASSPHRASE, SOURCE, Holdfast, change_sample, clock_at, listing, make_archive, write_sample

# Fixed, because the ticket and the invitation hold the vault's path.
SCRATCH = Path("/tmp/holdfast-fixture")
# In the past, so that every period has run out by the time of any test.
START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
OWNER = 4321
OLD_PASSPHRASE = "public fixture before the change"
QUESTIONS = {
    "vault": [
        "log",
        "snapshots",
        "snapshots --trash",
        "host list",
        "host invitations",
        "host quota",
        "host quota mail",
        "token list",
        "policy",
        "policy --host mail",
        "alerts rules",
        "alerts rules --host laptop",
        "status",
    ],
    "replica": ["log", "snapshots", "host list", "token list", "policy", "status"],
    "archive": ["log", "snapshots", "status"],
}


def name_owner(member):
    member.uname, member.gname = "fixture-user", "fixture-group"
    return member


class History:
    """Its methods are a vault's life, in order."""

    def __init__(self):
        self.expected, self.secret, self.began, self.days = {}, OLD_PASSPHRASE, time.time(), 0
        self.secrets = {"old_passphrase": OLD_PASSPHRASE}

    def on(self, host="fixture", vault=SCRATCH / "vault"):
        now = START + self.days * 86400 + time.time() - self.began
        return Holdfast(SCRATCH / "homes" / host, vault, self.secret, clock_at(now))

    def do(self, line, *arguments, **options):
        return self.on()(*line.split(), *arguments, **options)

    def in_replica(self, *arguments):
        return self.on(vault=SCRATCH / "replica")(*arguments)

    def backup_sample(self, prepare, tag):
        source = SCRATCH / "source"
        prepare(source)
        for path in [source, *source.rglob("*")]:
            if path.lstat().st_uid == 0:  # The tree would hold the name of an owner that this machine knows.
                os.lchown(path, OWNER, OWNER)
        rows = listing(source)
        self.expected[self.on().backup(source, "--tag", tag)["snapshot"]] = rows

    def backup_files(self, host, files, *options):
        """Backs up random files of the given sizes, from an archive that names their owner."""
        source, archive = SCRATCH / "files", SCRATCH / "files.tar"
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir()
        for name, size in files.items():
            (source / name).write_bytes(random.Random(name).randbytes(size))
        for path in [source, *source.iterdir()]:
            os.chown(path, OWNER, OWNER)
            os.utime(path, (0, 1_700_000_000))
        with tarfile.open(archive, "w") as tar:
            tar.add(source, ".", filter=name_owner)
        snapshot = self.on(host)("backup", "--as", f"/{SOURCE}", *options, "--from-tar", archive)["snapshot"]
        self.expected[snapshot] = listing(source)
        return snapshot

    def create(self):
        self.recovery_key = self.on().init("--lock", "1d")["recovery_key"]
        make_archive(self.on(), self.on(vault=SCRATCH / "archive"), SCRATCH / "archive")
        self.backup_sample(write_sample, "first")
        self.do("policy set --keep-daily 14d --keep-tag first --keep-tag kept --zone Europe/Lisbon")
        self.do("host quota --upload 200GiB --snapshots 48")
        self.do("alerts set --overdue 7d")
        for host in ("laptop", "mail", "old"):
            self.on(host, None)("enroll", self.do("host invite --name", host)["code"])
        self.do("host uninvite", self.do("host invite --uses 50")["id"])
        self.do("host quota mail --upload 2TiB")
        self.do("policy set --host mail --keep-daily off --keep-weekly off --keep-monthly off")
        for name, role in (("nagios", "monitor"), ("nas", "copy"), ("desk", "admin"), ("lost", "restore")):
            self.secrets[name] = self.do("token create --role", role, "--name", name)["token"]
        self.do("token revoke lost")

    def purge(self):
        before = self.backup_files("old", {"letter": 1500, "purged": 1500}, "--tag", "kept")
        (replaced,) = self.do("purge --yes purged")["replaced"]
        self.purged = replaced["by"]
        self.expected[self.purged] = [row for row in self.expected[before] if row["path"] != "purged"]
        self.do("host retire old --keep 1y")

    def lose_a_laptop(self):
        self.do("alerts set --host laptop --rewrite-min 1KiB --incompressible off")
        held = self.backup_files("laptop", {"thesis": 3000})
        self.trashed = self.backup_files("laptop", {"thesis.locked": 3000})
        self.do("host revoke laptop")
        self.do("alerts release laptop")
        self.do("hold", held)
        self.do("forget", self.trashed)
        self.do("undelete", self.trashed)
        self.do("verify --deep")

    def rotate_and_compact(self):
        """The snapshot that stays has data under each key, and the older is in a pack that is mostly dead."""
        big = self.backup_files("mail", {"goes": 288_000, "stays": 8000}, "--pack-size", "1MiB")
        self.do("key rotate")
        small = self.backup_files("mail", {"stays": 8000, "under-the-new-key": 1500})
        # Parity takes 16 KiB for each object, so only the replica has it, and that gets one small snapshot.
        self.do("copy --init --parity 5% --to", SCRATCH / "replica", small)
        # This fills up a pack of which the replica has a part.
        self.do("copy --to", SCRATCH / "replica", big)
        self.in_replica("forget", big)
        for _ in range(5):
            self.days += 3
            self.do("maintain")
            self.in_replica("maintain")
        self.small = small

    def finish(self):
        new = SCRATCH / "new-passphrase"
        new.write_text(PASSPHRASE)
        self.do("key passwd --new-password-file", new)
        self.secret = PASSPHRASE
        self.do("copy --to", SCRATCH / "replica", self.small)
        self.do("copy --to", SCRATCH / "archive", self.small)
        self.backup_sample(change_sample, "second")
        self.do("forget", self.trashed)
        self.do("ticket revoke", self.do("share", f"{self.purged}:/{SOURCE}")["id"])
        shared = self.do("share", f"{self.small}:/{SOURCE}", "--name", "guest")
        self.secrets["ticket"] = shared["ticket"]
        self.secrets["invitation"] = self.do("host invite --name newcomer")["code"]
        self.on("guest", None)("download", shared["ticket"], "--target", SCRATCH / "download")
        self.do("verify --deep")
        with self.on("server").serving() as url:
            self.on(vault=url)("login", HOLDFAST_TOKEN=self.secrets.pop("desk"))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def save(history, fixture):
    for folder in ("expected", "shown"):
        (fixture / folder).mkdir(parents=True)
    shutil.copytree(SCRATCH / "homes/fixture/.config/holdfast", fixture / "config")
    (fixture / "recovery-key.txt").write_text(history.recovery_key + "\n")
    write_json(fixture / "secrets.json", history.secrets)
    for name, questions in QUESTIONS.items():
        shutil.copytree(SCRATCH / name, fixture / name, ignore=shutil.ignore_patterns(".*"))
        # By the true clock, as the tests will ask.
        holdfast = Holdfast(SCRATCH / "homes/nobody", SCRATCH / name)
        shown = {question: holdfast.lines(*question.split()) for question in questions}
        del shown["status"][0]["time"]
        write_json(fixture / "shown" / f"{name}.json", shown)
        for record in (SCRATCH / name).glob("snapshots/*/*"):
            write_lines(fixture / "expected" / f"{record.name}.jsonl", history.expected[record.name])
    # Git would not keep them.
    for folder, _, _ in os.walk(fixture, topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)


def main(fixture):
    assert IS_ROOT, "only root can give the sample its owners"
    os.umask(0o022)
    SCRATCH.mkdir()
    try:
        history = History()
        history.create()
        history.purge()
        history.lose_a_laptop()
        history.rotate_and_compact()
        history.finish()
        save(history, fixture)
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

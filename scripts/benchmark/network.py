"""Holdfast and restic against one SeaweedFS on loopback, through the same slow link."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from .compare import checked_restore
from .inputs import Dataset
from .measure import Cost, remove, size_mib, warm
from .report import table
from .tools import PASSPHRASE, Holdfast, Restic

ROUND_TRIPS_MS = [0, 25, 270]
RATES_MBIT = [0, 200]
FULL_LINK_TARGET = 0.85
START_SECONDS = 60
COUNTS = ["api", "s3_writes", "s3_reads", "table_reads", "table_writes", "index_writes"]
SECRETS = {
    "AWS_ACCESS_KEY_ID": "bench",
    "AWS_SECRET_ACCESS_KEY": "bench",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "HOLDFAST_TOKEN": "the benchmark's token",
    "HOLDFAST_PASSWORD": PASSPHRASE,
}


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def seaweed(folder: Path) -> Iterator[str]:
    """Yield the address of a new, empty S3 server."""
    folder.mkdir()
    names = [f"{part}.port{kind}" for part in ["s3", "master", "volume", "filer"] for kind in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = "-s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=127.0.0.1 -s3.port.iceberg=0 -master.telemetry=false"
    sizes = "-volume.max=200 -master.volumeSizeLimitMB=1024"
    command = ["weed", "server", f"-dir={folder}", *flags.split(), *sizes.split()]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, env=os.environ | SECRETS, cwd=folder, stdout=log, stderr=log)
    try:
        for _ in range(START_SECONDS * 10):
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                break
            time.sleep(0.1)
        else:
            raise SystemExit(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-2000:]}")
        yield f"127.0.0.1:{ports['s3.port']}"
    finally:
        server.kill()
        server.wait()
        remove(folder)


class Rig:
    """The control plane and the link. See tests/rig."""

    def __init__(self, s3: str, bucket: str, round_trip_ms: int, rate_mbit: int) -> None:
        command = [
            str(Path(Holdfast.program).with_name("holdfast-rig")),
            s3,
            bucket,
            str(round_trip_ms),
            str(rate_mbit),
        ]
        env = os.environ | SECRETS | {"AWS_ENDPOINT_URL": f"http://{s3}"}
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.addresses: dict[str, str] = json.loads(self.line())

    def line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline() or sys.exit("the rig has stopped")

    def take_counts(self) -> dict[str, int]:
        print(file=self.process.stdin, flush=True)
        counts: dict[str, int] = json.loads(self.line())
        return counts

    def close(self) -> None:
        self.process.communicate()


class FarHoldfast(Holdfast):
    url: str

    def env(self) -> dict[str, str]:
        return super().env() | SECRETS | {"HOLDFAST_VAULT": self.url}

    def init(self) -> None:
        self.call("host", "invite", "--json")
        self.call("enroll", json.loads(self.printed)["code"])

    def save(self) -> Cost:
        return self.call("backup", "--json", self.source)


class FarRestic(Restic):
    url: str

    def env(self) -> dict[str, str]:
        return super().env() | SECRETS | {"RESTIC_REPOSITORY": self.url, "AWS_DEFAULT_REGION": "us-east-1"}


def ratio(ours: Cost, theirs: Cost) -> list[str]:
    verdict = "" if ours.wall < theirs.wall else " **missed**"
    return [f"{ours.wall:.1f}", f"{theirs.wall:.1f}", f"{ours.wall / theirs.wall:.2f}{verdict}"]


def fullness(stored_bytes: int, cost: Cost, rate_mbit: int) -> str:
    share = stored_bytes * 8 / (rate_mbit * 1e6) / cost.wall
    return f"{share:.0%}{'' if share >= FULL_LINK_TARGET else ' **missed**'}"


def over_link(
    data: Dataset, source: Path, scratch: Path, s3: str, round_trip: int, rate: int
) -> tuple[list[str], dict[str, int]]:
    """Return a row of times, and the requests that the backup made. Each tool gets a new bucket."""
    warm(source)
    with contextlib.closing(Rig(s3, f"holdfast-{round_trip}-{rate}", round_trip, rate)) as rig:
        ours, theirs = FarHoldfast(scratch / "holdfast", source), FarRestic(scratch / "restic", source)
        ours.url, theirs.url = rig.addresses["vault"], f"s3:http://{rig.addresses['s3']}/restic-{round_trip}-{rate}"
        ours.init()
        theirs.init()
        rig.take_counts()
        backup, counts = ours.backup(), rig.take_counts()
        stored = json.loads(ours.printed.splitlines()[-1])["stored_bytes"]
        row = [data.name, f"{round_trip} ms, {f'{rate} Mbit/s' if rate else 'no cap'}"]
        row += ratio(backup, theirs.backup())
        restore = checked_restore(ours)
        row += ratio(restore, checked_restore(theirs))
    capped = rate and data.name == "media"
    row.append(", ".join(fullness(stored, cost, rate) for cost in [backup, restore]) if capped else "")
    row.append(f"{max(backup.peak_mib, restore.peak_mib):.0f}")
    print(*row, sep="; ", file=sys.stderr)
    return row, counts


def network(datasets: list[Dataset], source: Path, scratch: Path) -> str:
    times, requests = [], {}
    for data in datasets:
        data.lay_out(0, source)
        gib = size_mib(source) / 1024
        with seaweed(scratch / "seaweed") as s3:
            for rate, round_trip in itertools.product(RATES_MBIT, ROUND_TRIPS_MS):
                row, counts = over_link(data, source, scratch, s3, round_trip, rate)
                times.append(row)
                requests[data.name] = [data.name, *(f"{counts.get(name, 0) / gib:,.0f}" for name in COUNTS)]
        remove(source)
    heading = [
        "Data",
        "Link",
        "Backup, s",
        "restic",
        "Ratio",
        "Restore, s",
        "restic",
        "Ratio",
        "Link full",
        "Peak, MiB",
    ]
    counted = ["For each GiB", "API", "S3 writes", "S3 reads", "Table reads", "Table writes", "Index writes"]
    return f"{table(heading, times)}\n{table(counted, list(requests.values()))}"

"""Importing a restic repository, against the time that restic takes to restore it."""

import json

from .inputs import Dataset
from .measure import Cost, check_same, remove
from .report import verdict
from .scale import Bench
from .tools import PASSPHRASE, Holdfast, Restic

#: Of the wall time of restic's restores.
IMPORT_TARGET = 1


class Importer(Holdfast):
    def env(self) -> dict[str, str]:
        return super().env() | {"RESTIC_PASSWORD": PASSPHRASE}


def importing(bench: Bench, data: Dataset) -> str:
    restic = Restic(bench.scratch / "restic", bench.source)
    restic.init()
    restores = []
    for stage in range(len(data.stages)):
        data.lay_out(stage, bench.source)
        restic.backup()
        restores.append(bench.median(restic.restore))
        remove(restic.target)

    imports = []
    for _ in range(bench.rounds):
        tool = Importer(bench.scratch / "holdfast", bench.source)
        tool.init()
        imports.append(tool.call("import", "restic", restic.vault))
    stored_mib, restic_mib = tool.stored_mib(), restic.stored_mib()
    remove(restic.folder)
    tool.restore()
    check_same(bench.source, tool.target)
    tool.call("backup", "--json", bench.source)
    new_bytes = json.loads(tool.printed.splitlines()[-1])["new_bytes"]
    remove(tool.folder)
    remove(bench.source)

    ours, theirs = Cost.median(imports), Cost.total(restores)
    return (
        f"`import restic` of {len(restores)} snapshots takes {ours.wall:.2f} s ({ours.cpu:.2f} s of CPU, "
        f"{ours.peak_mib:.0f} MiB), and restic restores them in {theirs.wall:.2f} s: "
        f"{ours.wall / theirs.wall:.2f} times as long ({verdict(ours.wall / theirs.wall, IMPORT_TARGET)}).\n"
        f"The vault has {stored_mib:.1f} MiB, and the repository {restic_mib:.1f} MiB. "
        f"The next backup finds {new_bytes} new bytes.\n"
    )

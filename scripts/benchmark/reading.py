"""What it costs to fetch one small file, and to search a long history."""

import json
import random

from .inputs import Dataset
from .measure import MIB, files_in, remove
from .report import verdict
from .scale import Bench

SNAPSHOTS = 100
EDITS = 5
READS_TARGET, FETCHED_TARGET_MIB, FIND_TARGET = 10, 10, 3


def reading(bench: Bench, data: Dataset) -> str:
    data.lay_out(0, bench.source)
    tool, chance = bench.fresh(bench.scratch), random.Random(6)
    files = [file for file in sorted(files_in(bench.source)) if file.suffix == ".c" and not file.is_symlink()]
    tool.backup()
    one = bench.median(lambda: tool.call("find", "Kconfig"))
    for number in range(1, SNAPSHOTS):
        for file in chance.sample(files, EDITS):
            with file.open("a") as edited:
                edited.write(f"/* edit {number} */\n")
        tool.backup()
    many = bench.median(lambda: tool.call("find", "Kconfig"))

    summaries = []
    for file in chance.sample([file for file in files if file.stat().st_size < 16 << 10], 10):
        tool.call("cat", "--json", f"latest:{file}")
        contents, _, summary = tool.printed.rstrip().rpartition("\n")
        if contents.strip() != file.read_text(errors="replace").strip():
            raise SystemExit(f"cat gave other bytes than {file} has")
        summaries.append(json.loads(summary))
    reads, fetched = (max(summary[name] for summary in summaries) for name in ["object_reads", "fetched_bytes"])
    remove(bench.source)
    remove(tool.folder)
    return (
        f"`cat` of a small file, at worst of 10, makes {reads} object reads ({verdict(reads, READS_TARGET)}) and "
        f"fetches {fetched / MIB:.1f} MiB ({verdict(fetched / MIB, FETCHED_TARGET_MIB)}).\n"
        f"`find` takes {one.wall:.2f} s over one snapshot and {many.wall:.2f} s over {SNAPSHOTS}: "
        f"{many.wall / one.wall:.2f} times as long ({verdict(many.wall / one.wall, FIND_TARGET)}).\n"
    )

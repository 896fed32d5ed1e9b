"""Writes a format fixture into a new folder, with the binary that HOLDFAST_BINARY names."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from support import Holdfast, change_sample, listing, write_sample

fixture = Path(sys.argv[1])
(fixture / "expected").mkdir(parents=True)
with tempfile.TemporaryDirectory() as scratch:
    source = Path(scratch, "source")
    holdfast = Holdfast(Path(scratch, "home"), Path(scratch, "vault"))
    (fixture / "recovery-key.txt").write_text(holdfast.init()["recovery_key"] + "\n")
    for tag, prepare in (("first", write_sample), ("second", change_sample)):
        prepare(source)
        rows = "".join(json.dumps(row) + "\n" for row in listing(source))
        snapshot = holdfast.backup(source, "--tag", tag)["snapshot"]
        (fixture / "expected" / f"{snapshot}.jsonl").write_text(rows)
    shutil.copytree(holdfast.vault, fixture / "vault", ignore=shutil.ignore_patterns("catalog.sqlite*", ".*"))

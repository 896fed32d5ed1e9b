"""The benchmark's command line."""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from . import inputs, report
from .compare import compare
from .history import history
from .importing import importing
from .network import network
from .reading import reading
from .scale import Bench, scale
from .tools import Holdfast, Tool, earlier, peers

PARTS = [*inputs.DATASETS, "history", "import", "reading", "scale", "network"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description="Prints Markdown. See docs/internals/benchmark.md.")
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="about an eighth of the data, once; for tuning")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--against", type=Path, metavar="BINARY", help="also run an earlier build of Holdfast")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", help="for the medians; default: 3")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="a tmpfs for the vaults and targets")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the comparison")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    # So that servers and scratch folders are cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    parts, rounds = args.parts or PARTS, args.rounds or (1 if args.quick else 3)
    if "cold" in parts and os.geteuid() != 0:
        raise SystemExit("the part `cold` empties the page cache, which only root may: name the other parts")
    built = Path(os.environ["HOLDFAST_BENCH_INPUTS"]).absolute()
    built.mkdir(parents=True, exist_ok=True)
    kinds: list[type[Tool]] = [Holdfast, *([] if args.alone else peers())]
    if args.against:
        kinds.append(earlier(args.against))
    print(f"{os.process_cpu_count()} cores, medians of {rounds}: {'; '.join(kind.version() for kind in kinds)}.\n")

    def dataset(name: str) -> inputs.Dataset:
        print(f"preparing {name}", file=sys.stderr)
        return inputs.DATASETS[name](built, args.quick)

    with tempfile.TemporaryDirectory(dir=built) as disk, tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        if datasets := [dataset(name) for name in inputs.DATASETS if name in parts]:
            print("".join(f"- {data.name}: {data.description}\n" for data in datasets))
            results = compare(datasets, kinds, rounds, Path(disk), Path(scratch))
            print(report.tables(results), flush=True)
            if args.chart:
                args.chart.write_text(report.chart(results))
        bench = Bench(Path(disk), Path(scratch), rounds, 10 if args.quick else 1)
        if "history" in parts:
            print(history(bench), flush=True)
        if "import" in parts:
            print(importing(bench, dataset("source")), flush=True)
        if "reading" in parts:
            print(reading(bench, dataset("source")), flush=True)
        if "scale" in parts:
            print(scale(bench, dataset("source"), dataset("media")), flush=True)
        if "network" in parts:
            # A quarter of the media fills a capped link for long enough.
            datasets = [dataset("source"), inputs.media(built, args.quick, shrink=4)]
            print(network(datasets, bench.source, bench.scratch), flush=True)


main()

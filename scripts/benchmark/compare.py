"""Holdfast and its peers, taking turns at every step so that all meet the same machine."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .inputs import Dataset
from .measure import Cost, check_same, empty_page_cache, measure, remove, touch_memory, warm
from .tools import Duplicity, Tool

STEPS_THAT_FILL_MEMORY = {"first backup", "restore"}


@dataclass
class Results:
    """One value for each round, by step and then by tool."""

    costs: defaultdict[str, dict[str, list[Cost]]] = field(default_factory=lambda: defaultdict(dict))
    sizes: defaultdict[str, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(dict))

    def median_costs(self) -> dict[str, dict[str, Cost]]:
        return {step: {t: Cost.median(costs) for t, costs in tools.items()} for step, tools in self.costs.items()}

    def median_sizes(self) -> dict[str, dict[str, float]]:
        return {step: {t: statistics.median(mib) for t, mib in tools.items()} for step, tools in self.sizes.items()}


def check_restored(tool: Tool) -> None:
    check_same(tool.source, tool.target)
    remove(tool.target)


def checked_restore(tool: Tool) -> Cost:
    cost = tool.restore()
    check_restored(tool)
    return cost


def one_round(data: Dataset, tools: list[Tool], source: Path, results: Results) -> None:
    def record(step: str, action: Callable[[Tool], Cost]) -> None:
        for tool in tools:
            if data.cold:
                empty_page_cache()
            elif step in STEPS_THAT_FILL_MEMORY:
                touch_memory(tool.folder, source)
            cost = action(tool)
            print(f"{data.name}, {step}: {tool.name()} {cost.wall:.2f} s", file=sys.stderr)
            results.costs[f"{data.name}, {step}"].setdefault(tool.name(), []).append(cost)

    def record_size(step: str) -> None:
        for tool in tools:
            results.sizes[f"{data.name}, {step}"].setdefault(tool.name(), []).append(tool.stored_mib())

    def lay_out(stage: int) -> None:
        data.lay_out(stage, source)
        if not data.cold:
            warm(source)

    lay_out(0)
    for tool in tools:
        tool.init()
    record("first backup", Tool.backup)
    if not data.cold:
        record_size("after one backup")
    if data.name in ("source", "cold"):
        record("unchanged", Tool.backup)

    later: dict[Tool, list[Cost]] = {tool: [] for tool in tools}
    for stage in range(1, len(data.stages)):
        lay_out(stage)
        for tool in tools:
            later[tool].append(tool.backup())
    if len(data.stages) > 1:
        record("second backup" if len(data.stages) == 2 else "later backups", lambda tool: Cost.total(later[tool]))
        record_size("after all backups")
    if not data.cold:
        record("restore", checked_restore)
        return

    # Holdfast ends only once the files are on the disk. A peer may leave them in memory, for `sync` to write.
    with_sync: dict[Tool, Cost] = {}

    def restore_then_sync(tool: Tool) -> Cost:
        cost = tool.restore()
        with_sync[tool] = Cost.total([cost, measure(["sync"], {})[0]])
        check_restored(tool)
        return cost

    record("restore", restore_then_sync)
    record("restore and sync", with_sync.__getitem__)


def compare(datasets: list[Dataset], kinds: list[type[Tool]], rounds: int, disk: Path, scratch: Path) -> Results:
    results, source = Results(), disk / "source"
    for data in datasets:
        parent = disk if data.cold else scratch
        for number in range(rounds):
            tools = [kind(parent / kind.name(), source) for kind in kinds if kind is not Duplicity or data.scattered]
            turn = number % len(tools)
            one_round(data, tools[turn:] + tools[:turn], source, results)
            for tool in tools:
                remove(tool.folder)
        remove(source)
    return results

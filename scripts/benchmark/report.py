"""The results as Markdown tables and a chart."""

from collections.abc import Iterator, Mapping, Sequence

from .compare import Results

US = "holdfast"
EARLIER = "earlier"
#: Of the best peer's wall time.
TIME_TARGETS = {
    "source, first backup": 0.65,
    "source, unchanged": 0.7,
    "source, later backups": 0.4,
    "source, restore": 0.7,
    "image, first backup": 0.55,
    "image, second backup": 0.4,
    "image, restore": 0.6,
    "media, first backup": 0.6,
    "media, restore": 0.6,
    "database, restore": 1,
    "dump, restore": 1,
    "mailbox, restore": 1,
    "cold, first backup": 0.6,
    "cold, unchanged": 0.7,
    "cold, restore": 0.65,
}
#: Of restic's size.
SIZE_TARGETS = {
    "source, after one backup": 0.78,
    "source, after all backups": 0.58,
    "image, after all backups": 0.75,
    "database, after all backups": 0.3,
    "dump, after all backups": 0.3,
}
#: Of duplicity's size.
DUPLICITY_TARGETS = {"database, after all backups": 1, "dump, after all backups": 1}
MEMORY_TARGET_MIB = 128

Figures = Mapping[str, Mapping[str, float]]


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def verdict(figure: float, target: float | None) -> str:
    return "" if target is None else f"{target:g}: {'met' if figure <= target else '**missed**'}"


def comparison(title: str, figures: Figures, digits: int, targets: Mapping[str, float], peer: str | None = None) -> str:
    """The ratio is to `peer`, or else to the best peer of each row. An earlier build is not a peer."""
    names = list(dict.fromkeys(name for by_tool in figures.values() for name in by_tool))
    rows = []
    for step, by_tool in figures.items():
        row = [step, *(f"{by_tool[name]:.{digits}f}" if name in by_tool else "" for name in names)]
        others = [figure for name, figure in by_tool.items() if name not in (US, EARLIER) and peer in (None, name)]
        ratio = by_tool[US] / min(others) if others else None
        rows.append(row + (["", ""] if ratio is None else [f"{ratio:.2f}", verdict(ratio, targets.get(step))]))
    return table([title, *names, f"Ratio to {peer or 'the best'}", "Target"], rows)


def column(results: Results, name: str) -> Figures:
    costs = results.median_costs()
    return {step: {tool: getattr(cost, name) for tool, cost in tools.items()} for step, tools in costs.items()}


def against_duplicity(sizes: Figures) -> Iterator[str]:
    for step, target in DUPLICITY_TARGETS.items():
        if "duplicity" in sizes.get(step, {}):
            ratio = sizes[step][US] / sizes[step]["duplicity"]
            yield f"{step}: {ratio:.2f} of duplicity's size (target {verdict(ratio, target)}).\n"


def tables(results: Results) -> str:
    peak = max(cost.peak_mib for tools in results.costs.values() for cost in tools[US])
    sizes = results.median_sizes()
    return "\n".join(
        [
            comparison("Wall time, s", column(results, "wall"), 2, TIME_TARGETS),
            comparison("Stored, MiB", sizes, 1, SIZE_TARGETS, "restic"),
            *against_duplicity(sizes),
            comparison("CPU time, s", column(results, "cpu"), 2, {}),
            comparison("Peak memory, MiB", column(results, "peak_mib"), 0, {}),
            f"Holdfast's highest peak in any run was {peak:.0f} MiB (target {verdict(peak, MEMORY_TARGET_MIB)}).\n",
        ]
    )


def chart(results: Results) -> str:
    """An SVG with a group of bars for each step, scaled to its longest."""
    groups = [(step, figures, "s", 2) for step, figures in column(results, "wall").items() if step in TIME_TARGETS]
    groups += [
        (f"stored: {step}", mib, "MiB", 0) for step, mib in results.median_sizes().items() if step in SIZE_TARGETS
    ]
    height = 16 * max(len(figures) for _, figures, _, _ in groups) + 36
    shapes = []
    for number, (title, figures, unit, digits) in enumerate(groups):
        x, y = 16 + 300 * (number % 3), 24 + height * (number // 3)
        shapes.append(f'<text x="{x}" y="{y}" font-weight="bold">{title}</text>')
        for tool, figure in figures.items():
            y += 16
            width, colour = 150 * figure / max(figures.values()), "#0a6ebd" if tool == US else "#b4bcc4"
            shapes.append(f'<text x="{x}" y="{y}">{tool}</text>')
            shapes.append(f'<rect x="{x + 64}" y="{y - 10}" width="{width:.1f}" height="12" fill="{colour}"/>')
            shapes.append(f'<text x="{x + 68 + width:.1f}" y="{y}">{figure:.{digits}f} {unit}</text>')
    size = f'width="916" height="{height * -(-len(groups) // 3)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">'
    title = "<title>Wall time and size of Holdfast and its peers. Shorter is better.</title>"
    return "\n".join([start, title, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])

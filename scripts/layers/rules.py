"""The rules of the project's order. Each function returns a line for each fault."""

import re
import tomllib
from pathlib import Path

from .imports import Crate

# The folders of functions/control/src, lowest first. A file may use only its own layer and those before it.
CONTROL_LAYERS = ["base", "storage", "nouns", "rules", "workflows", "api"]
# A method hides which file a caller depends on, so only the layer that defines these may give them methods.
SHARED_TYPES = re.compile(r"^impl(?:<[^>]*>)? (Store|Vault|Tx)\b[^{]*\{", re.MULTILINE)
PRODUCT_CRATES = ["protocol", "plumbing", "ssh", "web", "agent/*", "functions/*"]


def check_project(root: Path) -> list[str]:
    folders = sorted(folder for pattern in PRODUCT_CRATES for folder in root.glob(pattern))
    faults = check_control_layers(root / "functions/control/src")
    for folder in folders:
        faults += check_cycles(folder / "src")
        if folder.parent.name != "agent":
            faults += check_no_agent(root, folder)
    return [fault.replace(f"{root}/", "") for fault in faults]


def check_control_layers(source: Path) -> list[str]:
    def layer(file: Path) -> int:
        """The crate's root is above them all."""
        top = file.relative_to(source).parts[0]
        return CONTROL_LAYERS.index(top) if top in CONTROL_LAYERS else len(CONTROL_LAYERS)

    faults = []
    for file, used in Crate(source).uses().items():
        if layer(file) == len(CONTROL_LAYERS) and file != source / "lib.rs":
            faults.append(f"{file} is in none of the layers {', '.join(CONTROL_LAYERS)}")
        faults += [f"{file} uses {other}, which is above it" for other in sorted(used) if layer(other) > layer(file)]
        if layer(file) != CONTROL_LAYERS.index("storage"):
            for name in SHARED_TYPES.findall(file.read_text()):
                faults.append(f"{file} adds methods to {name}; write functions that take what they need")
    return faults


def check_cycles(source: Path) -> list[str]:
    graph = Crate(source).uses()

    def reachable(start: Path) -> set[Path]:
        found: set[Path] = set()
        waiting = [start]
        while waiting:
            new = graph[waiting.pop()] - found
            found |= new
            waiting += new
        return found

    reach = {file: reachable(file) for file in graph}
    cycles = {frozenset(other for other in reach[file] if file in reach[other]) for file in graph}
    faults = []
    for cycle in sorted((cycle for cycle in cycles if cycle), key=min):
        faults.append(f"these files use each other in a cycle; move what they share to a file of its own in {source}:")
        for file in sorted(cycle):
            used = (str(other.relative_to(source)) for other in sorted(graph[file] & cycle))
            faults.append(f"  {file.relative_to(source)} uses {', '.join(used)}")
    return faults


def check_no_agent(root: Path, folder: Path) -> list[str]:
    """Only the crates under agent/ can decrypt, so no other may link one."""
    workspace = tomllib.loads((root / "Cargo.toml").read_text())["workspace"]["dependencies"]
    manifest = tomllib.loads((folder / "Cargo.toml").read_text())
    faults = []
    for section in [manifest, *manifest.get("target", {}).values()]:
        for name, own in section.get("dependencies", {}).items():
            declared = workspace.get(name, own)
            if isinstance(declared, dict) and "agent" in Path(declared.get("path", "")).parts:
                faults.append(f"{folder} depends on {name}, which can decrypt")
    return faults

"""Writes the instruction reference in Markdown: `python -m tools.reference [DIRECTORY] [--arch ...]`."""

from __future__ import annotations

import argparse
from pathlib import Path

from sassmith.report.reference import groups, meaning_of, reference_text
from sassmith.targets import TARGETS


def write_pages(directory: Path, target: str) -> int:
    """An index and a page for each mnemonic. Returns how many mnemonics there are."""
    directory.mkdir(parents=True, exist_ok=True)
    index = [f"# The instructions of {target}"]
    found = groups(target)
    for group, mnemonics in found.items():
        index += ["", f"## {group}", "", "| mnemonic | meaning |", "| --- | --- |"]
        for mnemonic in mnemonics:
            meaning = meaning_of(mnemonic, target).replace("|", r"\|")
            index.append(f"| [{mnemonic}]({mnemonic}.md) | {meaning} |")
            (directory / f"{mnemonic}.md").write_text(reference_text(mnemonic, target, bits=True), "utf-8")
    (directory / "README.md").write_text("\n".join([*index, ""]), "utf-8")
    return sum(map(len, found.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=Path("build/reference"))
    parser.add_argument("--arch", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    for target in arguments.arch:
        count = write_pages(arguments.directory / target, target)
        print(f"{arguments.directory / target / 'README.md'}: {count} mnemonics")


if __name__ == "__main__":
    main()

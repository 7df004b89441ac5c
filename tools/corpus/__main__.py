"""Build the corpus: `python -m tools.corpus [PART...]`. What exists already is kept."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from elftools.elf.elffile import ELFFile

from sassmith.diagnostics import SassmithError
from tools.corpus import TARGETS, cases, cubins, headers, libraries, newest, ptx, suite_part, triton_part

BUILDERS: dict[str, Callable[[Sequence[str]], None]] = {
    **{part: partial(libraries.build, part) for part in libraries.LIBRARIES},
    "cases": cases.build,
    "ptx": ptx.build,
    "triton": triton_part.build,
    "suite": suite_part.build,
    "newest": newest.build,
    "cub": headers.build_cub,
    "cutlass": headers.build_cutlass,
}


def count_instructions(cubin: Path) -> int:
    codec = TARGETS[cubin.parent.name].codec
    with cubin.open("rb") as stream:
        sections = ELFFile(stream).iter_sections("SHT_PROGBITS")
        return sum(codec.count_in(s["sh_size"]) or 0 for s in sections if s.name.startswith(".text."))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.corpus", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(BUILDERS)} (default: all)")
    parser.add_argument("--count", action="store_true", help="count instructions instead of cubins")
    parser.add_argument("--target", action="append", choices=TARGETS, help="all by default")
    options = parser.parse_args(arguments)
    targets = options.target or tuple(TARGETS)
    for part in options.parts:
        if part not in BUILDERS:
            parser.error(f"there is no part {part!r}; the parts are {', '.join(BUILDERS)}")
    print(f"{'instructions' if options.count else 'cubins':<12}", *(f"{target:>11}" for target in targets))
    for part in options.parts or BUILDERS:
        try:
            BUILDERS[part](targets)
        except SassmithError as error:
            print(error, file=sys.stderr)
            return 2
        found = [cubins(target, [part]) for target in targets]
        counts = [sum(map(count_instructions, paths)) if options.count else len(paths) for paths in found]
        print(f"{part:<12}", *(f"{count:>11,}" for count in counts), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())

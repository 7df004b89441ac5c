"""The `cases` part: small sources, compiled in every way that changes the shape of a cubin."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.corpus.compilers import (
    OLDEST,
    PTXAS_11,
    PTXAS_12,
    SOURCES,
    OldPtxas,
    fits,
    is_worth_compiling,
    newest_supported,
    to_cubin,
    to_ptx,
)
from tools.corpus.workspace import cubin_path, make
from tools.toolkits import BEFORE_VOLTA, NEWEST, VOLTA, find_tool, toolkit_for

PART = "cases"
CASES = Path(__file__).resolve().parents[2] / "tests" / "cases"
FEATURES = SOURCES / "features.cu"
CARRY_CHAINS = CASES.parents[1] / "examples" / "modular_product_ptx.cu"
FEATURE_LEVELS = ("sm_75", "sm_80", "sm_90")


@dataclass(frozen=True, slots=True)
class Variant:
    """One nvcc option, as the options that nvcc gives to its two stages."""

    suffix: str
    front_end: tuple[str, ...] = ()
    ptxas: tuple[str, ...] = ()


PLAIN = Variant("")
RELOCATABLE = Variant(".rdc", ("-rdc=true",), ("--compile-only",))
VARIANTS = (
    PLAIN,
    RELOCATABLE,
    Variant(".lineinfo", ("-lineinfo",), ("-lineinfo",)),
    Variant(".debug", ("-G",), ("-g", "--dont-merge-basicblocks", "--return-at-end")),
    Variant(".O0", (), ("-O0",)),
)
OLD_PTXAS = (PTXAS_11, PTXAS_12)


def build(targets: Sequence[str]) -> None:
    targets = [target for target in targets if is_worth_compiling(target, OLDEST)]
    sources = [*sorted(CASES.glob("*.cu")), *sorted(CASES.glob("*.ptx")), FEATURES, CARRY_CHAINS]
    for source in sources:
        for target in targets:
            for variant in VARIANTS:
                _compile(source, target, variant)
            for old in OLD_PTXAS:
                if re.fullmatch(old.targets, target):
                    _compile(source, target, PLAIN, old)
    for target in targets:
        if target != VOLTA:  # nvlink 13 does not know it
            _link(target)
        # The older ELF dialect has relocations and line tables of its own. Of features.cu only the
        # relocatable build is added, since ptxas 11.8 crashes on it with -lineinfo for sm_90.
        for old in OLD_PTXAS:
            if re.fullmatch(old.targets, target):
                _compile(FEATURES, target, RELOCATABLE, old)
                for variant in VARIANTS:
                    _compile(CASES / "calls.cu", target, variant, old)


def _ptx(source: Path, target: str, variant: Variant) -> Path:
    if source.suffix == ".ptx":
        return source
    minimum = newest_supported(target, FEATURE_LEVELS) if source == FEATURES else OLDEST
    if toolkit_for(target) is NEWEST or target in BEFORE_VOLTA:  # their users have no other front end
        minimum = target
    name = source.stem + (variant.suffix if variant.front_end else "")
    unknown = ("-D__maxnreg__(n)=",) if target in BEFORE_VOLTA else ()  # CUDA 11.8 lacks it
    return to_ptx(PART, name, source, minimum, *variant.front_end, *unknown)


def _compile(source: Path, target: str, variant: Variant, old: OldPtxas | None = None) -> None:
    ptx = _ptx(source, target, variant)
    if fits(ptx.read_text(), target):
        name = source.stem + (old.suffix if old else "") + variant.suffix
        to_cubin(PART, target, name, ptx, *variant.ptxas, old=old)


def _link(target: str) -> None:
    sources = (FEATURES, SOURCES / "elsewhere.cu", CASES / "calls.cu")
    for source in sources:
        _compile(source, target, RELOCATABLE)
    units = [cubin_path(PART, target, source.stem + RELOCATABLE.suffix) for source in sources]
    nvlink = find_tool("nvcc", target).with_name("nvlink")
    make(cubin_path(PART, target, "linked"), nvlink, f"-arch={target}", *units)

"""The `cases` part: small sources, compiled in every way that changes the shape of a cubin."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.corpus.compilers import SOURCES, is_worth_compiling, newest_supported, to_cubin, to_ptx
from tools.corpus.wheels import Wheel
from tools.corpus.workspace import cubin_path, make, work_path

PART = "cases"
OLDEST = "sm_75"
CASES = Path(__file__).resolve().parents[2] / "tests" / "cases"
FEATURES = SOURCES / "features.cu"
FEATURE_LEVELS = ("sm_75", "sm_80", "sm_90")


@dataclass(frozen=True, slots=True)
class Variant:
    """One nvcc option, as the options that nvcc gives to its two stages."""

    suffix: str
    front_end: tuple[str, ...] = ()
    ptxas: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class OldPtxas:
    suffix: str
    wheel: Wheel
    ptx_version: str
    targets: str
    """A regular expression for those that it knows."""


PLAIN = Variant("")
RELOCATABLE = Variant(".rdc", ("-rdc=true",), ("--compile-only",))
VARIANTS = (
    PLAIN,
    RELOCATABLE,
    Variant(".lineinfo", ("-lineinfo",), ("-lineinfo",)),
    Variant(".debug", ("-G",), ("-g", "--dont-merge-basicblocks", "--return-at-end")),
    Variant(".O0", (), ("-O0",)),
)
OLD_PTXAS = (
    OldPtxas(
        ".ptxas118", Wheel("nvidia-cuda-nvcc-cu11", "11.8.89", "*/bin/ptxas"), "7.8", "sm_(7.|8[0679]|90)"
    ),
    OldPtxas(".ptxas129", Wheel("nvidia-cuda-nvcc-cu12", "12.9.86", "*/bin/ptxas"), "8.8", "sm_(?!88|110).*"),
)


def build(targets: Sequence[str]) -> None:
    targets = [target for target in targets if is_worth_compiling(target, OLDEST)]
    sources = [*sorted(CASES.glob("*.cu")), *sorted(CASES.glob("*.ptx")), FEATURES]
    for source in sources:
        for target in targets:
            for variant in VARIANTS:
                _compile(source, target, variant)
            for old in OLD_PTXAS:
                if re.fullmatch(old.targets, target):
                    _compile_with_old(source, target, old, PLAIN)
    for target in targets:
        _link(target)
        # The older ELF dialect has relocations and line tables of its own. Of features.cu only the
        # relocatable build is added, since ptxas 11.8 crashes on it with -lineinfo for sm_90.
        for old in OLD_PTXAS:
            if re.fullmatch(old.targets, target):
                _compile_with_old(FEATURES, target, old, RELOCATABLE)
                for variant in VARIANTS:
                    _compile_with_old(CASES / "calls.cu", target, old, variant)


def _ptx(source: Path, target: str, variant: Variant) -> Path:
    if source.suffix == ".ptx":
        return source
    minimum = newest_supported(target, FEATURE_LEVELS) if source == FEATURES else OLDEST
    name = source.stem + (variant.suffix if variant.front_end else "")
    return to_ptx(PART, name, source, minimum, *variant.front_end)


def _compile(source: Path, target: str, variant: Variant) -> Path:
    return to_cubin(PART, target, source.stem + variant.suffix, _ptx(source, target, variant), *variant.ptxas)


def _compile_with_old(source: Path, target: str, old: OldPtxas, variant: Variant) -> None:
    name = source.stem + old.suffix + variant.suffix
    if cubin_path(PART, target, name).exists():
        return
    text = _ptx(source, target, variant).read_text()
    lowered = work_path(PART, f"{name}.ptx")
    lowered.write_text(re.sub(r"(?m)^\.version .*", f".version {old.ptx_version}", text))
    ptxas = old.wheel.unpacked() / "nvidia/cuda_nvcc/bin/ptxas"
    to_cubin(PART, target, name, lowered, *variant.ptxas, ptxas=ptxas)


def _link(target: str) -> None:
    sources = (FEATURES, SOURCES / "elsewhere.cu", CASES / "calls.cu")
    units = [_compile(source, target, RELOCATABLE) for source in sources]
    make(cubin_path(PART, target, "linked"), "nvlink", f"-arch={target}", *units)

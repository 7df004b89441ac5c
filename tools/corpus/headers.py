"""The `cub` and `cutlass` parts: kernels instantiated from open-source template libraries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.corpus.compilers import SOURCES, fits, is_worth_compiling, newest_supported, to_cubin, to_ptx
from tools.corpus.wheels import Wheel
from tools.corpus.workspace import cubin_path
from tools.toolkits import BEFORE_VOLTA

CUTLASS = Wheel("nvidia-cutlass", "4.2.0.0", "cutlass_library/source/include/*")

# Each source, with the targets at which its PTX changes.
CUB_SOURCES = {"cub_algorithms": ("sm_75", "sm_80", "sm_90"), "libcudacxx": ("sm_75", "sm_80", "sm_90")}
CUTLASS_SOURCES = {"cutlass_gemms": ("sm_75", "sm_80", "sm_89"), "cutlass_hopper": ("sm_90a",)}


def build_cub(targets: Sequence[str]) -> None:
    for name, target, level in _missing("cub", CUB_SOURCES, targets):
        _compile("cub", name, target, level)


def build_cutlass(targets: Sequence[str]) -> None:
    for name, target, level in _missing("cutlass", CUTLASS_SOURCES, targets):
        include = CUTLASS.unpacked() / "cutlass_library/source/include"
        _compile("cutlass", name, target, level, "--expt-relaxed-constexpr", "-I", include)


def _missing(
    part: str, sources: Mapping[str, tuple[str, ...]], targets: Sequence[str]
) -> list[tuple[str, str, str]]:
    return [
        (name, target, newest_supported(target, levels))
        for name, levels in sources.items()
        for target in targets
        if target not in BEFORE_VOLTA
        and is_worth_compiling(target, levels[0])
        and not cubin_path(part, target, name).exists()
    ]


def _compile(part: str, name: str, target: str, level: str, *options: str | Path) -> None:
    ptx = to_ptx(part, name, SOURCES / f"{name}.cu", level, "-DNDEBUG", *options)
    if fits(ptx.read_text(), target):
        to_cubin(part, target, name, ptx)

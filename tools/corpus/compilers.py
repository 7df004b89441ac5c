"""CUDA C++ to PTX and PTX to cubins. The first step is the slow one, so targets share its result."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tools.corpus.wheels import Wheel
from tools.corpus.workspace import cubin_path, make, scratch, work_path
from tools.toolkits import BEFORE_VOLTA, VOLTA, find_tool

SOURCES = Path(__file__).parent / "sources"
OLDEST = "sm_75"
"""The oldest target that nvcc 13 writes PTX for. Volta's code is that PTX, put through ptxas 12.9."""
_NOT_ON_VOLTA = re.compile(
    r"(ld|mov)matrix|tanh|ex2\.approx\.f16|\.m16n8k8|\.m8n8k(16|32|128)|mma\S*\.[su]8|wmma\S*\.s32|L2::\d+B"
    r"|cvt\.pack"
)
_NEW_IN_VOLTA = re.compile(r"\bw?mma\.|L1::|\.(acquire|release|relaxed)\b")


@dataclass(frozen=True, slots=True)
class OldPtxas:
    suffix: str
    wheel: Wheel
    ptx_version: str
    targets: str
    """A regular expression for those that it knows."""


PTXAS_11 = OldPtxas(
    ".ptxas118", Wheel("nvidia-cuda-nvcc-cu11", "11.8.89", "*/bin/ptxas"), "7.8", "sm_(7.|8[0679]|90)"
)
PTXAS_12 = OldPtxas(
    ".ptxas129", Wheel("nvidia-cuda-nvcc-cu12", "12.9.86", "*/bin/ptxas"), "8.8", "sm_(?!3|88|107|110).*"
)


def capability(target: str) -> int:
    """90 for sm_90 and sm_90a."""
    return int(target.removeprefix("sm_").rstrip("af"))


def supports(target: str, minimum: str) -> bool:
    """Whether PTX written for `minimum` compiles for `target`.

    That of an "a" target suits no other, and that of an "f" target the variants of its family.
    """
    if minimum.endswith("a"):
        return target == minimum
    if minimum.endswith("f") and (target[-1] not in "af" or target[:-2] != minimum[:-2]):
        return False
    return minimum == OLDEST or capability(target) >= capability(minimum)


def fits(ptx: str, target: str) -> bool:
    """Whether PTX for a minimum that the target supports has nothing that came after the target."""
    if target in BEFORE_VOLTA and _NEW_IN_VOLTA.search(ptx):
        return False
    return capability(target) >= capability(OLDEST) or not _NOT_ON_VOLTA.search(ptx)


def is_worth_compiling(target: str, minimum: str) -> bool:
    """From sm_100 on, a variant gets only the code that its plain target does not take."""
    is_variant = target[-1] in "af" and capability(target) >= 100
    return supports(target, minimum) and (minimum[-1] in "af" or not is_variant)


def newest_supported(target: str, candidates: tuple[str, ...]) -> str:
    return max((c for c in candidates if supports(target, c)), key=lambda c: (capability(c), c))


def to_ptx(part: str, name: str, source: Path, minimum: str, *options: str | Path) -> Path:
    output = work_path(part, f"{name}.{minimum}.ptx")
    return make(
        output, find_tool("nvcc", minimum), "-ptx", "-std=c++17", f"-arch={minimum}", *options, source
    )


def to_cubin(
    part: str, target: str, name: str, ptx: Path, *options: str, old: OldPtxas | None = None
) -> Path:
    cubin = cubin_path(part, target, name)
    old = old or (PTXAS_12 if target == VOLTA else PTXAS_11 if target in BEFORE_VOLTA else None)
    if cubin.exists():
        return cubin
    if old is None:
        return make(cubin, find_tool("ptxas", target), f"-arch={target}", *options, ptx)
    with scratch() as folder:
        lowered = folder / ptx.name
        lowered.write_text(_lower_ptx(ptx.read_text(), old.ptx_version, target))
        ptxas = old.wheel.unpacked() / "nvidia/cuda_nvcc/bin/ptxas"
        return make(cubin, ptxas, f"-arch={target}", *options, lowered)


def _lower_ptx(text: str, version: str, target: str) -> str:
    """The same PTX under a header that an older ptxas accepts."""
    if capability(target) < capability(OLDEST):
        text = text.replace(f".target {OLDEST}", f".target {target}")
    return re.sub(r"(?m)^\.version .*", f".version {version}", text)

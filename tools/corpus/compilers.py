"""CUDA C++ to PTX and PTX to cubins. The first step is the slow one, so targets share its result."""

from __future__ import annotations

from pathlib import Path

from tools.corpus.workspace import cubin_path, make, work_path

SOURCES = Path(__file__).parent / "sources"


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
    return capability(target) >= capability(minimum)


def is_worth_compiling(target: str, minimum: str) -> bool:
    """From sm_100 on, a variant gets only the code that its plain target does not take."""
    is_variant = target[-1] in "af" and capability(target) >= 100
    return supports(target, minimum) and (minimum[-1] in "af" or not is_variant)


def newest_supported(target: str, candidates: tuple[str, ...]) -> str:
    return max((c for c in candidates if supports(target, c)), key=lambda c: (capability(c), c))


def to_ptx(part: str, name: str, source: Path, minimum: str, *options: str | Path) -> Path:
    output = work_path(part, f"{name}.{minimum}.ptx")
    return make(output, "nvcc", "-ptx", "-std=c++17", f"-arch={minimum}", *options, source)


def to_cubin(
    part: str, target: str, name: str, ptx: Path, *options: str, ptxas: str | Path = "ptxas"
) -> Path:
    return make(cubin_path(part, target, name), ptxas, f"-arch={target}", *options, ptx)

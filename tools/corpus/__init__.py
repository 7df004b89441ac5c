"""Real and generated machine code to learn from and test on. `python -m tools.corpus` builds it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sassmith.targets import TARGETS

__all__ = ["HELD_OUT_PARTS", "ROOT", "SEED_PARTS", "TARGETS", "cubins"]

ROOT = (Path(__file__).parents[2] / ".corpus").resolve()

SEED_PARTS = ("torch", "cases", "ptx", "triton", "cub", "cutlass")
"""What the instruction tables and the machine model may learn from."""

HELD_OUT_PARTS = ("bitsandbytes", "torchvision", "cupy", "suite", "newest")
"""For tests only, so that they measure how well the tables cover code that they have not seen."""


def cubins(target: str | None = None, parts: Iterable[str] | None = None) -> list[Path]:
    """The cubins built so far, as `ROOT/<part>/<target>/<name>.cubin`, in a fixed order.

    `target` is matched exactly: sm_90 leaves out sm_90a. A name that ends in `.O0` or `.debug` is
    unoptimised code, whose control codes say nothing about the shortest safe stall.
    """
    known = SEED_PARTS + HELD_OUT_PARTS
    chosen = known if parts is None else tuple(parts)
    if unknown := [part for part in chosen if part not in known]:
        raise ValueError(f"the corpus has no part {unknown[0]!r}; its parts are {', '.join(known)}")
    if target not in (None, *TARGETS):
        raise ValueError(f"the corpus has no target {target!r}; its targets are {', '.join(TARGETS)}")
    return [path for part in chosen for path in sorted((ROOT / part).glob(f"{target or '*'}/*.cubin"))]

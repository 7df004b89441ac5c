"""The `newest` part: the small sources as the newest nvcc builds them, front end included."""

from __future__ import annotations

from collections.abc import Sequence

from tools.corpus.cases import CASES, FEATURES
from tools.corpus.compilers import OLDEST, is_worth_compiling
from tools.corpus.workspace import cubin_path, make
from tools.toolkits import BEFORE_VOLTA, NEWEST, VOLTA

PART = "newest"
VARIANTS = {
    "": (),
    ".rdc": ("-rdc=true",),
    ".lineinfo": ("-lineinfo",),
    ".debug": ("-G",),
    ".O0": ("-Xptxas", "-O0"),
}
"""nvcc's options, by the suffix of the cubin's name."""


def build(targets: Sequence[str]) -> None:
    targets = [
        each for each in targets if each not in (*BEFORE_VOLTA, VOLTA) and is_worth_compiling(each, OLDEST)
    ]
    for source in (*sorted(CASES.glob("*.cu")), *sorted(CASES.glob("*.ptx")), FEATURES):
        for target in targets:
            for suffix, options in VARIANTS.items():
                cubin = cubin_path(PART, target, source.stem + suffix)
                make(cubin, NEWEST.find_tool("nvcc"), "-cubin", f"-arch={target}", *options, source)

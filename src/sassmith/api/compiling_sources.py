"""Compiles a source, with any inline SASS in it, to a cubin. This loads little, and works for any target."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TextIO

from sassmith import toolkit
from sassmith.inline.ptx import MACRO
from sassmith.inline.ptxas import run_with_blocks


def compile_to_cubin(
    source: str | os.PathLike[str], target: str, options: Sequence[str], log: TextIO | None
) -> bytes:
    return toolkit.compile_file(source, target, [f"-D{MACRO}", *options], log=log, ptxas=run_with_blocks)

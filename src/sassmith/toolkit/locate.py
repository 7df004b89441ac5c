"""Find the programs of the CUDA toolkit."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Literal

from sassmith.diagnostics import SassmithError
from sassmith.targets import TARGETS

_EXTRA = 130
Tool = Literal["nvcc", "ptxas", "nvdisasm", "cuobjdump"]


def find_tool(name: Tool) -> Path:
    """The path of a tool: from NVIDIA's wheels (the `cuda` extra), or else CUDA_HOME, or else PATH."""
    found = _ask_pathfinder(name) or _in_cuda_home(name) or shutil.which(name)
    if found is None:
        raise SassmithError(
            f"{name} was not found; install sassmith with its `cuda` extra, "
            "put a CUDA toolkit on PATH, or set CUDA_HOME"
        )
    return Path(found)


def find_build_nvcc() -> Path:
    """The nvcc for a user's build: their own, from CUDA_HOME or else PATH, before that of the wheels."""
    return Path(_in_cuda_home("nvcc") or shutil.which("nvcc") or find_tool("nvcc"))


def release_needed(target: str) -> str | None:
    """A release of CUDA that compiles for the target, if that of the `cuda` extra does not."""
    version = TARGETS[target].cubin.api_version if target in TARGETS else _EXTRA
    return None if version == _EXTRA else f"{version // 10}.{version % 10}"


def _ask_pathfinder(name: Tool) -> str | None:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:
        return None
    found: str | None = find_nvidia_binary_utility(name)
    return found


def _in_cuda_home(name: Tool) -> str | None:
    home = os.environ.get("CUDA_HOME")
    return shutil.which(name, path=Path(home, "bin")) if home else None

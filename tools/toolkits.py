"""NVIDIA's tools for any target. CUDA 13 dropped sm_70, so `make cuda-12` installs 12.9 beside it."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sassmith import toolkit
from sassmith.diagnostics import SassmithError
from sassmith.toolkit.locate import Tool

VOLTA = "sm_70"
CUDA_12 = Path(__file__).parents[1] / "build" / "cuda-12" / "bin"


def find_tool(name: Tool, target: str) -> Path:
    if target != VOLTA:
        return toolkit.find_tool(name)
    if not (CUDA_12 / name).exists():
        raise SassmithError(f"{VOLTA} needs the {name} of CUDA 12; run `make cuda-12`")
    return CUDA_12 / name


def compile_file(source: Path, target: str, options: Sequence[str] = ()) -> bytes:
    if target != VOLTA:
        return toolkit.compile_file(source, target, options)
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "out.cubin")
        command = [str(find_tool("nvcc", target)), "-cubin", f"-arch={target}", "-Wno-deprecated-gpu-targets"]
        subprocess.run([*command, *options, source, "-o", cubin], check=True)
        return cubin.read_bytes()

"""NVIDIA's tools for any target.

The `cuda` extra is CUDA 13.0, which dropped all before sm_75 and does not know sm_107. `make cuda-11`,
`make cuda-12` and `make cuda-13.5` install the toolkits that compile for those.
"""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sassmith import toolkit
from sassmith.diagnostics import SassmithError
from sassmith.targets.names import gpu_of
from sassmith.toolkit.locate import Tool

VOLTA = "sm_70"
BEFORE_VOLTA = ("sm_35", "sm_37", "sm_50", "sm_52", "sm_53", "sm_60", "sm_61", "sm_62")
_BUILD = Path(__file__).parents[1] / "build"


@dataclass(frozen=True, slots=True)
class Toolkit:
    name: str
    """The Makefile's target, and the folder in `build`."""
    programs: str

    def exists(self) -> bool:
        return (_BUILD / self.name / self.programs).is_dir()

    def find_tool(self, name: Tool) -> Path:
        if not self.exists():
            raise SassmithError(f"the {name} of {self.name} is not installed; run `make {self.name}`")
        return _BUILD / self.name / self.programs / name

    def compile_file(self, source: Path, target: str, options: Sequence[str] = ()) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            cubin = Path(folder, "out.cubin")
            command = [
                str(self.find_tool("nvcc")),
                "-cubin",
                f"-arch={target}",
                "-Wno-deprecated-gpu-targets",
            ]
            subprocess.run([*command, *options, source, "-o", cubin], check=True)
            return cubin.read_bytes()


CUDA_11 = Toolkit("cuda-11", "bin")
CUDA_12 = Toolkit("cuda-12", "bin")
NEWEST = Toolkit("cuda-13.5", "nvidia/cu13/bin")
TOOLKIT_OF = {**dict.fromkeys(BEFORE_VOLTA, CUDA_11), VOLTA: CUDA_12, "sm_107": NEWEST}


def toolkit_for(target: str) -> Toolkit | None:
    """The toolkit that compiles for the target, or None if the `cuda` extra does."""
    return TOOLKIT_OF.get(gpu_of(target))


def find_tool(name: Tool, target: str) -> Path:
    return (toolkit_for(target) or toolkit).find_tool(name)


def compile_file(source: Path, target: str, options: Sequence[str] = ()) -> bytes:
    return (toolkit_for(target) or toolkit).compile_file(source, target, options)

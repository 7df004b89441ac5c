"""Compile each workload to a cubin that holds its kernel alone, and keep it under build/suite."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sassmith.diagnostics import SassmithError
from tools import toolkits

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
CACHE = ROOT / "build" / "suite"


@dataclass(frozen=True, slots=True)
class Build:
    cubin: bytes
    shared_memory: int = 0
    """The dynamic shared memory that the compiler asks for."""


@dataclass(frozen=True, slots=True)
class Cuda:
    path: Path
    target: str = "sm_90"
    options: tuple[str, ...] = ()
    """Further options for nvcc."""

    def build(self, kernel: str, blocks_per_sm: int | None = None) -> Build:
        sources = self.path.read_bytes(), (HERE / "cuda" / "common.cuh").read_bytes()
        key = _digest(*sources, self.target, *self.options)

        def assemble() -> bytes:
            ptx = _cached(f"{self.path.stem}-{key}.ptx", self._make_ptx)
            options = f"--entry={kernel}" + (f",--minnctapersm={blocks_per_sm}" if blocks_per_sm else "")
            return toolkits.compile_file(ptx, self.target, ["-Xptxas", options])

        return Build(_cached(f"{kernel}-{blocks_per_sm or 0}-{key}.cubin", assemble).read_bytes())

    def _make_ptx(self) -> bytes:
        """The front end is the slow part, so it runs once for a whole file."""
        with tempfile.TemporaryDirectory() as directory:
            toolkits.compile_file(self.path, self.target, [*self.options, "--keep", "--keep-dir", directory])
            return Path(directory, f"{self.path.stem}.ptx").read_bytes()


@dataclass(frozen=True, slots=True)
class Triton:
    """A function of triton_kernels.py, whose parameters are pointers and then constants."""

    pointers: tuple[str, ...]
    constants: Mapping[str, int]
    warps: int
    stages: int = 3
    target: str = "sm_90a"

    def build(self, kernel: str, blocks_per_sm: int | None = None) -> Build:
        """Triton has no way to say how many blocks share a multiprocessor."""
        key = _digest((HERE / "triton_kernels.py").read_bytes(), repr(self))
        cubin, launch = CACHE / f"{kernel}-{key}.cubin", CACHE / f"{kernel}-{key}.json"
        if not (cubin.exists() and launch.exists()):
            build = self._compile(kernel)
            _store(cubin, build.cubin)
            _store(launch, json.dumps({"shared_memory": build.shared_memory}).encode())
        return Build(cubin.read_bytes(), **json.loads(launch.read_bytes()))

    def _compile(self, kernel: str) -> Build:
        try:
            import triton
            from triton.backends.compiler import GPUTarget
        except ImportError as error:
            raise SassmithError(f"{kernel} needs Triton; install sassmith's `benchmarks` extra") from error

        function = getattr(importlib.import_module("benchmarks.suite.triton_kernels"), kernel)
        types = [f"*{element}" for element in self.pointers] + ["constexpr"] * len(self.constants)
        aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(self.pointers))}
        signature = dict(zip(function.arg_names, types, strict=True))
        compiled = triton.compile(
            triton.compiler.ASTSource(function, signature, dict(self.constants), aligned),
            target=GPUTarget("cuda", 90, 32),
            options={"num_warps": self.warps, "num_stages": self.stages},
        )
        return Build(compiled.asm["cubin"], compiled.metadata.shared)


def _digest(*parts: bytes | str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _cached(name: str, make: Callable[[], bytes]) -> Path:
    path = CACHE / name
    if not path.exists():
        _store(path, make())
    return path


def _store(path: Path, data: bytes) -> None:
    """Whole or not at all, since several processes may build at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(path)

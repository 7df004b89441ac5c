"""A compiled kernel with its launch, kept in files so that it runs without the program that made it."""

from __future__ import annotations

import ctypes
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.build import ROOT
from sassmith import gpu
from sassmith.gpu import driver
from sassmith.gpu.arrays import Mirror
from sassmith.gpu.contest import Contest, ForeignLaunch
from sassmith.gpu.geometry import Geometry, make_geometry
from sassmith.gpu.launch import _configure

FOLDER = ROOT / "build" / "tensor_cores"
_PERIOD = 1_000_003
"""Random data repeats after so many elements, which saves the time to draw more."""


class CutlassDescription(ctypes.Structure):
    """`Description` of cutlass.cu."""

    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("grid", ctypes.c_int * 3),
        *((name, ctypes.c_int) for name in ("block", "cluster", "shared_memory", "size")),
        ("padding", ctypes.c_char * 28),
        ("parameters", ctypes.c_ubyte * 4096),
    )

    @classmethod
    def of(cls, product: str, addresses: list[int], side: int, depth: int) -> CutlassDescription:
        memory = ctypes.create_string_buffer(ctypes.sizeof(cls) + 64)
        description = cls.from_buffer(memory, -ctypes.addressof(memory) % 64)
        describe = ctypes.CDLL(str(FOLDER / f"{product}.so")).describe
        describe(ctypes.byref(description), *map(ctypes.c_void_p, addresses), side, depth)
        return description


@dataclass(frozen=True)
class RecordedLaunch:
    name: str
    kernel: str
    grid: list[int]
    block: int
    shared_memory: int
    arguments: list[Any]
    """Each is a parameter's bytes in hexadecimal, or an array: its type, and its length or its integers."""
    cluster: int | None = None
    cutlass: list[Any] = field(default_factory=list)
    """A product of cutlass.cu with its side and depth. Its one parameter is made from the three arrays."""

    @classmethod
    def named(cls, name: str) -> RecordedLaunch:
        return cls(**json.loads((FOLDER / f"{name}.json").read_text()))

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.cubin"

    @property
    def geometry(self) -> Geometry:
        return make_geometry(tuple(self.grid), self.block, self.cluster, self.shared_memory)

    def save(self, cubin: bytes) -> None:
        FOLDER.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(cubin)
        self.path.with_suffix(".json").write_text(json.dumps(vars(self)))

    def contest(self) -> tuple[gpu.Kernel, Contest]:
        """The kernel on the GPU, and the means to compare other builds with it on seeded random data."""
        original = gpu.load(self.path.read_bytes()).kernel(self.kernel)
        mirrors, packed = [], []
        for number, argument in enumerate(self.arguments):
            if isinstance(argument, str):
                packed.append(bytes.fromhex(argument))
            else:
                mirrors.append(Mirror(_array(number, *argument), "an argument"))
                mirrors[-1].upload(0)
                packed.append(mirrors[-1].address.to_bytes(8, "little"))
        if self.cutlass:
            product, side, depth = self.cutlass
            description = CutlassDescription.of(product, [each.address for each in mirrors], side, depth)
            packed = [bytes(description.parameters)[: description.size]]
        values = [ctypes.create_string_buffer(each) for each in packed]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))

        def start(function: int, stream: int, kept: object = (values, mirrors)) -> None:
            configuration = _configure(self.geometry, stream)
            driver.call("cuLaunchKernelEx", configuration, function, ctypes.addressof(pointers), 0)

        launch = ForeignLaunch(start, {each.address: each.host for each in mirrors})
        return original, Contest(original, launch, self.geometry, cold=False, tolerance=None)


def recorded_launches(patterns: list[str]) -> list[RecordedLaunch]:
    paths = {path for pattern in patterns for path in FOLDER.glob(f"{pattern}.json")}
    return [RecordedLaunch.named(path.stem) for path in sorted(paths)]


def _array(seed: int, element: str, content: int | list[int]) -> NDArray[Any]:
    if isinstance(content, list):
        return np.array(content, element)
    normal = np.random.default_rng(seed).standard_normal(min(content, _PERIOD), np.float32)
    if element == "bfloat16":
        return np.resize((normal.view(np.uint32) >> 16).astype(np.uint16), content)
    if element == "float8":  # with the exponent's top bit clear, an E4M3 number is never a NaN
        return np.resize(normal.view(np.uint32).astype(np.uint8) & 0xBF, content)
    return np.resize((normal * (32 if element == "int8" else 1)).astype(element), content)

"""The constant banks of one launch, and what the driver puts in c[0x0] below the parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sassmith.emulator.executable import OWN_BANK, VARIABLES_BANK, Executable
from sassmith.emulator.faults import BadAccess
from sassmith.emulator.memory import (
    STACK_TOP,
    Allocation,
    GlobalMemory,
    require_aligned,
)
from sassmith.gpu.geometry import Geometry
from sassmith.program.kernel import Kernel
from sassmith.program.parameters import lay_out_parameters
from sassmith.semantics.state import LOCAL_WINDOW, PRE_VOLTA_WINDOW_BITS, SHARED_WINDOW, Fault
from sassmith.semantics.values import Lanes
from sassmith.targets import load_target

MULTIPROCESSORS = 132
"""How many the emulated card has, as an H100 does."""
_WORKSPACE_BYTES = 8


class Constants:
    """A word of c[0x0] that the emulator does not know is refused, not read as zero."""

    def __init__(
        self,
        executable: Executable,
        kernel: Kernel,
        geometry: Geometry,
        shared_bytes: int,
        values: Sequence[bytes],
        memory: GlobalMemory,
    ) -> None:
        self._executable = executable
        self._memory = memory
        layout = lay_out_parameters(kernel, executable.target)
        bank = memory.allocate(layout.base + layout.size + 3 & ~3, "the parameters")
        for offset, value in zip(layout.offsets, values, strict=True):
            bank.data[layout.base + offset :][: len(value)] = np.frombuffer(value, np.uint8)
        workspace = memory.allocate(_WORKSPACE_BYTES, "the workspace of grid.sync()").address
        self._known = np.arange(bank.size // 4) >= layout.base // 4
        for offset, words in _driver_values(
            executable, geometry, shared_bytes, bank, layout.base, workspace
        ).items():
            bank.bytes.words[offset // 4 :][: len(words)] = words
            self._known[offset // 4 :][: len(words)] = True
        self._banks = executable.banks | {0: bank}
        self._own: dict[str, Allocation] = {}
        self._remembered: dict[tuple[int, int, int], list[Lanes]] = {}

    def read(self, bank: int, offsets: Lanes | int, size: int, function: Kernel) -> list[Lanes]:
        """The words at offsets that are all read."""
        if isinstance(offsets, int):
            key = bank, offsets, size
            if bank == OWN_BANK or key not in self._remembered:
                self._remembered[key] = self.read(bank, np.array([[offsets]]), size, function)
            return self._remembered[key]
        data = self._own_bank(function) if bank == OWN_BANK else self._banks.get(bank)
        require_aligned(offsets, size, "constant")
        end = data.size if data else 0
        if data is None or int(offsets.max()) >= end:
            message = f"c[{bank:#x}][{int(offsets.max()):#x}] is outside its bank, which ends at {end:#x}"
            raise BadAccess(Fault.OUT_OF_BOUNDS, message, offsets == offsets.max())
        if bank == 0 and (unknown := ~self._known[offsets >> 2]).any():
            message = f"what the driver puts at c[0x0][{int(offsets[unknown][0]):#x}] is not modelled"
            raise BadAccess(Fault.UNMODELLED, message, unknown)
        return data.bytes.load(offsets, size)

    def _own_bank(self, function: Kernel) -> Allocation:
        if function.name not in self._own:
            content = np.frombuffer(self._executable.own_constants(function), np.uint8)
            self._own[function.name] = self._memory.allocate(
                len(content), f"the constants of {function.name}"
            )
            self._own[function.name].data[:] = content
        return self._own[function.name]


def _driver_values(
    executable: Executable, geometry: Geometry, shared_bytes: int, bank: Allocation, base: int, workspace: int
) -> dict[int, list[int]]:
    target = load_target(executable.target)
    cluster = geometry.cluster or (1, 1, 1)
    variables = executable.banks.get(VARIABLES_BANK)
    values: dict[str, int | list[int]] = {
        "shared window 64": SHARED_WINDOW << 32,
        "local window 64": LOCAL_WINDOW << 32,
        "shared window": SHARED_WINDOW << PRE_VOLTA_WINDOW_BITS,
        "local window": LOCAL_WINDOW << PRE_VOLTA_WINDOW_BITS,
        "shared window high": 0,
        "local window high": 0,
        "dynamic shared bytes": geometry.shared_memory,
        "bank 0 64": bank.address,
        "parameters 64": bank.address + base,
        "variables bank 64": variables.address if variables else 0,
        "workspace": [workspace >> 32, workspace & 0xFFFFFFFF],
        "multiprocessors": MULTIPROCESSORS,
        "reserved shared bytes": target.cubin.reserved_shared,
        "reserved shared offsets": [0x120, 0],
        "end of shared memory": shared_bytes,
        "has clusters": int(geometry.cluster is not None),
        "cluster": list(cluster),
        "cluster reciprocals": [_reciprocal(side) for side in cluster],
        "clusters": [blocks // side for blocks, side in zip(geometry.grid, cluster, strict=True)],
        "blocks in a cluster": math.prod(cluster),
    }
    # The descriptor of global memory holds only cache policies.
    common = ([each] for each in (*geometry.block, *geometry.grid, STACK_TOP))
    words = dict(zip(target.constants.driver_words.values(), (*common, [0, 0]), strict=False))
    for name, value in values.items():
        if (offset := target.constants.others.get(name)) is not None:
            wide = name.endswith("64")
            words[offset] = (
                value if isinstance(value, list) else [value & 0xFFFFFFFF, value >> 32][: 1 + wide]
            )
    return words


def _reciprocal(side: int) -> int:
    """The bits of 1 / side in FP32, rounded up so that a truncated product is a quotient."""
    rounded = np.float32(1 / side)
    return int(rounded.view(np.uint32)) + (float(rounded) * side < 1)

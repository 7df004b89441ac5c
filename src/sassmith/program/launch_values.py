"""What the driver tells a kernel about its launch, by the names that the text and the builder use."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.targets import Target


class LaunchValue(NamedTuple):
    """A place in c[0x0], in bytes."""

    offset: int
    size: int = 4


def find_launch_value(name: str, target: Target) -> LaunchValue:
    """Raises `InstructionError` if the target's driver provides no value of this name."""
    bank = target.constants
    values = {
        f"{sizes}.{axis}": LaunchValue(first + 4 * number)
        for sizes, first in (("blockDim", bank.block_size), ("gridDim", bank.grid_size))
        for number, axis in enumerate("xyz")
    }
    values["stack"] = LaunchValue(bank.stack_top)
    for wide, offset in (("descriptor", bank.descriptor), ("parameters", bank.others.get("parameters 64"))):
        if offset is not None:
            values[wide] = LaunchValue(offset, 8)
    if name not in values:
        raise InstructionError(
            f"a launch on {target} has no value {name}", help=f"it has {', '.join(values)}"
        )
    return values[name]

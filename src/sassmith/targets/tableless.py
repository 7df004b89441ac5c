"""The targets whose encodings no tool is left to show. Their listings are read, and nothing else."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.targets import load_target

_FERMI_BYTES = 8


class TablelessTarget(NamedTuple):
    has_control_words: bool
    """Whether its addresses leave room for a control word before each seven instructions, as sm_35's do."""
    stand_in: str = "sm_35"
    """The target that has nearly the same instructions."""

    def address_on_stand_in(self, address: int) -> int:
        if self.has_control_words:
            return address
        if address % _FERMI_BYTES:
            raise InstructionError(f"no instruction has the address {address:#x}")
        return load_target(self.stand_in).codec.address_of(address // _FERMI_BYTES)

    def own_address(self, address: int) -> int:
        """The inverse of `address_on_stand_in`."""
        if self.has_control_words:
            return address
        return (load_target(self.stand_in).codec.position_at(address) or 0) * _FERMI_BYTES


FERMI = "sm_20"
TABLELESS = {
    FERMI: TablelessTarget(has_control_words=False),
    "sm_21": TablelessTarget(has_control_words=False),
    "sm_30": TablelessTarget(has_control_words=True),
    "sm_32": TablelessTarget(has_control_words=True),
}

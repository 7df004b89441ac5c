"""A plain access to global memory, on any target.

sm_75         LDG.E.SYS R0, [R2]
sm_80 and on  LDG.E R0, desc[UR4][R2.64]      UR4 and UR5 hold a descriptor that the driver provides
"""

from targets import SPELLINGS

from sassmith.builder import Address, Builder, Value, const, desc


class GlobalMemory:
    """`k.LDG.E[memory.scope](value, memory[pointer + 16])` is a load."""

    def __init__(self, k: Builder) -> None:
        spelling = SPELLINGS[k.target]
        self.scope, self.descriptor = spelling.scope, None
        if spelling.descriptor is not None:
            self.descriptor = k.ureg("descriptor", 2)
            k[spelling.uniform_load][64](self.descriptor, const[0][spelling.descriptor])

    def __getitem__(self, address: Value | Address):
        return [address] if self.descriptor is None else desc[self.descriptor][address]

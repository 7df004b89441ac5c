"""The one thing that the targets spell differently in these examples: a plain access to global memory.

sm_75         LDG.E.SYS R0, [R2]
sm_80 and on  LDG.E R0, desc[UR4][R2.64]      UR4 and UR5 hold a descriptor that the driver provides
"""

from sassmith.builder import Address, Builder, Value, const, desc


class GlobalMemory:
    """`k.LDG.E[memory.scope](value, memory[pointer + 16])` is a load on any target."""

    def __init__(self, k: Builder) -> None:
        self.scope, self.descriptor = "SYS", None
        if k.target != "sm_75":
            self.scope, self.descriptor = "", k.ureg("descriptor", 2)
            k.ULDC[64](self.descriptor, const[0][0x208 if k.target.startswith("sm_90") else 0x118])

    def __getitem__(self, address: Value | Address):
        return [address] if self.descriptor is None else desc[self.descriptor][address]

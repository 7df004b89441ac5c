"""The ring of stages in shared memory, which is filled while the warps multiply."""

from __future__ import annotations

from abc import ABC, abstractmethod

from sassmith.builder import UPT, URZ, Builder, Value
from sassmith.kernels.gemm.design import Design
from sassmith.kernels.gemm.job import Corner, Share


class Ring(ABC):
    """Two stages must have landed whenever one starts, since the end of each loads from the next."""

    def __init__(self, k: Builder, design: Design) -> None:
        self._k, self._design = k, design
        self.memory = k.shared(None, align=128)
        # The stage to multiply next, and the one to fill next.
        self.current, self._filled = k.ureg("current"), k.ureg("filled")
        self._wraps = k.upred("wraps")
        k.UMOV(self.current, URZ)
        k.UMOV(self._filled, URZ)

    @abstractmethod
    def start(self, corner: Corner, share: Share) -> None:
        """Fills the ring with the first stages of a share."""

    @abstractmethod
    def advance(self, left: Value) -> None:
        """Ends a stage with `left` more to come, and loads the last of those in the ring into its memory."""

    def step(self, stage: Value) -> Value:
        """Moves on to the next stage, and returns whether that is the ring's first."""
        k = self._k
        k.UISETP.EQ.AND(self._wraps, UPT, stage, self._design.stages - 1, UPT)
        k.UIADD3(stage, stage, 1, URZ)
        k.USEL(stage, URZ, stage, self._wraps)
        return self._wraps

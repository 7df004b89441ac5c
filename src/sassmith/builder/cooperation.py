"""What the threads of a warp or a block do together."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import accumulate

from sassmith.builder.control import ControlBuilder
from sassmith.builder.numbers import Number, Pointer, Source
from sassmith.builder.source import misuse
from sassmith.builder.values import whole_number

LANES = 32
_MOST_WARPS = 32
_COMBINATIONS = {"sum": "add", "min": "min", "max": "max", "and": "and", "or": "or", "xor": "xor"}
Combination = str | Callable[[Number, Number], Number]


class CooperativeBuilder(ControlBuilder):
    """The part of `Builder` in which threads exchange values."""

    def barrier(self) -> None:
        """Wait for the block's other threads, and see what they have stored."""
        self._refuse_guard("a barrier")
        self._emit("barrier")

    def shuffle(self, x: Source, lane: Source) -> Number:
        """x as this lane of the warp has it."""
        return self._across_lanes("shuffle", x, lane)

    def shuffle_xor(self, x: Source, mask: Source) -> Number:
        """x as the lane has it whose number differs from the thread's own in these bits."""
        return self._across_lanes("shuffle_xor", x, mask)

    def shuffle_up(self, x: Source, distance: Source) -> Number:
        """x from the lane this far below, or the thread's own where there is none."""
        return self._across_lanes("shuffle_up", x, distance)

    def shuffle_down(self, x: Source, distance: Source) -> Number:
        """x from the lane this far above, or the thread's own where there is none."""
        return self._across_lanes("shuffle_down", x, distance)

    def any(self, predicate: Source) -> Number:
        """Whether the predicate holds in any lane that is here."""
        return self._across_lanes("any", predicate)

    def all(self, predicate: Source) -> Number:
        """Whether the predicate holds in all the lanes that are here."""
        return self._across_lanes("all", predicate)

    def warp_reduce(self, x: Number, how: Combination = "sum", lanes: int = LANES) -> Number:
        """In each thread, the combination of x over its group of `lanes` neighbours, which must all be here.

        `how` is "sum", "min", "max", "and", "or", "xor", or a function of two numbers that is commutative.
        """
        if whole_number(lanes, "lanes") not in (1, 2, 4, 8, 16, LANES):
            raise misuse(f"lanes is a power of two up to {LANES}, not {lanes}")
        combine = self._combination(how)
        for step in reversed(range(int(lanes).bit_length() - 1)):
            x = combine(x, self.shuffle_xor(x, 1 << step))
        return x if lanes > 1 else self._fixed(x)

    def block_reduce(self, x: Number, how: Combination = "sum", *, slots: Pointer | None = None) -> Number:
        """In each thread, the combination of x over the block, all of whose threads must come here.

        It declares an element of shared memory for each warp, unless `slots` points to some.
        """
        self._refuse_guard("a reduction")
        sides = self._required_sides
        threads, kind = math.prod(sides) if sides else 0, self._type_of([x])
        if threads == LANES:
            return self.warp_reduce(x, how)
        if slots is not None and (
            not isinstance(slots, Pointer) or (slots.space, slots.type) != ("shared", kind)
        ):
            raise misuse(f"slots is a pointer to shared {kind}, and {slots!r} is not")
        # Where its slots are used again, a fast warp must not write them before a slow one has read them.
        is_reused = slots is not None or self._has_loop_labels() or any(body.repeats for body in self._bodies)
        if slots is None and self._shared_is_closed:
            raise misuse("block_reduce cannot declare shared memory after the dynamic", "give it slots=")
        if slots is None:
            slots = self.shared_array(kind, -(-threads // LANES) or _MOST_WARPS)
        thread = self._thread_in_block(sides)
        if threads and not threads % LANES:
            total = self._reduce_whole_warps(x, how, slots, thread, threads // LANES)
        else:
            count = self.typed(threads) if threads else self.blockDim.x * self.blockDim.y * self.blockDim.z
            total = self._reduce_any_block(x, self._combination(how), slots, thread, count)
        if is_reused:
            self.barrier()
        return total

    def _reduce_whole_warps(
        self, x: Number, how: Combination, slots: Pointer, thread: Number, warps: int
    ) -> Number:
        slot, is_first_lane = slots + thread // LANES, thread % LANES == 0
        self.store(slot, self.warp_reduce(x, how), where=is_first_lane)
        self.barrier()
        # Each power of two in the count of warps is a group of slots, which as many lanes reduce.
        groups = [1 << bit for bit in reversed(range(warps.bit_length())) if warps >> bit & 1]
        starts = accumulate(groups, initial=0)
        parts = [
            self.load(slots + start + thread % group) for group, start in zip(groups, starts, strict=False)
        ]
        totals = [self.warp_reduce(part, how, group) for part, group in zip(parts, groups, strict=True)]
        return reduce(self._combination(how), totals)

    def _reduce_any_block(
        self,
        x: Number,
        combine: Callable[[Number, Number], Number],
        slots: Pointer,
        thread: Number,
        threads: Number,
    ) -> Number:
        """The last warp may lack lanes, so only values that a thread has are combined, towards lane 0."""
        for step in reversed(range(LANES.bit_length() - 1)):
            x = self.select(thread + (1 << step) < threads, combine(x, self.shuffle_down(x, 1 << step)), x)
        self.store(slots + thread // LANES, x, where=thread % LANES == 0)
        self.barrier()
        total = self.variable(self.load(slots))
        with self.range(1, (threads + (LANES - 1)) // LANES) as warp:
            self.assign(total, combine(total, self.load(slots + warp)))
        return self._number(total.raw, total.type)

    def _thread_in_block(self, sides: tuple[int, ...]) -> Number:
        if sides and math.prod(sides) == sides[0]:
            thread: Number = self.threadIdx.x
            return thread
        width, height = (*sides, 1)[:2] if sides else (self.blockDim.x, self.blockDim.y)
        return self.mad(self.mad(self.threadIdx.z, height, self.threadIdx.y), width, self.threadIdx.x)

    def _has_loop_labels(self) -> bool:
        """Whether a label has been placed to which a raw branch may still come back."""
        return any(is_placed and label not in self._own_labels for label, is_placed in self._placed.items())

    def _combination(self, how: Combination) -> Callable[[Number, Number], Number]:
        if callable(how):
            return how
        if how not in _COMBINATIONS:
            raise misuse(
                f"there is no reduction {how!r}", f"write a function, or one of {', '.join(_COMBINATIONS)}"
            )
        return lambda a, b: self._compute(_COMBINATIONS[how], a, b)

    def _across_lanes(self, name: str, *sources: Source) -> Number:
        self._refuse_guard(f"k.{name}")
        return self._compute(name, *sources)

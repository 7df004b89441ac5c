"""Loads and stores in every space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sassmith.isa.operands import Memory
from sassmith.semantics.binding import Bound
from sassmith.semantics.control import narrowed
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.operands import constant_reader
from sassmith.semantics.properties import Space
from sassmith.semantics.state import Order, Warps
from sassmith.semantics.values import ADDRESS32, ADDRESS64, Lanes, Unmodelled, constant, words

RANK_SHIFT = 24
"""From this bit up, a shared address holds the rank of a block in its cluster."""

_SIZES = {"": 4, "U8": 1, "S8": 1, "U16": 2, "S16": 2, "32": 4, "64": 8, "128": 16, "256": 32}
_SCOPES = ("STRONG", "MMIO", "CONSTANT", "PRIVATE", "ORDERED", "CTA", "SM", "GPU", "SYS", "VC")
_CACHE_HINTS = (
    "EF",
    "EL",
    "EU",
    "LU",
    "NA",
    "U",
    "LTC64B",
    "LTC128B",
    "LTC256B",
    "EFL2",
    "ELL2",
    "ENL2",
    "RML2",
)
_PRE_VOLTA_HINTS = ("CA", "CG", "CI", "CS", "CV", "WB", "WT", "P", "T")
_OWN_CACHE_POLICY = 1 << 101
"""ptxas sets this bit on sm_80 where the descriptor holds a cache policy of the program's."""
_SPACES = {"G": Space.GLOBAL, "S": Space.SHARED, "L": Space.LOCAL}


def bind_address(op: Bound) -> tuple[Space, Callable[[Warps, Lanes], Lanes]]:
    """Accounts for an access's space, scope and cache hints.

    It returns the space, and the function from the sum in the brackets to the address in that space.
    """
    op.flag(*_SCOPES, *_CACHE_HINTS, *_PRE_VOLTA_HINTS)
    if op.operation.hidden and op.operation.hidden.mask == _OWN_CACHE_POLICY:
        op.ignore_hidden_bits()
    space = op.properties.space
    assert space, f"{op.operation.mnemonic} is declared with no space"
    if space in (Space.GLOBAL, Space.GENERIC):
        if not op.flag("E"):
            raise Unmodelled(f"{op.operation.mnemonic} is not modelled without .E, with a 32-bit address")
        op.retype(address=ADDRESS64)
    else:
        op.retype(address=ADDRESS32)
    return space, in_own_block if space is Space.SHARED else lambda warps, address: address


def in_own_block(warps: Warps, address: Lanes) -> Lanes:
    """The shared address with the rank of each warp's own block, which is all that LDS and its like reach."""
    if warps.layout.blocks_per_cluster == 1:
        return address
    own: Lanes = address & (1 << RANK_SHIFT) - 1 | warps.special("SR_CgaCtaId") << RANK_SHIFT
    return own


def bind_size(op: Bound, *names: str) -> int:
    """The size of an access, whose registers are shared equally among those of the operands that it has."""
    size = op.choice(_SIZES)
    present = [name for name in names if name in op.operands]
    op.retype(**dict.fromkeys(names, words(max(size // 4 // len(present), 1))))
    return size


def _order_of(op: Bound) -> Order:
    return Order.SIGNAL if op.properties.is_strong else Order.PLAIN


def _finisher(op: Bound, size: int) -> Callable[[Sequence[Lanes]], tuple[Any, Any]]:
    """The function from the words that a load found to its results: `high`, then `d`."""
    if {"S8", "S16"} & {*op.operation.modifiers}:
        signed = np.int8 if size == 1 else np.int16
        return lambda found: (None, [found[0].astype(signed).astype(np.int32)])
    if "high" in op.operands:
        return lambda found: (found[size // 8 :], found[: size // 8])
    return lambda found: (None, found)


@define("LD LDG LDS LDL")
def load(op: Bound) -> Evaluate:
    """d = the memory at the address, which is aligned to the size; 0 where the condition is false.

    The space is generic, global (G), shared (S) or local (L). .256 puts its upper half in `high`.
    """
    space, place = bind_address(op)
    size = bind_size(op, "high", "d")
    finish, order = _finisher(op, size), _order_of(op)

    def evaluate(warps: Warps, address: Lanes, condition: Lanes | None) -> Any:
        if order is Order.SIGNAL:
            warps.pause()
        return finish(warps.load(space, place(warps, address), size, narrowed(warps, condition), order))

    return evaluate


@define("ST STG STS STL")
def store(op: Bound) -> Evaluate:
    """The memory at the address, which is aligned to the size, = value. .256 has its upper half in `high`.

    The space is generic, global (G), shared (S) or local (L).
    """
    space, place = bind_address(op)
    size, order = bind_size(op, "value", "high"), _order_of(op)
    return lambda warps, address, value, high: warps.store(
        space, place(warps, address), size, value if high is None else [*value, *high], None, order
    )


@define("LDC ULDC LDCU")
def _load_constant(op: Bound) -> Evaluate:
    """d = the constant c[bank][index + offset]."""
    source = op.take("source")
    if not isinstance(source, Memory):
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with {source} as its source")
    size = bind_size(op, "high", "d")
    read, finish = constant_reader(source, size), _finisher(op, size)
    return lambda warps: finish(read(warps))


@define("QSPC")
def _query_space(op: Bound) -> Evaluate:
    """Whether a generic address is global (.G), local (.L), or shared by the block (.S) or cluster (.D)."""
    op.choice({"E": None})
    space, is_own = op.choice({**_SPACES, "D": Space.SHARED}), "S" in op.operation.modifiers
    if op.uses("d"):
        raise Unmodelled("QSPC is not modelled with a result other than its predicate")

    def evaluate(warps: Warps, address: Lanes) -> Any:
        found = warps.is_in(space, address)
        if is_own:
            low = address.astype(np.uint32)
            found = found & (in_own_block(warps, low) == low)
        return found, constant(0)

    return evaluate

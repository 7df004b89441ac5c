"""Setting mbarriers up, and waiting at them."""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.builder import PT, RZ, URZ, Address, Builder, Value

MBARRIER = 8
"""The bytes of one."""
PHASE = 1 << 31
"""The bit of a register that holds the parity of the phase that is waited for."""
_MOST_TRIES = 1 << 24


def start_mbarriers(k: Builder, first: Value, arrivals: Sequence[int]) -> None:
    """Sets up a row of mbarriers, given the arrivals that complete a phase of each. One warp runs this."""
    states = {count: k.ureg("state", 2) for count in arrivals}
    for count, state in states.items():
        k.UMOV(state[0], (0x100000 - count) << 1)
        k.UMOV(state[1], (0x100000 - count) << 11)
    k.FENCE.VIEW.ASYNC.S()
    for number, count in enumerate(arrivals):
        k.SYNCS.EXCH[64](URZ, [first + MBARRIER * number], states[count])


def wait_for_phase(k: Builder, mbarrier: Value | Address, phase: Value) -> None:
    """A phase that never ends is a crash, and not a hang."""
    tries, done, patient = k.ureg("tries"), k.pred("done"), k.pred("patient")
    k.UMOV(tries, _MOST_TRIES)
    with k.loop(while_=patient):
        k.SYNCS.PHASECHK.TRANS64.TRYWAIT(done, [mbarrier], phase)
        k.BRA(ended := k.label("ended"), guard=done)
        k.UIADD3(tries, tries, -1, URZ)
        k.ISETP.LT.AND(patient, PT, RZ, tries, PT)
    k.BPT.TRAP(1)
    k.place(ended)

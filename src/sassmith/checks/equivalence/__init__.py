"""Proves that one kernel may stand in for another.

The proof shares the specification with the passes that it checks (`semantics` and `rules`), and no analysis.

What is proved
--------------
Run `before` and `after` on the same launch and the same memory. Then every thread has the same *effects* in
both (stores, atomics, barriers, fences, calls, exits), with the same operand bits, in an order that differs
only where `roles` says that two cannot see each other. It loads nothing in `after` that it does not load in
`before`, it ends if it ends there, and the same threads run each cross-lane instruction together.

How
---
Each kernel is cut into `blocks`, and run on symbols in place of numbers. There are two proofs of what one
thread does:

- `lockstep` is quick, and needs the blocks to correspond one to one.
- `simulation` follows unrolling, pipelining, if-conversion and fast paths, with exact integer arithmetic.
  It is not tried before Volta, where the order in which a warp runs its paths can show in the results.

Each also checks that no uniform or barrier register is overwritten by other threads of a diverged warp
(`divergence`), and each gives a `pairing` of the effects. From that the rest is checked:

- `waits`: a scoreboard wait that orders memory is still there.
- `placement`: wgmma's registers in flight, `setmaxnreg`'s limits, and the registers of collectives.
- `wgmma_waits`: where the fences and waits of wgmmas differ, each is done in time.
- `interface`: parameters, shared memory, constants and jump tables.

What is assumed
---------------
- `before` is a correct program. It does not fault, its subroutines return to their callers, its callees
  follow the calling convention, it has no races on plain global memory or on uniform registers, no store
  changes what its read-only loads read, and it does not use what a cross-lane instruction reads from a lane
  that takes no part. It does not rely on stall 0 for a store or an asynchronous copy to land, nor on lanes
  staying together for their accesses, unless a barrier, fence or NOP stands between those.
- Where `before` leaves a register undefined on some path, `after` may hold anything on that path.
- Every instruction of `after` sees the results of those before it. Stalls, reuse flags and the waits that
  registers explain are the hazard checker's to judge. To give registers away is to write them, so that
  includes the waits before a `USETMAXREG.DEALLOC`.
"""

from sassmith.checks.equivalence.difference import Difference
from sassmith.checks.equivalence.proof import find_difference

__all__ = ["Difference", "find_difference"]

"""When instructions of variable latency read their operands, and which of them keep their order.

These are the weakest facts under which ptxas's output is free of hazards: it gives a scoreboard to only
the last of several instructions of one queue.
"""

from __future__ import annotations

from sassmith.isa.operands import RegisterFile
from sassmith.machine.units import Unit
from sassmith.program.registers import WHOLE_FILE

_SHARED_MEMORY_PATH = frozenset({"shared", "SHFL", "MOVM", "QSPC"})
_OWN_QUEUES = [frozenset({name}) for name in ("special", "texture", "REDUX", "S2UR")]
_READ_QUEUES = (
    _SHARED_MEMORY_PATH | {"global", "LDGMC", "REDAS", "STAS", "SYNCS", "ARRIVES"},
    frozenset({"tensor_copy"}),
    *_OWN_QUEUES,
)
_WRITE_QUEUES = (_SHARED_MEMORY_PATH, *_OWN_QUEUES)


def late_reads(unit: Unit) -> int:
    """Predicates are read at issue, and so are uniform registers, except by instructions that have no others."""
    uniform = WHOLE_FILE[RegisterFile.UNIFORM] if unit.name in ("tensor_copy", "uniform_mbarrier") else 0
    return WHOLE_FILE[RegisterFile.GENERAL] | uniform


def early_results(mnemonic: str) -> int:
    """Results that are there once the operands have been read: ATOM's test of the address, BMOV's barrier."""
    return {"ATOM": WHOLE_FILE[RegisterFile.PREDICATE], "BMOV": WHOLE_FILE[RegisterFile.BARRIER]}.get(
        mnemonic, 0
    )


def reads_before(unit: Unit) -> frozenset[str]:
    return next((queue for queue in _READ_QUEUES if unit.name in queue), frozenset())


def writes_before(unit: Unit) -> frozenset[str]:
    return next((queue for queue in _WRITE_QUEUES if unit.name in queue), frozenset())

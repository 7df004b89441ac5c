"""Checks that nvdisasm reads words alike on targets that share a table.

python -m tools.tables.sharing [TABLE...]
"""

from __future__ import annotations

import re
import sys

from sassmith.targets import TARGETS, load_target
from sassmith.targets.gpus import DISTINCT_TARGETS
from tools.tables.families import FAMILIES
from tools.tables.oracle import Oracle
from tools.tables.probing import bits_of
from tools.tables.seeds import example_of, opcode_sweep


def probes(table: str) -> list[int]:
    """Every opcode under several fills, and a word of each form with each bit of its upper half flipped."""
    target = load_target(table)
    format, words = target.codec.format, map(example_of, target.table.forms())
    upper = list(bits_of(format.operation_mask & -1 << 4 * format.word_bytes))
    return opcode_sweep(FAMILIES[format], 4) + [word ^ bit for word in words for bit in upper]


def main() -> None:
    different = 0
    for table in sys.argv[1:] or DISTINCT_TARGETS:
        if sharers := [target for target in TARGETS if TARGETS[target].table_name == table != target]:
            words = probes(table)
            own = Oracle(table).texts(words)
            for target in sharers:
                pairs = zip(own, Oracle(target).texts(words), strict=True)
                lacks = TARGETS[target].lacks
                count = sum(a != b and lacks.isdisjoint(re.split(r"\W", a)) for a, b in pairs)
                print(
                    f"{target} against {table}: {count} of {len(words):,} words read differently", flush=True
                )
                different += count
    raise SystemExit(different > 0)


if __name__ == "__main__":
    main()

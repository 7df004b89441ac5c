"""Picks the reference's examples from the corpus's builds of our own sources.

Run it as `python -m tools.reference_examples [TARGET...]`. Named targets add to the examples that there are.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

import sassmith
from sassmith.isa.operands import PLAIN, ZERO, Register
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.report.reference_semantics import EXAMPLES, is_legal
from sassmith.targets import TARGETS
from tools import corpus

_PARTS = ("cases", "ptx", "suite")
_SPELLINGS = 3
"""How many of each mnemonic's commonest spellings a table gets examples of."""


def _operations(target: str) -> Iterator[Operation]:
    for path in corpus.cubins(target, _PARTS):
        if not path.stem.endswith((".O0", ".debug")):
            for kernel in sassmith.load(path).kernels:
                yield from (
                    each.operation for each in kernel.instructions if isinstance(each.operation, Operation)
                )


def _clarity(operation: Operation) -> tuple[int, int]:
    """An example is best with no guard or decoration, and then with many different registers."""
    operands = operation.operands
    decorations = sum(getattr(each, "style", PLAIN) != PLAIN for each in operands)
    registers = {each.name for each in operands if isinstance(each, Register) and each.index != ZERO}
    return -decorations - bool(operation.guard) - bool(operation.hidden), len(registers)


def main() -> None:
    counts: dict[str, Counter[Operation]] = defaultdict(Counter)
    for target in sys.argv[1:] or corpus.TARGETS:
        counts[TARGETS[target].table_name].update(_operations(target))
    examples: dict[str, list[Operation]] = defaultdict(list)
    for operation in map(parse_operation, EXAMPLES.read_text().splitlines()) if sys.argv[1:] else ():
        examples[operation.mnemonic].append(operation)
    for table in sorted(counts, key=lambda name: name != "sm_90"):
        spellings: dict[str, dict[str, list[Operation]]] = defaultdict(lambda: defaultdict(list))
        for operation in counts[table]:
            spellings[operation.mnemonic][operation.name].append(operation)
        for mnemonic, found in spellings.items():
            covered = {each.name for each in examples[mnemonic] if is_legal(each, table)}
            for name in sorted(found, key=lambda name: -sum(map(counts[table].__getitem__, found[name])))[
                :_SPELLINGS
            ]:
                if name not in covered:
                    examples[mnemonic].append(max(found[name], key=_clarity))
    EXAMPLES.write_text("".join(f"{each}\n" for _, found in sorted(examples.items()) for each in found))
    print(f"{EXAMPLES}: {sum(map(len, examples.values()))} examples of {len(examples)} mnemonics")


if __name__ == "__main__":
    main()

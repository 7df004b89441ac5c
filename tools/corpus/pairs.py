"""An instruction and then one that needs its result, with nothing else that could fill the gap.

The stall that ptxas leaves between the two is then the shortest that it holds to be safe.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from random import Random

from tools.corpus.compilers import capability
from tools.corpus.harness import Block, Source
from tools.corpus.templates import Access, Operand, Section, expand, operands

UNIFORM = "uniform "
"""Marks a snippet whose inputs are the same in every lane, for the uniform datapath."""


def pair_blocks(sections: list[Section]) -> dict[str, list[Block]]:
    """Every snippet feeding every input of every snippet, by the minimum target of the two."""
    snippets = [(s.minimum, snippet) for s in sections for line in s.templates for snippet in expand(line)]
    blocks: dict[str, list[Block]] = defaultdict(list)
    for (first, producer), (second, consumer) in product(snippets, repeat=2):
        blocks[max(first, second, key=capability)] += _pairs(producer, consumer)
    return blocks


def _pairs(producer: str, consumer: str) -> Iterator[Block]:
    result = next((operand for operand in operands(producer) if operand.access is Access.WRITE), None)
    if result is None or (consumer.startswith(UNIFORM) and not producer.startswith(UNIFORM)):
        return
    random = Random(producer + consumer)
    for slot, operand in enumerate(operands(consumer)):
        if operand.access is Access.WRITE or (operand.bits == 1) != (result.bits == 1):
            continue
        # The two words of a result, and the two of an operand, can have different latencies.
        for word in range(1 if result.bits == operand.bits else 2):
            block = Block(random)
            results = _add(block, producer, {})
            link = _resize(block, results[0][0], result.bits, operand.bits, word)
            for name, bits in _add(block, consumer, {slot: link}):
                block.keep(name, bits, uniform=consumer.startswith(UNIFORM))
            yield block


def _add(block: Block, snippet: str, given: dict[int, str]) -> list[tuple[str, int]]:
    source = Source.UNIFORM if snippet.startswith(UNIFORM) else Source.REGISTER
    return block.add(snippet.removeprefix(UNIFORM), [source] * len(operands(snippet)), given)


def _resize(block: Block, name: str, bits: int, wanted: int, word: int) -> str:
    """Take one word of a register pair, or make a register one word of a pair. Neither costs code."""
    if bits == wanted:
        return name
    resized = block.register(wanted)
    if wanted < bits:
        words = [block.register(32)]
        words.insert(word, resized)
        block.emit(f"mov.b64 {{{', '.join(words)}}}, {name};")
    else:
        words = [block.value(Operand(Access.READ, "u32", 0), Source.REGISTER)]
        words.insert(word, name)
        block.emit(f"mov.b64 {resized}, {{{', '.join(words)}}};")
    return resized

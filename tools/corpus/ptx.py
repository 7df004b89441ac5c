"""The `ptx` part: the instructions of the PTX manual, each with every kind of operand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random

from sassmith.diagnostics import SassmithError
from tools.corpus.compilers import fits, is_worth_compiling, to_cubin
from tools.corpus.harness import Block, Source, module
from tools.corpus.pairs import pair_blocks
from tools.corpus.templates import SNIPPETS, Access, expand, operands, read_sections
from tools.corpus.workspace import cubin_path, run, work_path
from tools.toolkits import BEFORE_VOLTA, NEWEST, find_tool, toolkit_for

PART = "ptx"
PAIRS = SNIPPETS / "pairs.txt"
# Qualifiers and operand kinds are mostly separate fields, so their full product would teach little.
SNIPPETS_PER_TEMPLATE = 160
VARIED_PER_TEMPLATE = 40
UNOPTIMISED_STRIDE = 16
_REFUSED_LINE = re.compile(r", line (\d+); (?:error|fatal)")


def build(targets: Sequence[str]) -> None:
    for path in sorted(set(SNIPPETS.glob("*.txt")) - {PAIRS}):
        for section in read_sections(path):
            name = f"{path.stem}.{section.minimum}"
            blocks = [block for template in section.templates for block in blocks_for(template)]
            _compile(targets, name, blocks, section.minimum, section.directives)
            few = blocks[::UNOPTIMISED_STRIDE]
            _compile(targets, f"{name}.O0", few, section.minimum, section.directives, "-O0")
    for minimum, blocks in pair_blocks(read_sections(PAIRS)).items():
        _compile(targets, f"pairs.{minimum}", blocks, minimum)


def blocks_for(template: str) -> Iterator[Block]:
    """Each snippet of a template on registers, and some of them on every other kind of operand."""
    random = Random(template)
    snippets = list(expand(template))
    snippets = random.sample(snippets, min(len(snippets), SNIPPETS_PER_TEMPLATE))
    for snippet in snippets:
        yield _block(snippet, [Source.REGISTER] * len(operands(snippet)), random)
    varied = [(snippet, sources) for snippet in snippets for sources in _variations(snippet)]
    # Take the kinds in turn, so that none is left out of the sample.
    random.shuffle(varied)
    kinds = list(dict.fromkeys(sources for _, sources in varied))
    pools = {kind: [snippet for snippet, sources in varied if sources == kind] for kind in kinds}
    for kind in islice(cycle(kinds), max(VARIED_PER_TEMPLATE, len(kinds))):
        if pools[kind]:
            yield _block(pools[kind].pop(), kind, random)


def _variations(snippet: str) -> Iterator[tuple[Source, ...]]:
    """One input from elsewhere among registers; all inputs uniform; one immediate among those."""
    found = operands(snippet)
    inputs = [index for index, operand in enumerate(found) if operand.access is Access.READ]
    in_registers = (Source.REGISTER,) * len(found)
    uniform = tuple(Source.UNIFORM if index in inputs else Source.REGISTER for index in range(len(found)))
    if inputs:
        yield uniform
    for index in inputs:
        if not found[index].vector:
            for source in (Source.IMMEDIATE, Source.PARAMETER, Source.UNIFORM, Source.MODIFIED):
                yield (*in_registers[:index], source, *in_registers[index + 1 :])
            if len(inputs) > 1:
                yield (*uniform[:index], Source.IMMEDIATE, *uniform[index + 1 :])


def _block(snippet: str, sources: Sequence[Source], random: Random) -> Block:
    block = Block(random)
    for name, bits in block.add(snippet, sources):
        block.keep(name, bits, uniform=Source.UNIFORM in sources)
    return block


def _compile(
    targets: Sequence[str],
    name: str,
    blocks: list[Block],
    minimum: str,
    directives: str = "",
    level: str = "-O3",
) -> None:
    ptx = work_path(PART, f"{name}.ptx")
    ptx.parent.mkdir(parents=True, exist_ok=True)

    def without_crashes(some: list[Block], target: str) -> list[Block]:
        """For sm_107, ptxas 13.5 crashes on a few instructions when an operand is a constant."""
        ptx.write_text(module(some, minimum, directives))
        try:
            run(find_tool("ptxas", target), f"-arch={target}", level, ptx, "-o", os.devnull)
        except SassmithError as error:
            if "Internal compiler error" not in str(error):
                raise
            halves = (some[: len(some) // 2], some[len(some) // 2 :]) if len(some) > 1 else ()
            return [block for half in halves for block in without_crashes(half, target)]
        return some

    def without_refused(some: list[Block], target: str) -> list[Block]:
        """The snippets are written for sm_75, and ptxas names the lines that an older target lacks."""
        text = module(some, minimum, directives)
        ptx.write_text(text)
        try:
            to_cubin(PART, target, name, ptx, level).unlink()
        except SassmithError as error:
            lines = text.splitlines()
            refused = {lines[int(number) - 1] for number in _REFUSED_LINE.findall(str(error))}
            kept = [block for block in some if refused.isdisjoint(str(block).splitlines())]
            if len(kept) == len(some):  # it crashes on some of them for Kepler
                halves = (some[: len(some) // 2], some[len(some) // 2 :]) if len(some) > 1 else ()
                return [block for half in halves for block in without_refused(half, target)]
            return without_refused(kept, target) if kept else []
        return some

    for target in targets:
        if is_worth_compiling(target, minimum) and not cubin_path(PART, target, name).exists():
            allowed = [block for block in blocks if fits(str(block), target)]
            if toolkit_for(target) is NEWEST:
                allowed = without_crashes(allowed, target)
            elif target in BEFORE_VOLTA:
                allowed = without_refused(allowed, target)
            if allowed:
                ptx.write_text(module(allowed, minimum, directives))
                to_cubin(PART, target, name, ptx, level)

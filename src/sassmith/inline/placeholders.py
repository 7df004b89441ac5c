"""What ptxas compiles in place of a block, and how that is found again in its code.

A placeholder is a row of atomics on one address of shared memory, each of which takes a word and gives one:

    the block's number
    each input; it gives *ballast*, for which ptxas has to find a register
    a store to an address made of ballast, if the block touches memory
    each word of ballast, and each input that stays; it gives an output
    the block's number

ptxas may copy or move such a row, and put other work into it. It can neither drop nor reorder atomics
on one address, nor know their results, nor take those for uniform. The store may alias anything, so no access
passes it. The ballast makes ptxas keep the block's registers free, by spilling if it must. The atomic is of a
kind that the module does not use, so every one in the code has to be accounted for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.inline.blocks import InlineBlock
from sassmith.inline.ptx import BlockText
from sassmith.ir import UNDEFINED, Function, Node, definitions
from sassmith.ir.shapes import Tie
from sassmith.isa.operation import Operation, Raw
from sassmith.isa.syntax import parse_operation
from sassmith.program.kernel import Kernel
from sassmith.rules.forms import encodes
from sassmith.semantics import Space, named_operands, properties_of
from sassmith.targets import Target

_KINDS = {"dec": "u32", "inc": "u32", "exch": "b32"}
"""These are rare, and ptxas does not merge a warp's into one."""
_FIRST_TAG = 0x5A550000
_ADDRESS_WORDS = 2
_WORD, _HALF = "%sassmith_word", "%sassmith_half"


@dataclass(frozen=True, eq=False)
class BlockPlaceholder:
    """The stand-in for one block of the PTX."""

    number: int
    text: BlockText
    block: InlineBlock
    spare: int
    """The words of ballast beyond those that the block is sure to need."""

    @property
    def held(self) -> list[tuple[int, int]]:
        """The words that are only read. They keep their registers, in place of ballast."""
        written = {each[:2] for each in self.block.outputs}
        return [word for word in dict.fromkeys(each[:2] for each in self.block.inputs) if word not in written]

    @property
    def ballast(self) -> int:
        least = _ADDRESS_WORDS * self.block.touches_memory
        return max(self.block.registers - len(self.held), len(self.block.outputs), least) + self.spare

    @property
    def before(self) -> int:
        """The number of atomics that come before the block, with the tag."""
        return 1 + max(len(self.block.inputs), self.ballast)

    @property
    def length(self) -> int:
        return self.before + self.ballast + len(self.held) + 1


@dataclass(eq=False)
class SpliceSite:
    """A copy of a placeholder in ptxas's code."""

    placeholder: BlockPlaceholder
    positions: list[int] = field(default_factory=list)
    """Its atomics."""
    stores: list[int] = field(default_factory=list)

    @property
    def position(self) -> int:
        """The instruction whose place the block takes."""
        return self.stores[0] if self.stores else self.positions[self.placeholder.before]

    @property
    def inputs(self) -> list[int]:
        """The atomics that take the block's inputs."""
        return self.positions[1 : 1 + len(self.placeholder.block.inputs)]

    @property
    def outputs(self) -> list[int]:
        return self.positions[-1 - len(self.placeholder.block.outputs) : -1]

    @property
    def releases(self) -> list[int]:
        """The atomics that take the ballast."""
        return self.positions[-1 - self.placeholder.ballast : -1]


def tag_of(placeholder: BlockPlaceholder) -> int:
    return _FIRST_TAG + placeholder.number


def has_shared_atomics(target: Target) -> bool:
    """Whether a placeholder could be found again. Elsewhere ptxas makes a loop with a lock of each atomic."""
    return encodes(parse_operation("ATOMS.DEC R0, [R0], R0"), target)


def unused_kind(ptx: str) -> str:
    for kind in _KINDS:
        uses = re.findall(rf"\b(?:atom|red)\.[\w.:]*\b{kind}\b[\w.:]*", ptx)
        if all(".global" in each for each in uses):
            return kind
    raise SassmithError(
        f"inline SASS needs one of the atomics {', '.join(_KINDS)} to be unused on shared and generic "
        "addresses, and this source uses them all; move some of its kernels to another file"
    )


def with_placeholders(ptx: str, placeholders: Sequence[BlockPlaceholder], kind: str) -> str:
    """The PTX for ptxas. Every line keeps its number."""
    parts, done = [], 0
    for each in placeholders:
        statements = "; ".join(_statements(each, kind))
        lines = ptx.count("\n", each.text.start, each.text.stop)
        parts += [ptx[done : each.text.start], f"{{ {statements}; }}", "\n" * lines]
        done = each.text.stop
    return "".join([*parts, ptx[done:]])


def _statements(placeholder: BlockPlaceholder, kind: str) -> Iterator[str]:
    block, registers, count = placeholder.block, placeholder.text.registers, placeholder.ballast
    address, unused, *ballast = (f"{_WORD}{number}" for number in range(2 + count))
    words = [[f"{_WORD}{2 + count + 4 * number + n}" for n in range(4)] for number in range(len(registers))]
    types = [placeholder.text.types[name] for name in registers]

    def atomic(result: str | None, data: str | None) -> str:
        return f"atom.shared.{kind}.{_KINDS[kind]} {result or unused}, [{address}], {data or 0}"

    yield f".reg .b32 {_WORD}<{2 + count + 4 * len(registers)}>; .reg .b64 {_HALF}<2>; mov.b32 {address}, 0"
    for name, of_type, own in zip(registers, types, words, strict=True):
        yield _unpacking(name, of_type, own)
    tag = atomic(None, hex(tag_of(placeholder)))
    yield tag
    yield from (atomic(*each) for each in zip_longest(ballast, (words[n][at] for n, at, _ in block.inputs)))
    if block.touches_memory:
        yield f"mov.b64 {_HALF}0, {{{ballast[0]}, {ballast[1]}}}; st.volatile.b32 [{_HALF}0], {ballast[0]}"
    released = [*(words[n][at] for n, at in placeholder.held), *ballast]
    results: list[str | None] = [None] * (len(released) - len(block.outputs))
    yield from map(atomic, [*results, *(words[n][at] for n, at, _ in block.outputs)], released)
    yield tag
    for number in dict.fromkeys(each.operand for each in block.outputs):
        yield _packing(registers[number], types[number], words[number])


def _unpacking(name: str, kind: str, words: Sequence[str]) -> str:
    if kind == "pred":
        return f"selp.b32 {words[0]}, 1, 0, {name}"
    if kind.endswith("128"):
        halves = (_unpacking(f"{_HALF}{n}", "b64", words[2 * n :]) for n in range(2))
        return "; ".join([f"mov.b128 {{{_HALF}0, {_HALF}1}}, {name}", *halves])
    if kind.endswith("64"):
        return f"mov.b64 {{{words[0]}, {words[1]}}}, {name}"
    return f"{'cvt.u32.u16' if kind.endswith('16') else 'mov.b32'} {words[0]}, {name}"


def _packing(name: str, kind: str, words: Sequence[str]) -> str:
    if kind == "pred":
        return f"setp.ne.b32 {name}, {words[0]}, 0"
    if kind.endswith("128"):
        halves = (_packing(f"{_HALF}{n}", "b64", words[2 * n :]) for n in range(2))
        return "; ".join([*halves, f"mov.b128 {name}, {{{_HALF}0, {_HALF}1}}"])
    if kind.endswith("64"):
        return f"mov.b64 {name}, {{{words[0]}, {words[1]}}}"
    return f"{'cvt.u16.u32' if kind.endswith('16') else 'mov.b32'} {name}, {words[0]}"


def may_hold_placeholders(kernel: Kernel, kind: str) -> bool:
    return any(_is_atomic(each.operation, kind) for each in kernel.instructions)


def _is_atomic(operation: Operation | Raw, kind: str) -> bool:
    """Whether this is one of a placeholder's atomics."""
    if isinstance(operation, Raw) or kind.upper() not in operation.modifiers:
        return False
    return properties_of(operation).is_atomic and properties_of(operation).space is Space.SHARED


def data_of(node: Node) -> int:
    """The value that an atomic or a store takes, or `UNDEFINED` for RZ."""
    operand = named_operands(node.shape.template)["a" if node.shape.properties.is_atomic else "value"]
    return next((node.sources[part.start] for part in node.shape.parts if part.operand == operand), UNDEFINED)


def find_sites(function: Function, placeholders: Sequence[BlockPlaceholder], kind: str) -> list[SpliceSite]:
    """Every placeholder in the code. Each must be whole, on one path and without a guard."""
    sites: list[SpliceSite] = []
    site: SpliceSite | None = None
    steps = function.steps

    def refusal(why: str) -> SassmithError:
        listing = function.kernel.listing
        place = listing.locate(site.placeholder.block.line) if site and listing else None
        message = f"inline SASS cannot be placed in {function.kernel.name}, since ptxas {why}"
        return SassmithError(Diagnostic(message, place, "put the block into a __noinline__ function"))

    for position, node in enumerate(function.nodes):
        properties = node.shape.properties
        if site and (properties.transfer or steps.predecessors[position] != [position - 1]):
            raise refusal("has put a branch into its placeholder")
        is_store = properties.is_store and properties.space is Space.GENERIC
        if not (_is_atomic(node.shape.template, kind) or (site and is_store)):
            continue
        if node.shape.is_guarded:
            raise refusal("has guarded a placeholder")
        if site is None:
            if not (placeholder := _tagged(function, node, placeholders)):
                raise refusal("has merged or divided a placeholder")
            sites.append(site := SpliceSite(placeholder))
        (site.stores if is_store else site.positions).append(position)
        if len(site.positions) == site.placeholder.length:
            if _tagged(function, node, placeholders) is not site.placeholder or not _is_whole(site):
                raise refusal("has reordered its placeholder")
            site = None
    if site:
        raise refusal("has dropped a part of its placeholder")
    return sites


def _is_whole(site: SpliceSite) -> bool:
    before = site.placeholder.before
    between = [site.positions[before - 1] < store < site.positions[before] for store in site.stores]
    return between == [True] * site.placeholder.block.touches_memory


def _tagged(
    function: Function, node: Node, placeholders: Sequence[BlockPlaceholder]
) -> BlockPlaceholder | None:
    """The placeholder whose number the atomic takes, whichever path leads to it."""
    defined = definitions(function)
    constants: set[int | None] = set()
    seen = [data_of(node)]
    for value in seen:
        source, sources = defined.nodes[value], []
        if value in defined.phis and defined.phis[value].arguments:
            sources = list(defined.phis[value].arguments.values())
        elif source and source.shape.move and source.shape.reads <= 1:
            sources = list(source.operands)
            constants.update(() if sources else [source.shape.move.constant])
            sources += source.kept
        elif source and source.shape.reads and (held := _kept_by_call(function, source, value)):
            sources = [held]
        else:
            return None
        seen += (each for each in sources if each not in seen)
    tag = constants.pop() if len(constants) == 1 else None
    return placeholders[tag - _FIRST_TAG] if tag and 0 <= tag - _FIRST_TAG < len(placeholders) else None


def _kept_by_call(function: Function, call: Node, result: int) -> int:
    """What a register held before a call of outside code, which has to keep one that is read afterwards."""
    homes = function.homes
    is_outside = call.shape.implicit and not any(part.tie is Tie.SHARED for part in call.shape.implicit)
    return next(
        (each for each in call.operands if is_outside and homes[each][:2] == homes[result][:2]), UNDEFINED
    )

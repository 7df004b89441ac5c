"""PTX around a snippet that feeds its operands and keeps its results, so that ptxas must emit it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from random import Random

from tools.corpus.templates import OPERAND, Access, Operand, operands

PARAMETER_BYTES = 2048
BLOCKS_PER_KERNEL = 16
PRELUDE = """\
.version 9.0
.target {target}
.address_size 64
.extern .shared .align 16 .b8 lanes[];
.const .align 16 .b8 table[4096];
.global .texref image;
.global .surfref canvas;
"""
IMMEDIATES = {
    "f16": (0x4248, 0xB400),
    "f16x2": (0x4248B400, 0x38004500),
    "f32": (0x40490FDB, 0xBE800000),
    "f64": (0x4009200000000000, 0xC00921FB54442D18),  # the second is too long for an instruction
    "ptr": (0x1200,),
    "sptr": (0x1200,),
}


class Source(Enum):
    """Where a value comes from. ptxas folds each into a different form of the instruction."""

    REGISTER = auto()
    IMMEDIATE = auto()
    PARAMETER = auto()
    UNIFORM = auto()
    MODIFIED = auto()
    """Negated, inverted or absolute; for an address, a uniform base plus an index."""


class Block:
    """One scope of PTX: all its loads, then its snippets, then all its stores.

    The loads and stores are volatile, so ptxas neither drops them nor mixes neighbouring blocks.
    """

    def __init__(self, random: Random) -> None:
        self._random = random
        self._count = 0
        self._loads: list[str] = []
        self._code: list[str] = []
        self._stores: list[str] = []

    def __str__(self) -> str:
        return (
            "{ "
            + " ".join(self._loads)
            + "\n  "
            + " ".join(self._code)
            + "\n  "
            + " ".join(self._stores)
            + " }"
        )

    def register(self, bits: int) -> str:
        self._count += 1
        self._loads.append(f".reg .{'pred' if bits == 1 else f'b{bits}'} v{self._count};")
        return f"v{self._count}"

    def emit(self, code: str) -> None:
        self._code.append(code)

    def add(
        self, snippet: str, sources: Sequence[Source], given: Mapping[int, str] | None = None
    ) -> list[tuple[str, int]]:
        """Add a snippet, with one source for each operand. Returns its results and their widths.

        `given` names, by operand, a register to use as the first element instead of a new value.
        """
        texts, results = [], []
        for index, (operand, source) in enumerate(zip(operands(snippet), sources, strict=True)):
            names = [given[index]] if given and index in given else []
            while len(names) < max(1, operand.vector):
                written = operand.access is Access.WRITE
                names.append(self.register(operand.bits) if written else self.value(operand, source))
            texts.append("{" + ", ".join(names) + "}" if operand.vector else names[0])
            if operand.access is not Access.READ:
                results += [(name, operand.bits) for name in names]
        self.emit("{ " + OPERAND.sub(lambda _: texts.pop(0), snippet) + " }")
        return results

    def value(self, operand: Operand, source: Source) -> str:
        name, bits = self.register(operand.bits), operand.bits
        if bits == 1:
            word = self.value(Operand(Access.READ, "u32", 0), source)
            code = f"setp.gt.u32 {name}, {word}, 9;"
        elif bits == 128:
            low, high = (self.value(Operand(Access.READ, "u64", 0), source) for _ in range(2))
            code = f"mov.b128 {name}, {{{low}, {high}}};"
        elif source is Source.REGISTER:
            code = f"ld.volatile.shared.b{bits} {name}, {self._slot()};"
        elif source is Source.IMMEDIATE:
            choices = IMMEDIATES.get(operand.type.replace("bf", "f"), (3, 13, 0x1235))
            code = f"mov.b{bits} {name}, {self._random.choice(choices):#x};"
        elif source is Source.PARAMETER:
            code = f"ld.param.b{bits} {name}, [arguments+{self._random.randrange(0, PARAMETER_BYTES, 8)}];"
        elif source is Source.UNIFORM:
            code = f"xor.b{bits} {name}, {self.value(operand, Source.PARAMETER)}, block{bits};"
        else:
            code = self._modify(name, operand)
        self._loads.append(code)
        return name

    def _modify(self, name: str, operand: Operand) -> str:
        if operand.type in ("ptr", "sptr"):
            index = self.value(Operand(Access.READ, "u32", 0), Source.REGISTER)
            base = self.value(operand, self._random.choice((Source.UNIFORM, Source.PARAMETER)))
            half = "wide" if operand.type == "ptr" else "lo"
            return f"mad.{half}.u32 {name}, {index}, {self._random.choice((1, 1, 4, 8, 16))}, {base};"
        if operand.type in ("f16", "f16x2", "f32", "f64"):
            choices = (f"neg.{operand.type}", f"abs.{operand.type}")
        else:
            choices = (f"neg.s{operand.bits}", f"not.b{operand.bits}")
        return f"{self._random.choice(choices)} {name}, {self.value(operand, Source.REGISTER)};"

    def keep(self, name: str, bits: int, uniform: bool = False) -> None:
        if bits == 1:
            word = self.register(32)
            self._stores.append(f"selp.b32 {word}, lane32, 77, {name};")
            self.keep(word, 32)
        elif bits == 128:
            low, high = self.register(64), self.register(64)
            self._stores.append(f"mov.b128 {{{low}, {high}}}, {name};")
            self.keep(low, 64)
            self.keep(high, 64)
        else:
            if uniform:
                # A store takes no uniform data, so ptxas would compute the value in every lane.
                self._stores.append(f"mul.lo.u{bits} {name}, {name}, lane{bits};")
            self._stores.append(f"st.volatile.shared.b{bits} {self._slot()}, {name};")

    def _slot(self) -> str:
        return f"[slot+{self._random.randrange(0, 1024, 8)}]"


def module(blocks: Sequence[Block], target: str, directives: str = "") -> str:
    lines = [PRELUDE.format(target=target)]
    for start in range(0, len(blocks), BLOCKS_PER_KERNEL):
        lines += [
            f".visible .entry k{start}(.param .align 16 .b8 arguments[{PARAMETER_BYTES}]) {directives} {{",
            ".reg .b16 lane16, block16; .reg .b32 lane32, block32, slot; .reg .b64 lane64, block64;",
            "mov.u32 lane32, %tid.x; cvt.u16.u32 lane16, lane32; cvt.u64.u32 lane64, lane32;",
            "mov.u32 block32, %ctaid.x; cvt.u16.u32 block16, block32; mov.b64 block64, {block32, block32};",
            "mov.u32 slot, lanes; mad.lo.u32 slot, lane32, 1024, slot;",
            *map(str, blocks[start : start + BLOCKS_PER_KERNEL]),
            "ret; }\n",
        ]
    return "\n".join(lines)

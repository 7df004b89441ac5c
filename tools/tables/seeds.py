"""Words to start learning from: what compilers emit, a sweep of every opcode, and known forms."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from itertools import chain, islice
from operator import or_
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from sassmith.isa.codec import Codec
from sassmith.isa.form import Form
from sassmith.isa.operation import codes_of
from sassmith.isa.table import table_path
from sassmith.isa.word import WordFormat
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS
from tools.tables.families import FAMILIES, WordFamily
from tools.tables.oracle import Oracle
from tools.tables.probing import bits_of

_LOW_64 = (1 << 64) - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_VARIED_BITS = 10


def encodings_in(cubin: Path, codec: Codec) -> list[bytes]:
    with cubin.open("rb") as file:
        sections = ELFFile(file).iter_sections("SHT_PROGBITS")
        codes = (section.data() for section in sections if section.name.startswith(".text"))
        return list(chain.from_iterable(map(codec.split, codes)))


def compiled_words(cubins: Iterable[Path], codec: Codec) -> Counter[int]:
    """Words of each kind in the cubins, with the number of instructions that each stands for."""
    family = FAMILIES[codec.format]
    examples: dict[int, int] = {}
    counts: Counter[int] = Counter()
    for cubin in cubins:
        halves = np.array(encodings_in(cubin, codec), "S16").view("<u8").reshape(-1, 2)
        low, high = halves[:, 0], halves[:, 1]
        kinds = (low & (family.kind_mask & _LOW_64)) ^ (high & (family.kind_mask >> 64)) * _MIXER
        kinds ^= (low * _MIXER >> 40) % family.examples_of_a_kind << 8
        for number, position in enumerate(family.register_fields):
            is_zero = (halves[:, position // 64] >> position % 64 & 0xFF) == 0xFF
            kinds ^= is_zero.astype("<u8") << 16 + number
        for kind, index, count in zip(*np.unique(kinds, return_index=True, return_counts=True), strict=True):
            word = codec.word_of(int(low[index]) | int(high[index]) << 64)
            counts[examples.setdefault(int(kind), word)] += int(count)
    return counts


def swept_words(oracle: Oracle) -> list[int]:
    """Legal words of every opcode that nvdisasm knows, found by filling the other bits in many ways."""
    family = oracle.family
    words = opcode_sweep(family, 8)
    known = {word & family.swept for word, text in zip(words, oracle.texts(words), strict=True) if text}
    # Most of a narrow family's codes are those of a few short opcodes.
    fills = 24 if family.is_narrow else 120
    words = [word for opcode in sorted(known) for word in _fills(family, opcode, fills)]
    return [word for word, reading in zip(words, oracle.read(words), strict=True) if reading]


def example_of(form: Form) -> int:
    """The word with the form's first modifiers and operand styles, and zero for every number."""
    codes = [*(choice.spellings for choice in form.choices), *(slot.patterns for slot in form.slots)]
    return reduce(or_, (next(iter(each)) for each in codes), form.default | form.encode_guard(None))


def tabled_words(format: WordFormat) -> list[int]:
    """A word of each form of the family's tables. The sweep misses an opcode that few fills make legal."""
    targets = (load_target(name) for name in DISTINCT_TARGETS if table_path(name).exists())
    forms = (form for each in targets if each.codec.format is format for form in each.table.forms())
    return list(dict.fromkeys(map(example_of, forms)))


def varied_words(forms: Iterable[Form]) -> list[int]:
    """Words with other codes in the modifier bits that a form holds fixed.

    Learning flips one or two bits at a time, and ATOM.POPC.INC is further from any other legal word.
    """
    words: list[int] = []
    by_kind = {
        (form.default & form.format.opcode_mask, form.fixed_mask & FAMILIES[form.format].modifier_bits): form
        for form in forms
    }
    for (opcode, mask), form in by_kind.items():
        generator = random.Random(opcode)
        sample = (generator.getrandbits(128) & mask for _ in range(1 << _MOST_VARIED_BITS))
        codes = codes_of(mask) if mask.bit_count() <= _MOST_VARIED_BITS else sample
        rest = example_of(form) & ~mask
        words += [rest | code for code in codes]
    return words


def nearby_words(forms: Iterable[Form]) -> list[int]:
    """Words one fixed bit from other modifiers of a form than those it was surveyed with.

    Kepler's LDG is a few words among those of TEX, and no flip leads from LDG to LDG.S8.
    """
    words = []
    for form in forms:
        fixed = list(bits_of(form.fixed_mask & FAMILIES[form.format].modifier_bits))
        for choice in form.choices:
            rest = example_of(form) & ~choice.mask
            words += [(rest | code) ^ bit for code in islice(choice.spellings, 8) for bit in fixed]
    return words


def opcode_sweep(family: WordFamily, fills: int) -> list[int]:
    return [word for opcode in family.opcodes() for word in _fills(family, opcode, fills)]


def _fills(family: WordFamily, opcode: int, count: int) -> list[int]:
    generator = random.Random(opcode)
    zeros = sum(0xFF << position for position in family.register_fields) | family.true_predicates
    fills = [0, zeros, (1 << family.filled_bits) - 1]
    while len(fills) < count:
        fill = -1
        for _ in range(1 + len(fills) % 3):
            fill &= generator.getrandbits(family.filled_bits)
        fills.append(fill)
    return [family.unguarded(fill & ~family.swept | opcode) for fill in fills]

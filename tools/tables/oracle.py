"""Asks nvdisasm what instruction words mean."""

from __future__ import annotations

import logging
import pickle
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer, NotANumber, Operand, Real
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.isa.word import KEPLER_WORDS
from sassmith.targets import load_target
from tools.tables.families import FAMILIES
from tools.toolkits import find_tool

log = logging.getLogger(__name__)

# With yield set nvdisasm hides `.reuse`, so every word is shown with this control code.
_CONTROL = Control(stall=1)
_BATCH = 60_000
# No narrow immediate comes near this address, so a number that does is a relative one.
_BASE = 1 << 62
_ADDRESS = re.compile(r"0x(?:40|3f|41|3e)[0-9a-f]{14}\b")
# Before sm_70 addresses have 32 bits, so the mnemonic has to say which numbers are relative.
_NARROW_BASE = 1 << 30
_NARROW_ADDRESS = re.compile(r"((?<!\.)\b(?:BRA|CAL|PBK|PCNT|PEXIT|PLONGJMP|PRET|SSY)\b[^[]* )(0x[0-9a-f]+)$")
_LINE = re.compile(r"/\*([0-9a-f]{8,16})\*/\s+(.*?)\s*;")
_PADDING = re.compile(r"([-+]INF|[-+][QS]NAN|-0\.0) ")
_BAD_ADDRESS = re.compile(r"at address 0x([0-9a-f]+)")
_NAN = re.compile(r"[-+][QS]NAN|NAN\(0x[0-9a-f]+\)")
# sm_80 to sm_89 print the descriptor register of a load or store only if this bit is set.
_SHOW_DESCRIPTOR = 1 << 101


class Oracle:
    """nvdisasm's text for words of one target, remembered between runs in `cache`."""

    def __init__(self, target: str, cache: Path | None = None) -> None:
        self.target = target
        self.calls = 0
        self._codec = load_target(target).codec
        self.family = FAMILIES[self._codec.format]
        self._base = _NARROW_BASE if self.family.is_narrow else _BASE
        self._cache = cache
        self._texts: dict[int, str] = pickle.loads(cache.read_bytes()) if cache and cache.exists() else {}
        self._with_descriptor: set[int] = set()

    def save(self) -> None:
        if self._cache:
            self._cache.parent.mkdir(parents=True, exist_ok=True)
            self._cache.write_bytes(pickle.dumps(self._texts))

    def show_descriptors(self, samples: Iterable[int]) -> None:
        """From now on, show the descriptor for every opcode that hides one among these words."""
        words = [] if self.family.is_narrow else [word & ~_SHOW_DESCRIPTOR for word in samples]
        texts = self.texts([each for word in words for each in (word, word | _SHOW_DESCRIPTOR)])
        for word, before, after in zip(words, texts[::2], texts[1::2], strict=True):
            if before and "desc[" not in before and "desc[" in after:
                self._with_descriptor.add(word & self.family.held)

    def texts(self, words: Sequence[int]) -> list[str]:
        """Each word's text, with code addresses made relative; empty where nvdisasm refuses the word."""
        words = list(map(self._codec.word_of, words))
        held = self.family.held
        shown = [word | _SHOW_DESCRIPTOR * (word & held in self._with_descriptor) for word in words]
        self._texts.update((word, "") for word in words if self._is_control_word(word))
        new = [word for word in dict.fromkeys(words + shown) if word not in self._texts]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            self._texts.update(zip(batch, self._disassemble(batch), strict=True))
        return [
            self._texts[revealing if "desc[" in self._texts[revealing] and self._texts[word] else word]
            for word, revealing in zip(words, shown, strict=True)
        ]

    def read(self, words: Sequence[int]) -> list[Operation | None]:
        return [each and self._codec.as_meant(each) for each in map(read_text, self.texts(words))]

    def _is_control_word(self, word: int) -> bool:
        """nvdisasm refuses Kepler's control word in an instruction's place without saying where."""
        return self.family.format is KEPLER_WORDS and word & (0x1F << 59 | 3) == 0x08 << 56

    def _position_at(self, address: int) -> int:
        position = self._codec.position_at(address % self._base)
        assert position is not None
        return position

    def _make_relative(self, text: str, address: int) -> str:
        def relative(target: str) -> str:
            return f"`(.{int(target, 16) - address:+#x})"

        if self.family.is_narrow:
            return _NARROW_ADDRESS.sub(lambda found: found[1] + relative(found[2]), text)
        if "MOV" in text:  # from sm_100 on a move takes a 64-bit immediate, which can look like any address
            return text
        return _ADDRESS.sub(lambda found: relative(found[0]), text)

    def _disassemble(self, words: list[int]) -> list[str]:
        run = self._run(words)
        if run.returncode == 0:
            texts = [""] * len(words)
            for line in _LINE.finditer(run.stdout):
                address = int(line[1], 16)
                if (position := self._position_at(address)) < len(words):
                    texts[position] = self._make_relative(_PADDING.sub(r"\1", line[2]), address)
            return texts
        bad = {self._position_at(int(address, 16)) for address in _BAD_ADDRESS.findall(run.stderr)}
        if "More than one pattern" in run.stderr or not bad:
            if len(words) == 1:
                return [""]
            return self._disassemble(words[: len(words) // 2]) + self._disassemble(words[len(words) // 2 :])
        rest = iter(self._disassemble([word for index, word in enumerate(words) if index not in bad]))
        return ["" if index in bad else next(rest) for index in range(len(words))]

    def _run(self, words: list[int]) -> subprocess.CompletedProcess[str]:
        self.calls += 1
        control = self._codec.control_bits(_CONTROL)
        with tempfile.NamedTemporaryFile() as file:
            file.write(self._codec.join(word | control for word in [*words, self.family.nop]))
            file.flush()
            machine = self.target.replace("sm_", "SM")
            command = [
                str(find_tool("nvdisasm", self.target)),
                "-b",
                machine,
                "-ndf",
                "-raw",
                "-base",
                hex(self._base),
                file.name,
            ]
            return subprocess.run(command, capture_output=True, text=True, check=False)


def read_text(text: str) -> Operation | None:
    """nvdisasm's text as a value; None if it is empty or holds a placeholder for an illegal code."""
    if not text or "INVALID" in text or "???" in text:
        return None
    try:
        operation = parse_operation(_NAN.sub("NAN(0x0)", text) if "NAN" in text else text)
    except InstructionError as error:
        log.warning("nvdisasm printed %r, which the parser refuses: %s", text, error.message)
        return None
    return as_printed(operation)


def as_printed(operation: Operation) -> Operation:
    """Drop what nvdisasm's text cannot say, so that a decoded operation compares with it."""
    if any(isinstance(operand, Integer | NotANumber) for operand in operation.operands):
        return replace(operation, operands=tuple(map(_as_printed, operation.operands)), hidden=None)
    return replace(operation, hidden=None) if operation.hidden else operation


def _as_printed(operand: Operand) -> Operand:
    if isinstance(operand, Integer) and operand.decimal:
        return Real.of(operand.value, operand.style)
    return NotANumber(0, operand.style) if isinstance(operand, NotANumber) else operand


def same_text(ours: str, theirs: str) -> bool:
    """Whether our text is nvdisasm's apart from NaN payloads and the suffix for hidden bits."""

    def plain(text: str) -> str:
        return _NAN.sub("NAN", text.partition(" .bits(")[0])

    return ours == theirs or plain(ours) == plain(theirs)

"""Named registers: their declarations, and their use in an instruction."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Keyword, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.reference import REFERENCE
from sassmith.program.launch_values import find_launch_value
from sassmith.program.uses import UseFinder
from sassmith.program.variables import FIRST_VARIABLE, WORD_NAMES, Variable, Variables
from sassmith.targets import Target, load_target
from sassmith.text.directive import Directive
from sassmith.text.values import Token, read_number

DECLARATIONS = {
    "reg": RegisterFile.GENERAL,
    "ureg": RegisterFile.UNIFORM,
    "pred": RegisterFile.PREDICATE,
    "upred": RegisterFile.UNIFORM_PREDICATE,
    "breg": RegisterFile.BARRIER,
}
_DIRECTIVES = {file: name for name, file in DECLARATIONS.items()}
_SIZES = {"": 1, ".32": 1, ".64": 2, ".128": 4}
_WORDS = {2: {"lo": 0, "hi": 1, "x": 0, "y": 1}, 4: {name: n for n, name in enumerate(WORD_NAMES[4])}}
_LONGEST = 1 << 16
_MOST_SINGLE_LINES = 24
_LINE_WIDTH = 100
_DECLARED = re.compile(r"([A-Za-z_]\w*)(?:\[(\d+)\])?", re.ASCII)
_RESERVED = re.compile(r"(?:U?[RP]|S?B)\d+|U?RZ|U?PT|U?PR|SR(?:Z|_\w*)|INF|[QS]?NAN|gsb\d|param|consecutive")
_PHYSICAL = re.compile(r"(U?[RP]|B)(\d{1,9})")
_NAME = r"(?<![\w.$%])(?P<name>[A-Za-z_]\w*)"
_SUBSCRIPT = r"\[\s*(?P<subscript>-?\d{1,9}|0[xX][0-9a-fA-F]{1,8})\s*\]"
# References, `.bits(...)` and the space of `c[0x0][0x10]` are passed over, whatever is declared.
_USE = re.compile(
    rf"{REFERENCE}|\.bits\([^)]*\)|(?<![\w.])(?:cx?(?=\[[^\]]*\]\s*\[)|desc(?=\[(?:[^\[\]]|\[\w*\])*\]\s*\[))"
    r"|\bparam\[(?P<parameter>[^\]]*)\]|\blaunch\[\s*(?P<launch>[A-Za-z][^\]]*?)\s*\]"
    rf"|{_NAME}(?:{_SUBSCRIPT})?(?:\.(?P<word>lo|hi|[xyzw])\b)?"
)
_SPACES = ("gdesc", "idesc", "tmem")
_WITH_ATTRIBUTES = re.compile(r"\b(?:ALD|AST|IPA|LDTRAM|VILD)\b")  # a[0x10] and v[0x10] are a shader's
_MNEMONIC = re.compile(r"\s*(?:@\S+\s+)?([\w.]*)")


class Names:
    """The named registers of one kernel, as far as it has been read."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self._lines: dict[str, int] = {}
        self._next = FIRST_VARIABLE

    def declare(self, directive: Directive, line: int, target: Target) -> None:
        """Declares the directive's variables, even on a faulty line, so that one error causes no others."""
        file, tokens = DECLARATIONS[directive.name], directive.tokens
        errors = []
        align = 1
        if tokens and str(tokens[0].value).startswith(".") and not tokens[0].key:
            size, *tokens = tokens
            align = _SIZES.get(str(size.value), 0) * (file in (RegisterFile.GENERAL, RegisterFile.UNIFORM))
            if not align:
                advice = (
                    ".reg and .ureg take .32, .64 and .128; anything longer is an array, as in `.reg acc[8]`"
                )
                errors.append(directive.error(f"there is no .{directive.name}{size.value!s}", size, advice))
        if not tokens:
            raise directive.error(
                f".{directive.name} lacks a name", help=f"write `.{directive.name} a, b[4]`"
            )
        latest: Variable | None = None
        for token in tokens:
            try:
                if not token.key and token.value != "consecutive":
                    latest = None
                    latest = self._new(directive, token, file, align or 4)
                    self._lines[latest.name], self._next = line, latest.next_index
                elif latest:
                    latest = _with_option(latest, directive, token, target)
                else:
                    raise directive.error("an option comes after the name that it is for", token)
                self.variables[latest.name] = latest
            except InstructionError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def temporary(self, name: str, file: RegisterFile, width: int) -> Variable:
        """Declares a register or a pair that no line can name."""
        variable = Variable(f"{name}#{len(self.variables)}", file, self._next, width, width)
        self.variables[variable.name], self._next = variable, variable.next_index
        return variable

    def numbered(
        self, text: str, parameter: Callable[[str, tuple[int, int]], str], target: str
    ) -> tuple[str, list[tuple[int, int]]]:
        """An instruction with numbers for its names, and by how much it has grown from each column on."""
        head = _MNEMONIC.match(text)
        assert head, "the pattern matches the empty string"
        parts, growth = [], []
        done = grown = 0
        for match in _USE.finditer(text):
            if match["parameter"] is not None:
                new: str | None = parameter(match["parameter"], match.span("parameter"))
            elif match["launch"]:
                new = _launch_value(match["launch"], match.span("launch"), target)
            else:
                new = self._register(match) if match["name"] and match.start() != head.start(1) else None
            if new:
                parts += [text[done : match.start()], new]
                done, grown = match.end(), grown + len(new) - len(match[0])
                growth.append((done + grown, grown))
        return "".join([*parts, text[done:]]), growth

    def numbered_marks(self, text: str, column: int) -> str:
        """What follows the semicolon, with numbers for the names in the marks that take registers."""

        def numbered(mark: re.Match[str]) -> str:
            try:
                return mark[1] + _USE.sub(
                    lambda use: (use["name"] and self._register(use)) or use[0], mark[2]
                )
            except InstructionError as error:
                span = column + mark.start(2), column + mark.end(2)
                raise InstructionError(error.message, help=error.help, span=span) from None

        return re.sub(r"(\.(?:coop_group|atomic16|mbarrier)\()([^)]*)", numbered, text)

    def _new(self, directive: Directive, token: Token, file: RegisterFile, align: int) -> Variable:
        declared = _DECLARED.fullmatch(token.value) if isinstance(token.value, str) else None
        if not declared:
            advice = "a name has letters, digits and underscores, and an array its length: acc[64]"
            raise directive.error("expected the name of a register", token, advice)
        name, count = declared[1], int(declared[2] or 1)
        if _RESERVED.fullmatch(name):
            raise directive.error(
                f"{name} already means something in an instruction", token, "choose another name"
            )
        if name in self.variables:
            advice = f"it is already declared on line {self._lines[name]}; rename one of them"
            raise directive.error(f"the register {name} is declared twice", token, advice)
        if not 0 < count <= _LONGEST:
            raise directive.error(f"an array has from 1 to {_LONGEST} elements", token)
        return Variable(name, file, self._next, count * align, align)

    def _register(self, match: re.Match[str]) -> str | None:
        """The register that a word names, or None if it is no variable's name, as R4 and SR_TID are not."""
        name, subscript, word = match.group("name", "subscript", "word")
        variable = self.variables.get(name)
        bracket_follows = match.string.startswith("[", match.end())
        if name in _SPACES and (bracket_follows if variable else bracket_follows or subscript):
            return None
        if name in ("a", "v") and _WITH_ATTRIBUTES.search(match.string):
            return None
        if variable is None:
            self._refuse_undeclared(match)
            return None
        count = variable.width // variable.align
        offset = 0
        if bracket_follows:
            advice = f"write a number, as in {name}[0]; a word of an element is .lo, .hi, .x, .y, .z or .w"
            raise InstructionError(f"cannot read the subscript of {name}", help=advice, span=match.span())
        if subscript:
            number = read_number(subscript)
            limit, stride = (count, variable.align) if count > 1 else (variable.width, 1)
            if not 0 <= number < limit:
                advice = f"it runs from {name}[0] to {name}[{limit - 1}]"
                raise InstructionError(f"there is no {name}[{number}]", help=advice, span=match.span())
            offset = number * stride
        if word:
            words = _WORDS.get(variable.align, {}) if not offset % variable.align else {}
            if word not in words:
                legal = ", ".join(f".{each}" for each in WORD_NAMES.get(variable.align, ()))
                advice = f"its words are {legal}" if words else "only a 64-bit or 128-bit value has words"
                raise InstructionError(f"{name} has no word .{word}", help=advice, span=match.span())
            offset += words[word]
        return f"{variable.file}{variable.index + offset}"

    def _refuse_undeclared(self, match: re.Match[str]) -> None:
        name = match["name"]
        if physical := _PHYSICAL.fullmatch(name):
            if int(physical[2]) >= FIRST_VARIABLE:
                raise InstructionError(f"there is no register {name}", span=match.span("name"))
        elif not _RESERVED.fullmatch(name) and not match.string.startswith("[", match.end()):
            from difflib import get_close_matches

            by_case = {known.lower(): known for known in self.variables}
            # The keywords of the instruction set, such as 2D or ALL, are in capitals.
            close = get_close_matches(name.lower(), by_case, 1, 1 if name.isupper() else 0.5)
            if close or not name[0].isupper():
                advice = f"declare it before its first use, as in `.reg {name}`"
                help = f"did you mean {by_case[close[0]]}? If not, {advice}" if close else advice
                raise InstructionError(
                    f"the register {name} is not declared", help=help, span=match.span("name")
                )


def _launch_value(name: str, span: tuple[int, int], target: str) -> str:
    try:
        return f"c[0x0][{find_launch_value(name, load_target(target)).offset:#x}]"
    except InstructionError as error:
        raise InstructionError(error.message, help=error.help, span=span) from None


def _with_option(variable: Variable, directive: Directive, token: Token, target: Target) -> Variable:
    file = variable.file
    if not token.key:
        return replace(variable, consecutive=True)
    if token.key == "bank" and file is RegisterFile.GENERAL:
        return replace(variable, bank=directive.bounded(token, target.banks - 1))
    if token.key != "pin":
        options = f"pin={file}4, {'bank=1, ' * (file is RegisterFile.GENERAL)}consecutive"
        raise directive.error(f".{directive.name} has no option {token.key}", token, f"it has {options}")
    physical = _PHYSICAL.fullmatch(str(token.value))
    last = target.registers.get(file, 0) - variable.width
    if not physical or physical[1] != file or int(physical[2]) > last:
        advice = f"it can start at {file}0 to {file}{last}" if last >= 0 else "it is longer than the file"
        raise directive.error(f"{variable.name} cannot be pinned to {token.value!s}", token, advice)
    return replace(variable, pinned=int(physical[2]))


def original_column(column: int, growth: Sequence[tuple[int, int]]) -> int:
    return column - next((grown for start, grown in reversed(growth) if start <= column), 0)


def printable(variables: Sequence[Variable]) -> list[Variable]:
    """The variables under names that the text can declare: a builder's may be repeated or reserved."""
    taken = {variable.name for variable in variables}
    given = set()
    last_number: dict[str, int] = {}
    result = []
    for variable in variables:
        stem = re.sub(r"\W+|^(?=\d)|^$", "_", variable.name, flags=re.ASCII)
        name = stem = f"_{stem}" if _RESERVED.fullmatch(stem) else stem
        while name in given or (name != variable.name and name in taken):
            last_number[stem] = last_number.get(stem, 1) + 1
            name = f"{stem}_{last_number[stem]}"
        given.add(name)
        result.append(replace(variable, name=name, align=min(variable.align, max(_SIZES.values()))))
    return result


def print_declarations(variables: Sequence[Variable]) -> Iterator[str]:
    """A line for each variable. Many variables share lines, with those of their kind."""
    declarations = [(_directive_of(each), _declared(each)) for each in variables]
    if len(declarations) <= _MOST_SINGLE_LINES:
        yield from map(" ".join, declarations)
        return
    for directive in dict.fromkeys(directive for directive, _ in declarations):
        line = ""
        for name in (name for kind, name in declarations if kind == directive):
            if line and len(line) + len(name) > _LINE_WIDTH:
                yield line
                line = ""
            line += f", {name}" if line else f"{directive} {name}"
        yield line


def _directive_of(variable: Variable) -> str:
    return f".{_DIRECTIVES[variable.file]}" + (f".{32 * variable.align}" if variable.align > 1 else "")


def _declared(variable: Variable) -> str:
    count = -(-variable.width // variable.align)
    words = [variable.name + (f"[{count}]" if count > 1 else "")]
    words += [f"pin={variable.file}{variable.pinned}"] if variable.pinned is not None else []
    words += [f"bank={variable.bank}"] if variable.bank is not None else []
    return " ".join([*words, "consecutive"] if variable.consecutive else words)


class NamedLines:
    """Spells the operations of a kernel with its variables' names."""

    def __init__(self, variables: Sequence[Variable], target: str) -> None:
        self.variables = Variables(variables)
        self._finder = UseFinder(load_target(target).table, self.variables)

    def spell(self, operation: Operation) -> str:
        """A vector's bare name is kept for a wide operand, and its first word is `.lo` or `.x`."""
        operands = list(operation.operands)
        with suppress(InstructionError):  # assembling reports it
            uses = self._finder.find(operation)[1]
            wide = {use.operand for use in uses if use.width > 1}
            for position, each in enumerate(operands):
                if type(each) is Register and position not in wide:
                    variable = self.variables.covering(each.file, each.index)
                    if variable and variable.align > 1:
                        name = variable.spell(each.index - variable.index)
                        operands[position] = Keyword(str(each).replace(each.name, name))
        return self.variables.with_names(str(replace(operation, operands=tuple(operands))))

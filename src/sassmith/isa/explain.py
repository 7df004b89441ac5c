"""Says why no form of the table takes an operation, and what would be legal."""

from __future__ import annotations

from sassmith.isa.counterparts import advice_for
from sassmith.isa.defaults import with_defaults
from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.operation import Operation
from sassmith.isa.slot import shape_of
from sassmith.isa.suggest import nearest, types_in
from sassmith.isa.table_file import TableFile

_MOST_FORMS_LISTED = 10


def why_no_form(operation: Operation, file: TableFile) -> InstructionError:
    def has_form(mnemonic: str, modifiers: tuple[str, ...], shape: tuple[str, ...]) -> bool:
        forms = map(file.form, file.by_mnemonic.get(mnemonic, ()))
        return any(each.shape == shape and each.encode_modifiers(modifiers) is not None for each in forms)

    def fits(candidate: Operation) -> bool:
        whole = with_defaults(candidate, has_form)
        return has_form(whole.mnemonic, whole.modifiers, tuple(map(shape_of, whole.operands)))

    error = _what_is_wrong(operation, file)
    help = advice_for(operation, fits) or error.help
    return InstructionError(error.message, help=help, operand=error.operand, modifier=error.modifier)


def _what_is_wrong(operation: Operation, file: TableFile) -> InstructionError:
    mnemonic = operation.mnemonic
    if mnemonic not in file.by_mnemonic:
        help = nearest(mnemonic, file.by_mnemonic)
        if mnemonic in file.lacks:
            help = "only the later GPUs of its family have it"
        return InstructionError(f"this target has no instruction {mnemonic}", help=help)
    forms = [file.form(number) for number in file.by_mnemonic[mnemonic]]
    known = sorted({name for form in forms for name in form.ranks})
    for modifier in operation.modifiers:
        if modifier not in known:
            return InstructionError(
                f"{mnemonic} has no modifier .{modifier}",
                help=nearest(f".{modifier}", [f".{name}" for name in known]) or "it takes none",
                modifier=modifier,
            )
    taking = [form for form in forms if form.encode_modifiers(operation.modifiers) is not None]
    if taking:
        return _wrong_operands(operation, taking)
    shape = tuple(map(shape_of, operation.operands))
    return _wrong_modifiers(operation, [form for form in forms if form.shape == shape] or forms)


def _wrong_operands(operation: Operation, forms: list[Form]) -> InstructionError:
    written = [shape_of(operand) for operand in operation.operands]

    def agreeing(shape: tuple[str, ...]) -> int:
        return next((n for n, (a, b) in enumerate(zip(written, shape, strict=False)) if a != b), len(shape))

    shapes = sorted(
        dict.fromkeys(form.shape for form in forms),
        key=lambda shape: (abs(len(shape) - len(written)), -agreeing(shape)),
    )
    lines = [f"    {operation.name} {', '.join(shape)}".rstrip() for shape in shapes[:_MOST_FORMS_LISTED]]
    if len(shapes) > len(lines):
        lines.append(f"    and {len(shapes) - len(lines)} more")
    return InstructionError(
        f"no form of {operation.name} takes the operands ({', '.join(written)})",
        help="\n".join(["the legal forms, nearest first:", *lines]),
        operand=agreeing(shapes[0]) if len(shapes[0]) == len(written) else None,
    )


def _wrong_modifiers(operation: Operation, forms: list[Form]) -> InstructionError:
    """Suggest the legal spelling that keeps the most of what was written, and all of its data types."""
    written, types = set(operation.modifiers), types_in(operation.modifiers)

    def distance(names: tuple[str, ...]) -> tuple[int, int]:
        differing = written.symmetric_difference(names)
        return len(types_in(differing)), len(differing)

    def closest(form: Form) -> tuple[str, ...]:
        names = [name for choice in form.choices for name in min(choice.spellings.values(), key=distance)]
        return tuple(sorted(names, key=form.ranks.__getitem__))

    candidates = sorted(dict.fromkeys(map(closest, forms)), key=distance)
    legal = next((each for each in candidates if types_in(each) == types), None)
    if legal is None:
        known = dict.fromkeys(f".{name}" for form in forms for name in types_in(form.ranks))
        problem = "no legal set has just these data types" if types else "it needs its data types"
        advice = f"{problem}; it takes some of {', '.join(known)}"
    else:
        advice = f"the nearest legal set is {'.'.join((operation.mnemonic, *legal))}"
    return InstructionError(
        f"{operation.name} is not a legal set of modifiers: one is missing, out of order or in conflict",
        help=advice,
    )

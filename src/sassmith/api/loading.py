"""Makes modules from any input, by a choice of target and kernels."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassmith.api.choosing_cubins import place_of, select_cubins, summary_of
from sassmith.api.left_out import Chosen, left_out, with_left_out
from sassmith.api.module import Module, about
from sassmith.api.selection import ambiguous, choose_kernels, choose_targets, listed, split_number
from sassmith.api.unread import unread_in
from sassmith.binary import limits
from sassmith.binary.mapped import Source, map_file, name_of
from sassmith.binary.packaging import Packed, is_cubin, is_package
from sassmith.diagnostics import Diagnostic, SassmithError

_BINARY = re.compile(rb"\0")


class Launchable(NamedTuple):
    module: Module
    """The module holds all of the cubin, and not only the kernel."""
    name: str


def load(source: Source, *, arch: str | None = None, kernel: str | None = None) -> Module:
    """Read a cubin, a text, or one cubin of a fatbin, object, static archive, shared library or executable.

    `source` is a path or the file's bytes, and the content says which kind it is. `arch` and `kernel`
    select within it; if several cubins still fit, the error lists them.
    """
    return next(_load_modules(source, arch, kernel, several=False))


def load_all(source: Source, *, arch: str | None = None, kernel: str | None = None) -> Iterator[Module]:
    """Read every cubin of one target that fits, each when it is asked for. The arguments are `load`'s."""
    return _load_modules(source, arch, kernel, several=True)


def parse(text: str, filename: str = "<text>", *, arch: str | None = None) -> Module:
    """Read a text of any kind, whose target `arch` may name. An error lists all that is wrong."""
    with about(filename):
        module = read_text(text, filename, arch)
        choose_targets([module.target], arch)
        return module


def _load_modules(source: Source, arch: str | None, kernel: str | None, *, several: bool) -> Iterator[Module]:
    """The one module that fits, or with `several` all of one target. Each is lifted when it is asked for."""
    filename = name_of(source)
    with about(filename):
        return modules_in(map_file(source), filename, arch, kernel, several=several)


def load_all_and_unread(
    source: Source, arch: str | None, kernel: str | None
) -> tuple[Iterator[Module], tuple[Diagnostic, ...]]:
    """The results of `load_all` and `unread`, from one reading of the file, which may be a pipe."""
    filename = name_of(source)
    with about(filename):
        data = map_file(source)
        return modules_in(data, filename, arch, kernel, several=True), unread_in(data, filename)


def modules_in(
    data: memoryview, filename: str, arch: str | None, kernel: str | None, *, several: bool
) -> Iterator[Module]:
    if _is_container(data):
        chosen = select_cubins(data, filename, arch, kernel)
        loaded = _narrow(chosen, several=several)
        rest = left_out(data, filename, chosen, loaded, by_kernel=kernel is not None)
        return (with_left_out(_lift(packed, names, filename), rest) for packed, names in loaded.items())
    number, pattern = split_number(kernel)
    module = _only_module(data, filename, arch, number)
    return iter([module if pattern is None else module.select(pattern)])


def load_for_launch(source: Source, arch: str | None, kernel: str | None) -> Launchable:
    """The one kernel that `kernel` chooses, or the only one that there is."""
    filename = name_of(source)
    number, pattern = split_number(kernel)
    with about(filename):
        data = map_file(source)
        if _is_container(data):
            (packed,) = _narrow(select_cubins(data, filename, arch, kernel), several=False)
            module = _lift(packed, None, filename)
        else:
            module = _only_module(data, filename, arch, number)
        entries = [each.name for each in module.kernels if each.entry]
        if not entries:
            raise SassmithError("it has no kernel to launch; give a build with a __global__ function")
        names = entries if pattern is None else choose_kernels(entries, pattern)
        if len(names) > 1:
            raise ambiguous("several kernels fit; choose one", [f"--kernel {name}" for name in names])
    return Launchable(module, names[0])


def read_text(text: str, filename: str, arch: str | None) -> Module:
    from sassmith.text.formats import TextFormat, format_of

    filename = filename or "<text>"
    limits.TEXT_BYTES.check(len(text))
    match format_of(text, filename):
        case TextFormat.SASS:
            from sassmith.text.parser import parse_program

            return Module(parse_program(text, filename, arch), filename)
        case TextFormat.CUASM:
            from sassmith.text.cuasm import read_cuasm

            program, notes = read_cuasm(text, filename)
        case TextFormat.TURINGAS:
            from sassmith.text.turingas import read_turingas

            program, notes = read_turingas(text, filename, arch)
        case TextFormat.MAXAS:
            from sassmith.api.maxas_codes import with_codes_of_maxas
            from sassmith.text.maxas import read_maxas

            source, notes = read_maxas(text, filename, arch)
            program = with_codes_of_maxas(source)
        case TextFormat.LISTING:
            return _read_listing(text, filename, arch)
    return Module(program, filename, notes=notes)


def text_of(data: memoryview) -> str:
    is_utf_16 = bytes(data[:2]) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if not is_utf_16 and _BINARY.search(data, 0, 1 << 16):
        raise SassmithError(
            "not a cubin, a Linux file that holds cubins, or a text in UTF-8 or in UTF-16 with a byte-order "
            "mark; `nvcc -cubin` makes a cubin"
        )
    limits.TEXT_BYTES.check(len(data))
    text = str(data, "utf-16" if is_utf_16 else "utf-8-sig", "replace")
    if not text or text.isspace():
        raise SassmithError("the file is empty")
    return text


def _is_container(data: memoryview) -> bool:
    return is_package(data) and not is_cubin(data)


def _only_module(data: memoryview, filename: str, arch: str | None, number: int | None) -> Module:
    """The module of a cubin or a text, which must be what `arch` and the cubin's `number` ask for."""
    module = _lift_file(data, filename) if is_cubin(data) else read_text(text_of(data), filename, arch)
    choose_targets([module.target], arch)
    if number not in (None, 1):
        raise SassmithError(f"there is no cubin {number}; it is only one")
    return module


def _read_listing(text: str, filename: str, arch: str | None) -> Module:
    from sassmith.targets.tableless import TABLELESS
    from sassmith.text.listings.kernels import read_listing
    from sassmith.text.listings.reader import targets_in

    named = targets_in(text)
    targets = sorted(choose_targets(named, arch)) if named else [_target_of_unnamed(text, arch)]
    if len(targets) > 1:
        raise ambiguous(
            "it lists code for several targets; choose one", [f"--arch {each}" for each in targets]
        )
    if targets[0] in TABLELESS:
        from sassmith.text.listings.fermi import read_tableless_listing

        program, notes = read_tableless_listing(text, filename, targets[0])
        return Module(program, filename, from_listing=True, notes=notes, tableless=targets[0])
    program, notes = read_listing(text, filename, targets[0])
    return Module(program, filename, from_listing=True, notes=notes)


def _target_of_unnamed(text: str, arch: str | None) -> str:
    """The target of a listing that names none. Only Fermi's can be told from the code."""
    from sassmith.targets import load_target
    from sassmith.targets.tableless import FERMI, TABLELESS
    from sassmith.text.formats import is_before_volta, is_for_fermi

    if arch is None and is_for_fermi(text):
        return FERMI
    if arch in TABLELESS or (arch and (load_target(arch).is_pre_volta or not is_before_volta(text))):
        return arch
    if is_before_volta(text):
        raise SassmithError(
            "this seems to be a listing for Fermi, Kepler, Maxwell or Pascal; "
            "name its target, as in --arch sm_20, sm_35, sm_52 or sm_61"
        )
    raise SassmithError("this listing does not say which GPU it is for; name it, as in --arch sm_90")


def _narrow(chosen: Chosen, *, several: bool) -> Chosen:
    """The chosen cubins without those that have no kernels, which every link adds, and without copies.

    If `several` may remain, only a cubin that has the same data and attributes too is a copy.
    """
    counts = Counter(packed.entry.target for packed in chosen)
    # The cubin that a link adds has the link's target, which need not be that of any object.
    if len(counts) > 1 and sum(_has_code_for(target, chosen) for target in counts) != 1:
        choices = [f"--arch {each}  ({count:,} cubin{'s' * (count > 1)})" for each, count in counts.items()]
        raise ambiguous("it has code for several targets; choose one", choices)
    if len(chosen) == 1:
        return chosen
    distinct: dict[Hashable, tuple[Packed, Sequence[str]]] = {}
    for packed, names in chosen.items():
        summary = summary_of(packed)
        if names := names or list(summary.code):
            distinct.setdefault(
                summary.facts(names) if several else summary.fingerprint(names), (packed, names)
            )
    if len(distinct) > 1 and not several:
        choices = [f"--kernel {packed.number}:  ({listed(names, 3)})" for packed, names in distinct.values()]
        raise ambiguous(
            "several cubins fit; choose by a kernel's name, or by number as in --kernel N:PATTERN", choices
        )
    return {packed: chosen[packed] for packed, _ in distinct.values()} or dict([next(iter(chosen.items()))])


def _has_code_for(target: str, chosen: Chosen) -> bool:
    return any(
        names or summary_of(packed).code for packed, names in chosen.items() if packed.entry.target == target
    )


def _lift_file(data: memoryview, filename: str) -> Module:
    from sassmith.cubin.lift import lift

    limits.CUBIN_BYTES.check(len(data))
    return Module(lift(bytes(data)), filename)


def _lift(packed: Packed, names: Sequence[str] | None, filename: str) -> Module:
    from sassmith.cubin.select import select

    place = place_of(filename, packed)
    with about(place):
        module = _lift_file(memoryview(packed.entry.unpack()), place)
        return module if names is None else replace(module, program=select(module.program, names))

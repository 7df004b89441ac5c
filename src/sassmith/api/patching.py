"""The verb `sassmith.patch`, which puts an edited cubin back in the file that it came from."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sassmith.api.choosing_cubins import names_in, place_of, select_cubins, summary_of
from sassmith.api.places import naming
from sassmith.api.selection import ambiguous, listed
from sassmith.api.unread import unread_in
from sassmith.binary import dialect, limits
from sassmith.binary.elf import RELOCATABLE, read_elf, second_description
from sassmith.binary.fatbin import EntryKind
from sassmith.binary.mapped import Source, map_file, name_of
from sassmith.binary.packaging import Packed, is_cubin, replace_cubins
from sassmith.binary.summary import CubinSummary, ListedKernel
from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.targets.names import name_in_header


@dataclass(frozen=True, slots=True)
class Patched:
    data: bytes = field(repr=False)
    """The new file."""
    replaced: tuple[int, ...]
    """The numbers of the cubins that were replaced."""
    warnings: tuple[Diagnostic, ...]
    """A warning for each way in which other code could run in place of the patch."""
    unread: tuple[Diagnostic, ...] = ()
    """A note for each kind of code that was not searched for the kernels."""


def patch(host: Source, cubin: Source, *, into: Collection[int] = ()) -> Patched:
    """A copy of `host` with the kernels of `cubin` in place of those with the same names and target.

    Where several of its cubins have such kernels and their code differs, `into` gives the numbers to replace.
    """
    with naming(name_of(cubin)):
        new = _read_cubin(cubin)
        summary = CubinSummary(read_elf(new))
        if not summary.kernels():
            raise SassmithError("it has no kernels, by which its place is found")
    filename = name_of(host)
    with naming(filename):
        data = map_file(host)
        everything = list(select_cubins(data, filename, None, None))
        holders = _holders(everything, filename, summary)
        chosen = _choose(holders, summary, into)
        replacements = {}
        for packed in chosen:
            with naming(place_of(filename, packed)):
                old = packed.entry.unpack()
                fitted = _fitted(old, new)
                replacements[packed.number] = None if fitted == old else fitted
        result = replace_cubins(data, lambda packed: replacements.get(packed.number))
        place = Location(filename) if filename else None
        warnings = tuple(_rivals(chosen, holders, place))
    return Patched(result, tuple(replacements), warnings, unread_in(data, filename))


def _read_cubin(source: Source) -> bytes:
    data = map_file(source)
    if not is_cubin(data):
        raise SassmithError(
            "not a cubin; `sassmith asm` makes one of a text, and `sassmith extract` of a fatbin"
        )
    limits.CUBIN_BYTES.check(len(data))
    return bytes(data)


def _holders(everything: Sequence[Packed], filename: str, new: CubinSummary) -> dict[Packed, list[str]]:
    """The cubins for the same target that have some of the new one's kernels, each with all its names."""
    target = dialect.target_of(new.elf)
    # A cubin does not always say that it is for a family of GPUs, although its fatbin does.
    same = [each for each in everything if name_in_header(each.entry.target) == name_in_header(target)]
    if not same:
        targets = dict.fromkeys(each.entry.target for each in everything)
        raise SassmithError(f"the new cubin is for {target}, and this file has code for {listed(targets)}")
    wanted = {kernel.name for kernel in new.kernels() if kernel.entry} or set(new.code)
    names = {packed: names_in(filename, packed) for packed in same}
    holders = {packed: some for packed, some in names.items() if not wanted.isdisjoint(some)}
    if not holders:
        present = dict.fromkeys(name for some in names.values() for name in some)
        raise SassmithError(
            f"none of its cubins for {target} has {listed(sorted(wanted), 3)}; they have {listed(present)}"
        )
    return holders


def _choose(holders: Mapping[Packed, list[str]], new: CubinSummary, into: Collection[int]) -> list[Packed]:
    choices = [f"--into {packed.number}  {listed(names, 3)}" for packed, names in holders.items()]
    if missing := set(into) - {packed.number for packed in holders}:
        raise ambiguous(
            f"cubin {min(missing)} lacks the new cubin's target or kernels; these have them", choices
        )
    if into:
        return [packed for packed in holders if packed.number in into]
    wanted = set(new.code)
    fitting = [packed for packed, names in holders.items() if wanted <= set(names)] or list(holders)
    if len({(each.fingerprint(wanted), each.data(wanted)) for each in map(summary_of, fitting)}) == 1:
        return fitting  # copies of one template, any of which the runtime may launch
    alike = [packed for packed in fitting if wanted == set(holders[packed])]
    if len(alike) != 1:
        raise ambiguous(
            "several cubins have these kernels, with different code or data; name one or more", choices
        )
    return alike


def _fitted(old: bytes, new: bytes) -> bytes:
    """The cubin that stands in for `old`. It must offer all that the host's code relies on."""
    before, after = CubinSummary(read_elf(old)), CubinSummary(read_elf(new))
    if before.elf.header.type != after.elf.header.type:
        needed = "with" if before.elf.header.type == RELOCATABLE else "without"
        raise SassmithError(
            f"only one of the two cubins is relocatable; build the new one {needed} -rdc=true"
        )
    kernels = {kernel.name for kernel in after.kernels()}
    refuse_other_parameters(before, after, kernels)
    # In relocatable code, another object may call any function.
    relied_on = [
        each.name for each in before.kernels() if each.entry or before.elf.header.type == RELOCATABLE
    ]
    if not all(name in kernels for name in relied_on):
        from sassmith.api.merging import merge

        return merge(old, new)
    variables = after.variables()
    if lost := [name for name, size in before.variables().items() if variables.get(name) != size]:
        raise SassmithError(
            f"the host may use {listed(lost)}, which the new cubin lacks or has in another size"
        )
    description = second_description(after.elf.sections)
    inherited = description and description == second_description(before.elf.sections)
    if inherited and before.fingerprint(before.code) != after.fingerprint(after.code):
        from sassmith.api.merging import undescribed

        return undescribed(new)  # another tool changed the code
    return new


def refuse_other_parameters(before: CubinSummary, after: CubinSummary, names: Collection[str]) -> None:
    """Raises an error if one of these kernels takes other parameters than the host passes it."""
    kernels = {kernel.name: kernel for kernel in after.kernels() if kernel.name in names}
    for kernel in before.kernels():
        if kernel.name in kernels and kernel.parameters != kernels[kernel.name].parameters:
            raise SassmithError(
                f"the host passes {kernel.name} parameters of these sizes: {_sizes(kernel)}, "
                f"but the new kernel takes: {_sizes(kernels[kernel.name])}; "
                "keep the parameters and their places as they were"
            )


def _sizes(kernel: ListedKernel) -> str:
    return listed([str(size) for _, size in kernel.parameters], 30)


def _rivals(
    chosen: Sequence[Packed], holders: Collection[Packed], place: Location | None
) -> Iterator[Diagnostic]:
    """A warning for each kind of code that the driver may take instead."""

    def warning(rule: str, message: str, help: str) -> Diagnostic:
        return Diagnostic(message, place, help, Severity.WARNING, rule)

    target = chosen[0].entry.target
    replaced = {packed.entry for packed in chosen}
    beside = [entry for packed in chosen for entry in packed.fatbin if entry not in replaced]
    targets = dict.fromkeys(
        each.target for each in beside if each.kind == EntryKind.CUBIN and each.target != target
    )
    if preferred := [each for each in targets if each in (f"{target}a", f"{target}f")]:
        del targets[preferred[0]]
        yield warning(
            "other-target",
            f"the fatbin also has code for {preferred[0]}, which the driver can choose on the very same GPU",
            f"patch the cubin for {preferred[0]} too",
        )
    if targets:
        yield warning(
            "other-target",
            f"only the code for {target} changed, and the fatbin also has code for {listed(targets)}, "
            "which the driver chooses on those GPUs",
            "patch the cubin for each GPU that you run on",
        )
    if ptx := dict.fromkeys(entry.target for entry in beside if entry.kind == EntryKind.PTX):
        yield warning(
            "ptx",
            f"the fatbin also has PTX for {listed(ptx)}, which the driver compiles instead "
            "on a GPU that no cubin fits, and always under CUDA_FORCE_PTX_JIT=1",
            f"run on a GPU of {target}, or build without PTX so that another GPU gives an error",
        )
    if copies := [str(packed.number) for packed in holders if packed not in chosen]:
        yield warning(
            "other-copy",
            f"kernels of the same names are also in cubin {listed(copies)}, and those may be launched",
            "name every cubin that is to change with --into",
        )

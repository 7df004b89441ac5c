"""`optimize` for a whole file, of whatever kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sassmith.api.containers import cubins_in, rewrite_numbered
from sassmith.api.loading import modules_in
from sassmith.api.module import about, load
from sassmith.api.optimization import optimize
from sassmith.api.places import naming
from sassmith.api.selection import split_number
from sassmith.binary.mapped import Source, map_file, name_of
from sassmith.binary.packaging import is_package
from sassmith.diagnostics import SassmithError
from sassmith.isa.table import TARGETS
from sassmith.report.optimization import KernelSummary


def optimize_file(
    source: Source,
    *,
    as_text: bool = False,
    arch: str | None = None,
    kernel: str | None = None,
    report: Callable[[KernelSummary], object] = lambda summary: None,
    **options: Any,
) -> bytes:
    """A file of the same kind; a text gives a cubin. The `options` are `optimize`'s."""
    filename = name_of(source)
    with naming(filename):
        data = map_file(source)  # only once, since it may be a pipe
        chosen = {each.number: each for each in cubins_in(data, filename, arch, kernel)}
    if as_text or not is_package(data):
        with about(filename):
            module = next(modules_in(data, filename, arch, kernel if as_text else None, several=False))
        _, pattern = split_number(kernel)
        module = optimize(module, kernel=pattern, report=report, **options)
        return module.to_text().encode() if as_text else module.to_cubin(check=False)
    if not any(each.target in TARGETS for each in chosen.values()):
        load(chosen[min(chosen)].read())  # which refuses the target by name

    def change(number: int, cubin: bytes) -> bytes:
        entry = chosen[number]
        names = [each.name for each in entry.kernels()]
        try:
            module = load(cubin)
        except SassmithError as error:
            if len(chosen) == 1:
                raise
            for name in names:
                report(KernelSummary(name, entry.target, None, reason=error.diagnostics[0].message))
            return cubin
        result = optimize(module, kernel=names, report=report, **options)
        return cubin if result is module else result.to_cubin(check=False)

    with naming(filename):
        return rewrite_numbered(data, filename, chosen, change)

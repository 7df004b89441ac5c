"""`optimize` for a whole file, of whatever kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sassmith.api.containers import cubins, rewrite
from sassmith.api.module import load
from sassmith.api.optimization import optimize
from sassmith.binary.mapped import Source, map_file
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
    chosen = cubins(source, arch=arch, kernel=kernel)
    if as_text or not is_package(map_file(source)):
        module = optimize(
            load(source, arch=arch, kernel=kernel if as_text else None),
            kernel=kernel,
            report=report,
            **options,
        )
        return module.to_text().encode() if as_text else module.to_cubin(check=False)
    if not any(each.target in TARGETS for each in chosen):
        load(chosen[0].read())  # which refuses the target by name
    # `rewrite` goes through the cubins in the same order.
    selection = {each.number: each for each in chosen}
    numbers = iter(each.number for each in cubins(source))

    def change(cubin: bytes) -> bytes:
        entry = selection.get(next(numbers))
        if entry is None:
            return cubin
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

    return rewrite(source, change)

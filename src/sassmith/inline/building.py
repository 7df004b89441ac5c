"""From PTX with blocks of inline SASS to a cubin, by way of ptxas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sassmith.checks.hazards import Context, Finding, HazardError, contexts_of
from sassmith.codegen.registers.limits import OverBudgetError
from sassmith.cubin.lift import lift
from sassmith.cubin.lower import lower
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.inline.blocks import InlineBlock, read_blocks
from sassmith.inline.placeholders import (
    BlockPlaceholder,
    SpliceSite,
    find_sites,
    has_shared_atomics,
    may_hold_placeholders,
    unused_kind,
    with_placeholders,
)
from sassmith.inline.placement import place
from sassmith.inline.ptx import BlockText
from sassmith.inline.sources import LISTING, Places
from sassmith.inline.splice import splice
from sassmith.ir import Function, build_function
from sassmith.machine.model import load_machine
from sassmith.optimizer.rebuilding import is_debug_build
from sassmith.program.garbage import paused_collector
from sassmith.program.instruction import Raw
from sassmith.program.kernel import Kernel

_MORE_BALLAST = (4, 12, 32)
"""Where the registers do not suffice, ptxas is asked in turn for this many more, and one for each input."""


def build_cubin(
    ptx: str,
    blocks: Sequence[BlockText],
    target: str,
    ptxas: Callable[[str], bytes],
    name: str,
    sources: Callable[[], Iterable[Path]],
) -> tuple[bytes, list[Diagnostic]]:
    """The cubin with the PTX's `blocks` in it, and the warnings about them. `ptxas` may be called again.

    `sources` gives the files in which the blocks were written. It is called only for a message.
    """
    builder = _Builder(ptx, target, Places(name, sources))
    try:
        with paused_collector():
            cubin, warnings = builder.build(blocks, ptxas)
    except HazardError as error:
        raise HazardError(dict.fromkeys(map(builder.relocated_finding, error.findings))) from None
    except SassmithError as error:
        if (moved := tuple(map(builder.places.relocated, error.diagnostics))) == error.diagnostics:
            raise
        raise SassmithError(dict.fromkeys(moved)) from None
    return cubin, list(dict.fromkeys(builder.places.relocated(each._diagnostic()) for each in warnings))


class _Builder:
    def __init__(self, ptx: str, target: str, places: Places) -> None:
        self._ptx, self._machine, self.places = ptx, load_machine(target), places

    def build(self, texts: Sequence[BlockText], ptxas: Callable[[str], bytes]) -> tuple[bytes, list[Finding]]:
        if not has_shared_atomics(self._machine.target):
            problem = f"inline SASS needs atomics on shared memory, which {self._machine.target} lacks"
            raise SassmithError(
                Diagnostic(problem, self.places.of(texts[0], (0, 0)), "build for sm_50 or later")
            )
        blocks, kind = read_blocks(texts, self._machine, self.places), unused_kind(self._ptx)
        tries: Counter[int] = Counter()
        while True:
            placeholders = [
                BlockPlaceholder(number, text, block, _spare(block, tries[number]))
                for number, (text, block) in enumerate(zip(texts, blocks, strict=True))
            ]
            program = lift(ptxas(with_placeholders(self._ptx, placeholders, kind)))
            contexts, is_debug = contexts_of(program), is_debug_build(program)
            kernels, warnings = [], []
            crowded: set[int] = set()
            for kernel in program.kernels:
                if may_hold_placeholders(kernel, kind):
                    function = self._function_of(kernel)
                    sites = find_sites(function, placeholders, kind)
                    try:
                        kernel, found = self._finish(function, sites, contexts[kernel.name], is_debug)
                        warnings += found
                    except OverBudgetError as error:
                        crowded |= (numbers := {site.placeholder.number for site in sites})
                        if min(tries[number] for number in numbers) >= len(_MORE_BALLAST):
                            raise self._too_crowded(error, kernel, sites) from None
                kernels.append(kernel)
            if not crowded:
                return lower(replace(program, kernels=tuple(kernels))), warnings
            tries.update(crowded)

    def relocated_finding(self, finding: Finding) -> Finding:
        found = self.places.relocated(finding._diagnostic())
        return replace(
            finding, message=found.message, help=found.help, location=found.location, related=found.related
        )

    def _function_of(self, kernel: Kernel) -> Function:
        if kernel.pinned or any(isinstance(each.operation, Raw) for each in kernel.instructions):
            reason = kernel.pinned or "it has instructions that the tables do not know"
            raise SassmithError(f"inline SASS cannot be placed in {kernel.name}: {reason}")
        return build_function(replace(kernel, listing=self.places.listing), self._machine)

    def _finish(
        self, function: Function, sites: Sequence[SpliceSite], context: Context, is_debug: bool
    ) -> tuple[Kernel, list[Finding]]:
        def finish(*, padded: bool) -> tuple[Kernel, list[Finding]]:
            spliced = splice(function, sites, padded=padded)
            return place(function.kernel, spliced, self._machine, context, keeps_registers=is_debug)

        try:
            try:
                return finish(padded=False)
            except HazardError:
                return finish(padded=True)
        except (HazardError, OverBudgetError):
            raise
        except SassmithError as error:
            first = Location(LISTING, sites[0].placeholder.block.line)
            raise SassmithError(
                replace(each, location=each.location or first) for each in error.diagnostics
            ) from None

    def _too_crowded(
        self, error: OverBudgetError, kernel: Kernel, sites: Sequence[SpliceSite]
    ) -> SassmithError:
        largest = max((site.placeholder.block for site in sites), key=lambda block: block.registers)
        found = error.diagnostics[0]
        message = f"this block does not fit into {kernel.name}: {found.message.partition(': ')[0]}"
        help = "allow the kernel more registers, or keep fewer values in the block at once"
        return SassmithError(Diagnostic(message, found.location or Location(LISTING, largest.line), help))


def _spare(block: InlineBlock, tries: int) -> int:
    return len(block.inputs) + _MORE_BALLAST[min(tries, len(_MORE_BALLAST)) - 1] if tries else 0

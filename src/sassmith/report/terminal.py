"""An analysis as text, with colour for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from sassmith.analysis.finding import CostFinding
from sassmith.analysis.prediction import Bottleneck
from sassmith.analysis.sources import SourceFiles, base_name, printable
from sassmith.analysis.summary import InstructionSummary, KernelAnalysis, LoopSummary
from sassmith.binary.mangling import demangle
from sassmith.diagnostics import Severity

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_MOST_LISTED = 5
_LONGEST_CHAIN = 12
_DETAILED_SHARE = 0.05
_HOT_CYCLES = 4


@dataclass(frozen=True, slots=True)
class Pen:
    color: bool

    def __call__(self, text: str, style: str = "") -> str:
        text = printable(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.color and style and text else text


def analysis_text(
    target: str,
    findings: Sequence[CostFinding],
    kernels: Sequence[KernelAnalysis],
    files: SourceFiles | None,
    pen: Pen,
) -> str:
    """The report of an analysis. With `files`, it has each kernel's listing too."""
    lines: list[str] = []
    for kernel in kernels:
        lines += [*_kernel(kernel, target, pen), ""]
        lines += [*_listing(kernel, files, pen), ""] if files else []
    for finding in findings:
        head, *rest = str(finding).split("\n")
        style = "yellow" if finding.severity is Severity.WARNING else "cyan"
        cost = f"cost: {percent(finding.share)} of {demangle(finding.kernel)}, by estimate"
        lines += [pen(head, style), *map(pen, rest), pen(cost, "dim"), ""]
    warnings = sum(finding.severity is Severity.WARNING for finding in findings)
    counted = f"kernels: {len(kernels)}, " if kernels else ""
    return "\n".join([*lines, f"{counted}warnings: {warnings}, notes: {len(findings) - warnings}", ""])


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def amount(cycles: float) -> str:
    return f"{cycles:,.0f}" if cycles >= 100 else f"{cycles:.1f}".removesuffix(".0")


def bound_of(loop: LoopSummary) -> str:
    if loop.bound is Bottleneck.PIPE:
        return f"the {loop.pipe} pipe"
    names = {
        Bottleneck.CHAIN: "dependency chains",
        Bottleneck.BANKS: "register banks",
        Bottleneck.BARRIER: "barriers",
        Bottleneck.COPIES: "asynchronous copies",
        Bottleneck.WGMMA_WAITS: "waits for wgmma",
        Bottleneck.UNKNOWN: "tensor memory's products, which are not modelled",
    }
    return names.get(loop.bound, loop.bound)


def title_of(loop: LoopSummary) -> str:
    if not loop.depth:
        return "outside loops"
    line = f", {base_name(loop.file)}:{loop.line}" if loop.file else ""
    return f"loop at {loop.offset:#x}{line}{f', depth {loop.depth}' if loop.depth > 1 else ''}"


def _kernel(kernel: KernelAnalysis, target: str, pen: Pen) -> Iterator[str]:
    fit = kernel.occupancy
    yield f"{pen(demangle(kernel.name), 'bold')} ({target}{'' if kernel.entry else ', a device function'})"
    limit = "in this launch" if kernel.blocks_per_sm < fit.blocks else "before occupancy drops"
    free = f", {kernel.free_registers} free {limit}" if kernel.entry and fit.blocks else ""
    yield f"  registers  {kernel.registers} used, {kernel.live_registers} live at the peak{free}"
    if kernel.shared_memory or kernel.stack:
        yield f"  memory     {kernel.shared_memory:,} bytes shared, {kernel.stack:,} of stack"
    if kernel.entry:
        grid = f"; the grid gives {kernel.blocks_per_sm}" if kernel.blocks_per_sm < fit.blocks else ""
        yield (
            f"  occupancy  {fit.warps} of {fit.most_warps} warps, limited by {' and '.join(fit.limited_by)}: "
            f"{fit.blocks} block{'s' * (fit.blocks != 1)} of {kernel.threads} threads{grid}"
        )
    if kernel.profile:
        yield pen(f"  measured   {kernel.profile.seconds * 1e6:,.1f} us on the {kernel.profile.device}")
        yield from _row("  pipes busy", _parts(kernel.profile.pipes))
    yield from (pen(f"  note       {note}", "dim") for note in kernel.notes)
    for loop in kernel.parts:
        yield from _loop(kernel, loop, pen)


def _loop(kernel: KernelAnalysis, loop: LoopSummary, pen: Pen) -> Iterator[str]:
    measured = f" ({amount(loop.measured_cycles)} measured)" if loop.measured_cycles else ""
    yield (
        f"  {pen(title_of(loop), 'bold')}: {loop.instructions:,} instructions, {amount(loop.cycles)} cycles"
        f"{measured}, bound by {pen(bound_of(loop), 'cyan')}; {percent(loop.share)} of the time"
    )
    if loop.share < _DETAILED_SHARE:
        return
    yield from _row("    lost to", _amounts(loop.lost))
    if use := loop.tensor_cores:
        waits = ", ".join(islice(_amounts(use.waits), _MOST_LISTED))
        busy = f"busy {amount(use.cycles)} cycles, {percent(use.share)}"
        yield from _row("    tensor", [busy + f"; they wait for {waits}" * bool(waits)])
    if loop.stages:
        yield from _row("    stages", [str(loop.stages)])
    yield from _row("    pipes", _amounts(loop.pipes))
    if loop.dual_issue is not None:
        yield from _row("    pairs", [f"{loop.dual_issue:.0%} of the instructions are dual-issued"])
    yield from _row("    measured", _parts(loop.measured_stalls or {}))
    if kernel.warps_per_scheduler > 1:
        yield from _row(
            "    one warp", [f"{amount(loop.cycles_alone)} cycles, with no other to hide its waits"]
        )
    if len(loop.chain) > 1:
        names = [_mnemonic(kernel.at(offset)) for offset in loop.chain]
        if len(names) > _LONGEST_CHAIN:
            names[_LONGEST_CHAIN // 2 : -_LONGEST_CHAIN // 2] = [f"({len(names) - _LONGEST_CHAIN} more)"]
        yield from _row(
            "    chain", [f"{loop.chain_cycles:,} cycles from {loop.chain[0]:#x}: {' > '.join(names)}"]
        )


def _row(label: str, items: Iterable[str]) -> Iterator[str]:
    if text := ", ".join(islice(items, _MOST_LISTED)):
        yield printable(f"{label:<12} {text}")


def _amounts(amounts: Mapping[str, float]) -> Iterator[str]:
    return (f"{name} {amount(cycles)}" for name, cycles in amounts.items() if cycles >= 0.05)


def _parts(parts: Mapping[str, float]) -> Iterator[str]:
    return (f"{name} {part:.0%}" for name, part in parts.items() if part >= 0.005)


def _mnemonic(instruction: InstructionSummary) -> str:
    return next(word for word in instruction.text.split() if not word.startswith("@")).partition(".")[0]


def _listing(kernel: KernelAnalysis, files: SourceFiles, pen: Pen) -> Iterator[str]:
    yield pen(f"{'offset':>8} {'time':>6} {'live':>4}  {'lost cycles':<25} instruction", "dim")
    last = None
    for each in kernel.instructions:
        yield from (pen(f"{label}:") for label in each.labels)
        if each.file and each.line and (each.file, each.line) != last:
            last = each.file, each.line
            yield pen(f"// {base_name(each.file)}:{each.line}  {files.text(*last).strip()}".rstrip(), "green")
        lost = sum(each.lost.values())
        causes = f"{amount(lost)} {'+'.join(islice(each.lost, 2))}" if lost >= 0.05 else ""
        yield (
            f"{each.offset:>#8x} {each.share:>6.1%} {each.live:>4}  "
            f"{pen(f'{causes:<25}', 'red' if lost >= _HOT_CYCLES else '')} "
            f"{pen(each.control, 'dim')}  {pen(each.text)}{pen(_remarks(each), 'cyan')}"
        )


def _remarks(instruction: InstructionSummary) -> str:
    facts = []
    if measured := instruction.measured:
        total = sum(measured.stalls.values())
        facts.append(f"run {measured.executed:,} times")
        facts += islice(_parts({reason: count / total for reason, count in measured.stalls.items()}), 2)
    for name, counts in (("wavefronts", instruction.shared_passes), ("sectors", instruction.global_sectors)):
        if counts and counts[0] > counts[1] > 0:
            facts.append(f"{counts[0] / counts[1]:.1f} times the {name}")
    for verb, ranges in (("reads", instruction.reads), ("writes", instruction.writes)):
        facts += [f"{verb} {', '.join(ranges)}"] if ranges else []
    return f"  // {', '.join(facts)}" * bool(facts)

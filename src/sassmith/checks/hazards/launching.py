"""Finds declarations and register limits with which no launch can start, or get anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from sassmith.binary.reader import align_up
from sassmith.checks.hazards.context import Context
from sassmith.checks.hazards.finding import Finding, finding, kernel_finding
from sassmith.diagnostics import Severity
from sassmith.isa.operands import Integer
from sassmith.machine.code import Code
from sassmith.program.graph import reach
from sassmith.program.kernel import Kernel
from sassmith.program.usage import UsageMeter, settle
from sassmith.targets.occupancy import (
    MOST_REGISTERS,
    MOST_THREADS,
    SCHEDULERS,
    WARP,
    most_shared,
    occupancy,
    register_limit,
)

_DEEPEST_BLOCK = 64
_LARGEST_CLUSTER = 16  # with the launch's opt-in; 8 without
_LARGEST_STACK = 512 * 1024
_WARPGROUP = SCHEDULERS * WARP
_REGISTER_LIMITS = range(24, 257, 8)

_Problem = tuple[str, str, str]
"""A problem is the directive at fault, what is wrong, and the fix."""


def most_threads(kernel: Kernel) -> int:
    """The most threads that the kernel's launch bounds allow in a block."""
    bounds = (_count(kernel, name) for name in ("required_threads", "max_threads"))
    return min(MOST_THREADS, *(bound or MOST_THREADS for bound in bounds))


def limit_changes(code: Code) -> list[int]:
    """The positions of the instructions that change how many registers the warp has."""
    return code.positions_where(lambda each: each.sets_register_limit)


def _dimensions(kernel: Kernel, name: str) -> list[int]:
    return [value for value in kernel.attribute(name) or () if isinstance(value, int)]


def _count(kernel: Kernel, name: str) -> int | None:
    dimensions = _dimensions(kernel, name)
    return prod(dimensions) if dimensions else None


def cannot_launch(code: Code) -> Iterator[Finding]:
    if code.kernel.entry:
        for problems in (_block, _registers, _memory, _cluster):
            for directive, message, help in problems(code):
                message = f"{code.kernel.name} cannot be launched: {message}"
                yield kernel_finding(code.kernel, "cannot-launch", directive, message, help)


def _block(code: Code) -> Iterator[_Problem]:
    kernel = code.kernel
    for name in ("required_threads", "max_threads", "cluster"):
        if _count(kernel, name) == 0:
            yield name, f"a dimension of .{name} is 0", "give 1 for a dimension that is not used"
    required, most = _count(kernel, "required_threads"), _count(kernel, "max_threads")
    if required and (required > MOST_THREADS or _dimensions(kernel, "required_threads")[-1] > _DEEPEST_BLOCK):
        shape = " by ".join(map(str, _dimensions(kernel, "required_threads")))
        help = f"require at most {MOST_THREADS} threads, and at most {_DEEPEST_BLOCK} along z"
        yield "required_threads", f"no block has {shape} threads", help
    elif required and most and required > most:
        yield (
            "max_threads",
            f"it requires {required} threads, and allows at most {most}",
            "delete `.max_threads`",
        )


def _registers(code: Code) -> Iterator[_Problem]:
    kernel, target = code.kernel, code.machine.target
    threads = _count(kernel, "required_threads") or 1
    if threads > MOST_THREADS:
        return
    limit = register_limit(target, threads=threads, blocks=1)
    count = kernel.registers.count if kernel.registers else 0
    if limit < MOST_REGISTERS and not limit_changes(code):
        count = settle(
            kernel.registers, UsageMeter(code.machine.target).measure(kernel.instructions).registers
        )
    if count > limit:
        whose = f"each of its {threads} threads" if limit < MOST_REGISTERS else "a thread"
        help = f"use at most {limit} registers" + (", or fewer threads" if limit < MOST_REGISTERS else "")
        yield "registers", f"it takes {count} registers, and {whose} can have {limit}", help


def _memory(code: Code) -> Iterator[_Problem]:
    kernel, target = code.kernel, code.machine.target
    most = most_shared(target)
    if kernel.shared > most:
        message = f"it takes {kernel.shared} bytes of shared memory, and a block on {target} can have {most}"
        yield "shared", message, "lower `.shared`"
    if kernel.stack > _LARGEST_STACK:
        message = f"it takes {kernel.stack} bytes of stack, and a thread can have {_LARGEST_STACK}"
        yield "stack", message, "lower `.stack`, and keep the data in global memory"


def _cluster(code: Code) -> Iterator[_Problem]:
    kernel, target = code.kernel, code.machine.target
    blocks, most = _count(kernel, "cluster") or 0, _count(kernel, "max_cluster_blocks")
    if not target.has_clusters:
        for name in ("cluster", "explicit_cluster"):
            if kernel.attribute(name) is not None:
                yield name, f"{target} has no clusters", "delete the line, or use sm_90 or later"
    elif blocks > _LARGEST_CLUSTER:
        message = f"its cluster has {blocks} blocks, and none has more than {_LARGEST_CLUSTER}"
        yield "cluster", message, "make the cluster smaller; up to 8 blocks launch everywhere"
    elif most and blocks > most:
        message = f"its cluster has {blocks} blocks, and it allows at most {most}"
        yield "max_cluster_blocks", message, "delete `.max_cluster_blocks`"


def bad_register_limits(code: Code, context: Context) -> Iterator[Finding]:
    """Finds a USETMAXREG that is illegal, or that waits for more registers than the block can ever spare."""
    lasts = {at: code.operations[at].operands[-1] for at in limit_changes(code)}
    counts = {at: last.value for at, last in lasts.items() if isinstance(last, Integer)}
    for position, count in counts.items():
        if problem := _limit_problem(code, context, position, counts):
            why, help, severity = problem
            operand = len(code.operations[position].operands) - 1
            message = f"USETMAXREG asks for {count} registers, {why}"
            yield finding(code, "register-limit", position, message, help, severity=severity, operand=operand)


def _limit_problem(
    code: Code, context: Context, position: int, counts: dict[int, int]
) -> tuple[str, str, Severity] | None:
    kernel, count = code.kernel, counts[position]
    if count not in _REGISTER_LIMITS:
        return "which is no legal count", "give a multiple of 8 from 24 to 256", Severity.ERROR
    if not kernel.entry or kernel.registers is None or not 0 < kernel.registers.count <= MOST_REGISTERS:
        return None
    start = align_up(kernel.registers.count, _REGISTER_LIMITS.step)
    predecessors = code.flow.predecessors
    since = reach(predecessors, predecessors[position], counts.__contains__) | {position}
    held = {counts[at] for each in since for at in predecessors[each] if at in counts and at != position}
    held |= {start} if 0 in since else set()
    if code.properties[position].releases_registers:
        if count > max(held, default=count):
            why = f"but DEALLOC cannot raise the {max(held)} that the warp has"
            return why, "use TRY_ALLOC, or raise `.registers`", Severity.ERROR
        return None
    if count < min(held, default=count):
        why = f"but TRY_ALLOC cannot lower the {min(held)} that the warp has"
        return why, "use DEALLOC, or lower `.registers`", Severity.ERROR
    # Each scheduler has one warp of each warpgroup, and they share the registers that they started with.
    fitting = occupancy(code.machine.target, registers=start, threads=_WARPGROUP).blocks
    warpgroups = min(fitting, -(-most_threads(kernel) // _WARPGROUP))
    most = start + (warpgroups - 1) * (start - min(start, *counts.values()))
    if count <= most:
        return None
    # Whether a warp that has ended leaves its registers to the others is not known.
    has_bounds = any(_count(kernel, name) for name in ("required_threads", "max_threads"))
    doubtful = count <= start * warpgroups and (context.compiled or not has_bounds)
    return (
        f"but even when the other warps have given up what they do, the block can spare only {most}",
        "raise `.registers`, or have other warps give up more with DEALLOC",
        Severity.WARNING if doubtful else Severity.ERROR,
    )

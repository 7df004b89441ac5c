"""Reads what Nsight Compute measured, with NVIDIA's own `ncu_report` module."""

from __future__ import annotations

import importlib
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sassmith.analysis.footprint import KnownLaunch
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.isa.codec import Codec
from sassmith.isa.operation import Operation
from sassmith.program.kernel import Kernel
from sassmith.semantics import Transfer, properties_of
from sassmith.targets.occupancy import SCHEDULERS

RECORD = "record one with `ncu --set full -o NAME PROGRAM`"
_STALL = re.compile(r"smsp__pcsamp_warps_issue_stalled_(\w+)(?<!_not_issued)")
_PIPE = re.compile(r"sm__inst_executed_pipe_(\w+)\.avg\.pct_of_peak_sustained_active")
_ACTIVE_CYCLES = ("sm__cycles_active.avg", "l1tex__cycles_active.avg", "gpc__cycles_elapsed.max")
_WHILE_BRANCHING = frozenset({"wait", "selected", "not_selected"})
_DURATION = "gpu__time_duration.sum"
_SKELETON = re.compile(r"^\s*(?:@\S+\s+)?([A-Z]\w*)|\b(R\d+)\b")
"""What both spellings of an instruction share: its mnemonic and general registers."""


class Traffic(NamedTuple):
    needed: int
    ideal: int


@dataclass(frozen=True, slots=True)
class Profile:
    """One launch of one kernel. The sequences and mappings go by an instruction's position."""

    device: str
    launch: KnownLaunch
    block: tuple[int, ...]
    """The three sides of a block."""
    seconds: float
    scheduler_cycles: float
    """The cycles of all the GPU's schedulers together."""
    pipes: Mapping[str, float]
    """The part of the time for which each pipe is busy, under Nsight Compute's names."""
    executed: Sequence[int]
    """How many warps ran each instruction. It is empty if the report has no such counters."""
    stalls: Mapping[int, Mapping[str, int]]
    """Samples of what a warp was doing at the instruction; `selected` means issuing it."""
    wavefronts: Mapping[int, Traffic]
    sectors: Mapping[int, Traffic]

    def time_shares(self) -> list[float]:
        """The part of the kernel's time that warps spent at each instruction."""
        samples = [sum(self.stalls.get(position, {}).values()) for position in range(len(self.executed))]
        total = sum(samples) or 1
        return [count / total for count in samples]


class Report:
    """An Nsight Compute report, and the launches in it by their kernel's name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.open("rb").close()
        except OSError as error:
            raise self._error(f"cannot read it: {error.strerror}", "") from None
        try:
            self._report = _reader().load_report(str(path))
        except (OSError, RuntimeError, ValueError) as error:
            raise self._error(f"cannot read it: {error}", RECORD) from None
        self.launches: dict[str, list[Any]] = {}
        for action in (action for launched in self._report for action in launched):
            self.launches.setdefault(action.name(action.NameBase_MANGLED), []).append(action)
        if not self.launches or not all(self.launches):
            raise self._error(
                "this is not an Nsight Compute report, or it is cut short or holds no launch", RECORD
            )

    def profile_of(self, kernel: Kernel, codec: Codec) -> Profile | None:
        """The kernel's longest launch, or None if this build of it did not run."""
        actions = sorted(self.launches.get(kernel.name, ()), key=lambda action: -_number(action, _DURATION))
        return next(filter(None, (_profile(action, kernel, codec) for action in actions)), None)

    def require(self, present: Collection[str], profiled: Collection[str]) -> None:
        """Raises an error unless some of the kernels ran, and each of those in a build that is present."""
        for name in present:
            if name in self.launches and name not in profiled:
                message = f"the {name} that was profiled has other instructions than this build of it"
                raise self._error(message, "give the build that ran, or profile this one")
        if not profiled:
            names = ", ".join(list(self.launches)[:10])
            raise self._error(f"it holds none of the input's kernels, but {names}", RECORD)

    def _error(self, message: str, help: str) -> SassmithError:
        return SassmithError(Diagnostic(message, Location(str(self._path)), help))


def read_profiles(path: Path, kernels: Sequence[Kernel], codec: Codec) -> dict[str, Profile]:
    """The longest launch of each of these kernels that the report has."""
    report = Report(path)
    profiles = {kernel.name: profile for kernel in kernels if (profile := report.profile_of(kernel, codec))}
    report.require([kernel.name for kernel in kernels], profiles)
    return profiles


def _reader() -> Any:
    """The `ncu_report` package, or else the copy that comes with Nsight Compute."""
    for directory in (None, *_bundled()):
        sys.path += [str(directory)] if directory else []
        try:
            return importlib.import_module("ncu_report")
        except ImportError:
            continue
    raise SassmithError(
        "reading a profile needs Nsight Compute or sassmith's `profile` extra; install either"
    )


def _bundled() -> Iterator[Path]:
    homes = sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True)
    if command := shutil.which("ncu"):
        beside = Path(command).resolve().parent
        homes = [beside, *sorted(beside.parent.glob("nsight-compute*"), reverse=True), *homes]
    return (home / "extras" / "python" for home in homes if (home / "extras" / "python").is_dir())


def _profile(action: Any, kernel: Kernel, codec: Codec) -> Profile | None:
    """The profile of one launch, or None if that was of other code."""
    counted = _instances(action, "inst_executed")
    starts = [
        start
        for start in _function_starts(action, counted, codec)
        if _is_at(action, start, counted, kernel, codec)
    ]
    if counted and not starts:
        return None
    count = len(kernel.instructions) if counted else 0
    positions = {starts[0] + codec.address_of(position): position for position in range(count)}
    stalls: dict[int, dict[str, int]] = {}
    for stall in filter(None, map(_STALL.fullmatch, action.metric_names())):
        for address, samples in _instances(action, stall[0]).items():
            if samples and address in positions:
                stalls.setdefault(positions[address], {})[stall[1]] = samples

    executed = [counted.get(address, 0) for address in positions]
    _return_to_branches(stalls, executed, kernel)

    def traffic(metric: str) -> dict[int, Traffic]:
        needed, ideal = _instances(action, metric), _instances(action, f"{metric}_ideal")
        return {
            positions[at]: Traffic(needed[at], ideal[at])
            for at in needed.keys() & ideal.keys() & positions.keys()
        }

    multiprocessors = int(_number(action, "device__attribute_multiprocessor_count"))
    blocks = int(_number(action, "launch__grid_size"))
    pipes = filter(None, map(_PIPE.fullmatch, action.metric_names()))
    name = action.metric_by_name("device__attribute_display_name")
    return Profile(
        device=name.value() if name else "",
        launch=KnownLaunch(
            int(_number(action, "launch__block_size")) or None,
            int(_number(action, "launch__shared_mem_per_block_dynamic")),
            -(-blocks // multiprocessors) if blocks and multiprocessors else None,
        ),
        block=tuple(int(_number(action, f"launch__block_dim_{axis}")) for axis in "xyz"),
        seconds=_number(action, _DURATION) / 1e9,
        scheduler_cycles=_number(action, *_ACTIVE_CYCLES) * multiprocessors * SCHEDULERS,
        pipes={pipe[1]: busy / 100 for pipe in pipes if (busy := _number(action, pipe[0]))},
        executed=executed,
        stalls=stalls,
        wavefronts=traffic("memory_l1_wavefronts_shared"),
        sectors=traffic("memory_l2_theoretical_sectors_global"),
    )


def _return_to_branches(stalls: dict[int, dict[str, int]], executed: list[int], kernel: Kernel) -> None:
    """Gives each taken branch the samples that fell on the next instruction, which did not run."""
    for position in [
        position for position in stalls if position and executed[position - 1] > executed[position]
    ]:
        before = kernel.instructions[position - 1].operation
        if isinstance(before, Operation) and properties_of(before).transfer is Transfer.BRANCH:
            taken = 1 - executed[position] / executed[position - 1]
            for reason in _WHILE_BRANCHING.intersection(stalls[position]):
                moved = round(stalls[position][reason] * taken)
                stalls[position][reason] -= moved
                branch = stalls.setdefault(position - 1, {})
                branch[reason] = branch.get(reason, 0) + moved
            for each in (position - 1, position):
                stalls[each] = {reason: count for reason, count in stalls.get(each, {}).items() if count}


def _function_starts(action: Any, counted: Mapping[int, int], codec: Codec) -> list[int]:
    positions = {codec.position_at(address) for address in counted}
    firsts = (address for address in counted if (codec.position_at(address) or 0) - 1 not in positions)
    return [address - codec.address_of(0) for address in firsts] + [
        metric.value(number)
        for metric in filter(None, [action.metric_by_name("launch__function_pcs")])
        for number in range(metric.num_instances())
        if metric.value(number) in counted
    ]


def _is_at(action: Any, start: int, counted: Mapping[int, int], kernel: Kernel, codec: Codec) -> bool:
    """Whether the report has this kernel at `start`. It leaves out the endless loop at a kernel's end."""
    for position, instruction in enumerate(kernel.instructions):
        address, operation = start + codec.address_of(position), instruction.operation
        if not isinstance(operation, Operation):
            continue
        if address not in counted:
            properties = properties_of(operation)
            if not (properties.is_idle or properties.transfer is Transfer.BRANCH):
                return False
        elif (text := action.sass_by_pc(address)) and _SKELETON.findall(text) != _SKELETON.findall(
            str(operation)
        ):
            return False
    return True


def _number(action: Any, *names: str) -> float:
    """The first of these metrics that was collected, or 0."""
    metrics = (action.metric_by_name(name) for name in names)
    return next((float(metric.value() or 0) for metric in metrics if metric is not None), 0.0)


def _instances(action: Any, name: str) -> dict[int, int]:
    """A metric's value at each address."""
    metric = action.metric_by_name(name)
    if metric is None or not metric.has_correlation_ids():
        return {}
    addresses = metric.correlation_ids()
    return {addresses.as_uint64(n): metric.as_uint64(n) for n in range(metric.num_instances())}

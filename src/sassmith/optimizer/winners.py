"""The file in which `tune` records the fastest variant of each kernel."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_type_hints

from sassmith.binary.digests import build_digest, kernel_digest
from sassmith.binary.elf import read_elf
from sassmith.binary.summary import CubinSummary
from sassmith.binary.writing import (
    check_directory,
    check_files,
    make_directory,
    reporting_writes,
    write_files,
)
from sassmith.diagnostics import Diagnostic, Location, SassmithError

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Variant:
    """A recipe, which gives the same code again from the same kernel."""

    threads: int | None
    """The largest block that it is for, or None if every block that launched before still does."""
    max_registers: int
    balances: bool = False
    hiding: int = 0
    """As in the optimiser's `Plan`."""
    spreads_loads: bool = False
    yields_every: int | None = None
    seed: int | None = None
    rotation: int = 0
    """In percent."""
    flattens: int = 0
    """The instructions by which converting a branch may lengthen a path, or 0 if all branches stay."""
    unrolling: int = 0
    """The instructions that a loop may grow to."""
    pipelines: bool = False
    reduces: bool = False
    uses_uniforms: bool = False
    widens: bool = False
    prefetches: bool = False
    overlaps: int = 0
    """How many wgmmas start together once their operands are there, or 0 if their fences and waits stay."""
    defers: bool = False
    """Whether arithmetic that no wgmma needs is put off until they run."""

    def __str__(self) -> str:
        warps = f"{self.hiding} warp{'s' * (self.hiding > 1)}"
        words = [
            f"at most {self.max_registers} registers",
            f"scheduled for {warps}" if self.hiding else "same order",
        ]
        words += ["pipes balanced"] * self.balances + ["loads spread"] * self.spreads_loads
        words += [f"loops rotated by {self.rotation}%"] * bool(self.rotation)
        words += [f"branches of up to {self.flattens} instructions flattened"] * bool(self.flattens)
        words += [f"loops unrolled up to {self.unrolling} instructions"] * bool(self.unrolling)
        words += ["loads pipelined"] * self.pipelines + ["loads widened"] * self.widens
        words += ["loads prefetched"] * self.prefetches
        words += ["strength reduced"] * self.reduces + ["uniform registers used"] * self.uses_uniforms
        words += [f"wgmmas overlapped {self.overlaps} at a time"] * bool(self.overlaps)
        words += ["other work deferred"] * self.defers
        if self.yields_every is not None:
            words.append(f"yield every {self.yields_every}" if self.yields_every else "no yields")
        return ", ".join(words)


@dataclass(frozen=True, slots=True)
class Winner:
    """The variant of a kernel that was measured to be fastest."""

    kernel: str
    target: str
    variant: Variant | None
    """None where ptxas's code won."""
    speedup: float


def winners_in(cubin: bytes, winners: Mapping[str, Winner]) -> dict[str, Winner]:
    """The winner of each of the cubin's kernels that has one, by name.

    An entry's digest is of its kernel, or of the whole cubin.
    """
    summary = CubinSummary(read_elf(cubin))
    names = summary.code.keys() & {each.kernel for each in winners.values()}
    digests = [build_digest(summary.elf), *(kernel_digest(summary, name) for name in names)] if names else []
    return {
        winner.kernel: winner for winner in map(winners.get, digests) if winner and winner.kernel in names
    }


def read_winners(path: Path) -> dict[str, Winner]:
    """The file's winners, by digest."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT:
            raise ValueError(f"its format is {content['format']!r}, and this release reads {_FORMAT}")
        return {
            digest: Winner(**entry | {"variant": _variant(entry["variant"])})
            for digest, entry in content["winners"].items()
        }
    except OSError as error:
        problem = f"cannot read: {error.strerror}"
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = (
            f"not a file that `tune` wrote ({type(error).__name__}: {error}); name another, or delete it"
        )
    raise SassmithError(Diagnostic(problem, Location(str(path))))


def check_winners_file(path: Path) -> None:
    """Raises now the error that `save_winners` would raise after the work."""
    if path.exists():
        read_winners(path)
        check_files([path], inputs=())
    else:
        check_directory(path.parent)


def save_winners(path: Path, new: Mapping[str, Winner]) -> None:
    """Adds winners by digest. The file's others stay, even those that another process is adding."""
    import fcntl

    make_directory(path.parent)
    with reporting_writes(path), ExitStack() as cleanup:
        folder = os.open(path.parent, os.O_RDONLY)
        cleanup.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        winners = (read_winners(path) if path.exists() else {}) | dict(new)
        content = {"format": _FORMAT, "winners": {key: asdict(each) for key, each in sorted(winners.items())}}
        write_files({path: (json.dumps(content, indent=2) + "\n").encode()}, inputs=())


def _variant(fields: dict[str, object] | None) -> Variant | None:
    if fields is None:
        return None
    types = get_type_hints(Variant)
    for name, value in fields.items():
        if not isinstance(value, types[name]):
            raise TypeError(f"{name} cannot be {value!r}")
    return Variant(**fields)  # type: ignore[arg-type]

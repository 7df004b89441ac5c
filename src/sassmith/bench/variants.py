"""The builds of one kernel that are worth timing against each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sassmith.api.launch_bounds import Bounds, plan_launch, registers_of
from sassmith.api.module import Module
from sassmith.api.rebuilding import Plan, Rebuilder, prove, refuse_unknown
from sassmith.machine.model import load_machine
from sassmith.machine.occupancy import occupancy, register_limit
from sassmith.passes.intents import Pass, set_yields, spread
from sassmith.program.kernel import Kernel

_LOADS, _ARITHMETIC = "LDG|LDS|LDSM|LDGSTS", "?MMA|?FMA|HFMA2|IDP"


@dataclass(frozen=True, slots=True)
class Variant:
    """A recipe, which gives the same code again from the same kernel."""

    threads: int
    max_registers: int
    balances: bool = False
    hiding: int = 0
    """As in the optimiser's `Plan`."""
    spreads_loads: bool = False
    yields_every: int | None = None
    seed: int | None = None
    rotation: int = 0
    """In percent."""

    def __str__(self) -> str:
        words = [
            f"at most {self.max_registers} registers",
            f"scheduled for {self.hiding} warps" if self.hiding else "same order",
        ]
        words += ["pipes balanced"] * self.balances + ["loads spread"] * self.spreads_loads
        words += [f"loops rotated by {self.rotation}%"] * bool(self.rotation)
        if self.yields_every is not None:
            words.append(f"yield every {self.yields_every}" if self.yields_every else "no yields")
        return ", ".join(words)


def variants_for(kernel: Kernel, target: str, threads: int, blocks: int, shared: int) -> Iterator[Variant]:
    """`blocks` is the most that the grid gives a multiprocessor, and `shared` a block's dynamic memory."""
    registers = registers_of(kernel, load_machine(target))
    resident = max(
        min(
            blocks,
            occupancy(target, registers=registers, threads=threads, shared=kernel.shared + shared).blocks,
        ),
        1,
    )
    plain = Variant(threads, register_limit(target, threads=threads, blocks=resident))
    warps = min(-(-resident * threads // 128), 4)
    for hiding in dict.fromkeys((1, warps, 0)):
        yield from (replace(plain, hiding=hiding, balances=balances) for balances in (False, True))
    for hiding, rotation in dict.fromkeys(((1, 20), (1, 30), (warps, 30), (warps, 50), (1, 70))):
        yield replace(plain, hiding=hiding, balances=True, rotation=rotation)
    yield replace(plain, hiding=1, spreads_loads=True)
    yield from (replace(plain, hiding=hiding, yields_every=every) for hiding in (0, 1) for every in (0, 8))
    for fewer in dict.fromkeys((resident - 1, resident // 2)):
        if fewer:
            yield replace(
                plain, hiding=1, max_registers=register_limit(target, threads=threads, blocks=fewer)
            )


class VariantBuilder:
    """Variants of one kernel, which share what work they can."""

    def __init__(self, module: Module, name: str, passes: Sequence[Pass] = ()) -> None:
        self._module, self._passes = module, passes
        self._machine = load_machine(module.target)
        self._kernel = next(each for each in module.kernels if each.name == name)
        refuse_unknown(self._kernel, self._machine, module.program)
        self._rebuilders: dict[Variant, Rebuilder] = {}
        self._proved: dict[int, Kernel] = {}

    def build(self, variant: Variant) -> Module:
        """The module with the kernel rebuilt and proved. The error says why it cannot be."""
        kernel, machine, module = self._kernel, self._machine, self._module
        start = replace(variant, balances=False, hiding=0, seed=None, rotation=0)
        if start not in self._rebuilders:
            own = [spread(_LOADS, _ARITHMETIC)] if variant.spreads_loads else []
            own += [] if variant.yields_every is None else [set_yields(every=variant.yields_every)]
            launch = plan_launch(kernel, machine, Bounds(variant.threads, None, variant.max_registers))
            self._rebuilders[start] = Rebuilder(kernel, machine, launch, (*self._passes, *own))
        rebuilt = self._rebuilders[start].build(
            Plan(
                balances=variant.balances,
                hiding=variant.hiding,
                rotation=variant.rotation / 100,
                seed=variant.seed,
            )
        )
        if id(rebuilt) not in self._proved:
            prove(kernel, rebuilt, machine)
            self._proved[id(rebuilt)] = rebuilt
        kernels = tuple(rebuilt if each is kernel else each for each in module.kernels)
        return replace(module, program=replace(module.program, kernels=kernels))

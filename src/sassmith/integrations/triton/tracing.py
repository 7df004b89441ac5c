"""`sassmith.integrations.triton.trace`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sassmith import gpu
from sassmith.api.loading import load
from sassmith.diagnostics import SassmithError
from sassmith.gpu.kernel import choose_name
from sassmith.integrations.triton.launches import TritonLaunch, observe, watching_launches
from sassmith.tracing.running import Tracer
from sassmith.tracing.timeline import KernelTrace


def trace(
    function: Any,
    /,
    *arguments: object,
    grid: Sequence[int] | Callable[[dict[str, Any]], Sequence[int]] | None = None,
    kernel: str = "*",
    regions: Sequence[str] = (),
    tolerance: float | None = None,
    rounds: int = 15,
    **keywords: object,
) -> KernelTrace:
    """Measure regions of the kernel that `function[grid](*arguments, **keywords)` launches.

    With no grid, `function` is any callable that launches Triton kernels, such as a compiled model. It is
    called twice, and the first launch that `kernel` names is traced in the second call. The rest
    is as for `sassmith.tracing.trace`.
    """

    def measure(launch: TritonLaunch) -> KernelTrace:
        compiled = launch.compiled
        original = gpu.load(compiled.kernel).kernel(compiled.name)
        tracer = Tracer(load(compiled.kernel), original.name, launch.geometry, regions)
        return tracer.run(original, launch.contest(original, cold=False, tolerance=tolerance), rounds)

    if grid is not None:
        return measure(observe(function, grid, arguments, keywords))
    names: set[str] = set()
    chosen: list[str] = []
    traces: list[KernelTrace] = []

    def visit(launch: TritonLaunch) -> None:
        names.add(launch.compiled.name)
        if launch.compiled.name in chosen and not traces:
            traces.append(measure(launch))

    with watching_launches(visit):
        function(*arguments, **keywords)  # this one compiles, and tries configurations that then lose
        if not names:
            raise SassmithError("the call launched no Triton kernel")
        chosen.append(choose_name(sorted(names), kernel))
        function(*arguments, **keywords)
    if not traces:
        raise SassmithError(f"the second call did not launch {chosen[0]}")
    return traces[0]

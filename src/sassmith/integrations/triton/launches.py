"""One launch of a Triton function, which can be repeated with another build of its kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith import gpu
from sassmith.diagnostics import SassmithError
from sassmith.gpu.contest import Contest, ForeignLaunch
from sassmith.gpu.elements import dtype_of_tensor
from sassmith.gpu.geometry import Geometry, make_geometry
from sassmith.integrations.triton import compiler
from sassmith.integrations.triton.inductor import forget_kernels
from sassmith.targets.occupancy import WARP

_BEFORE_VALUES = 9
"""Triton's launcher takes the grid, the stream, the function, two records and two hooks first."""


@dataclass(frozen=True, slots=True)
class TritonLaunch:
    compiled: Any
    grid: tuple[int, ...]
    values: tuple[object, ...]
    """One for each of the function's parameters, the constant ones too."""

    @property
    def geometry(self) -> Geometry:
        metadata = self.compiled.metadata
        blocks = (self.grid[0] * metadata.num_ctas, *self.grid[1:])
        return make_geometry(blocks, WARP * metadata.num_warps, None, metadata.shared)

    def contest(self, original: gpu.Kernel, *, cold: bool, tolerance: float | None) -> Contest:
        foreign = ForeignLaunch(self.start, _arrays_in(self.values))
        return Contest(original, foreign, self.geometry, cold=cold, tolerance=tolerance)

    def start(self, function: int, stream: int) -> None:
        """Triton's own launcher encodes the descriptors, and gives the scratch memory and the cluster."""
        launch_metadata_and_hooks = (None, None, None)
        self.compiled.run(
            *self.grid,
            stream,
            function,
            self.compiled.packed_metadata,
            *launch_metadata_and_hooks,
            *self.values,
        )


def observe(
    kernel: Any, grid: Any, arguments: Sequence[object], keywords: Mapping[str, object]
) -> TritonLaunch:
    """Launch it once as ptxas built it, so that an autotuner and heuristics around it make their choices."""
    function = kernel
    while not hasattr(function, "pre_run_hooks"):
        if not hasattr(function, "fn"):
            raise SassmithError(f"give a @triton.jit function with no [grid], not {kernel!r}")
        function = function.fn
    calls = []
    with ExitStack() as undo:
        undo.callback(compiler.use, compiler.use(None))
        function.add_pre_run_hook(lambda *given, **named: calls.append((given, named)))
        undo.callback(function.pre_run_hooks.pop)
        for tensor in _tensors_in((*arguments, *keywords.values())):
            storage = tensor.untyped_storage()
            undo.callback(storage.copy_, storage.clone())
        compiled = kernel[grid](*arguments, **keywords)
    given, named = calls[-1]
    parameters = function.signature.parameters
    bound = function.signature.bind(*given, **{name: named[name] for name in named if name in parameters})
    bound.apply_defaults()
    blocks = grid(dict(bound.arguments)) if callable(grid) else grid
    return TritonLaunch(compiled, (*map(int, blocks), 1, 1)[:3], tuple(bound.arguments.values()))


@contextmanager
def watching_launches(visit: Callable[[TritonLaunch], object]) -> Iterator[None]:
    """Calls `visit` just before each launch of a Triton kernel, but for those that it makes itself.

    Inductor launches through Triton only if it is told to, so what torch.compile has compiled is dropped.
    """
    kernel_class: Any = import_module("triton.compiler").CompiledKernel
    plain, visitors = kernel_class.run, [visit]

    def run(compiled: Any) -> Callable[..., None]:
        launcher = plain.fget(compiled)

        def launch(*words: Any) -> None:
            if visitors:
                visitors.clear()
                visit(TritonLaunch(compiled, tuple(map(int, words[:3])), words[_BEFORE_VALUES:]))
                visitors.append(visit)
            launcher(*words)

        return launch

    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.enter_context(import_module("torch._inductor.config").patch(use_static_cuda_launcher=False))
            for forget in (torch.compiler.reset, forget_kernels):
                forget()
                undo.callback(forget)
        undo.callback(setattr, kernel_class, "run", plain)
        undo.callback(visitors.clear)
        kernel_class.run = property(run)
        yield


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for each in value:
            yield from _tensors_in(each)
    elif hasattr(value, "untyped_storage"):
        yield value
    elif hasattr(value, "base"):  # a tensor descriptor, or what triton.reinterpret makes
        yield from _tensors_in(value.base)
    elif hasattr(value, "data_ptr"):
        raise SassmithError(f"the memory of a {type(value).__name__} cannot be saved; pass a PyTorch tensor")


def _arrays_in(values: Sequence[object]) -> dict[int, NDArray[Any]]:
    """Whole storages, since a kernel reaches a view's elements through strides that only it knows."""
    arrays = {}
    for tensor in _tensors_in(values):
        storage, dtype = tensor.untyped_storage(), dtype_of_tensor(tensor)
        if storage.nbytes() % dtype.itemsize:
            dtype = np.dtype(np.uint8)
        arrays[storage.data_ptr()] = np.empty(storage.nbytes() // dtype.itemsize, dtype)
    return arrays

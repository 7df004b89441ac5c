"""Runs builds of one kernel from the same memory every time, whoever owns the arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith.diagnostics import SassmithError
from sassmith.gpu import driver
from sassmith.gpu.arrays import Memory, Mirror, count_differences
from sassmith.gpu.geometry import Geometry
from sassmith.gpu.kernel import Kernel
from sassmith.gpu.launch import Launch
from sassmith.gpu.timing import Timing, time_prepared

_LARGER_THAN_L2 = 1 << 28


class Contest:
    def __init__(
        self,
        original: Kernel,
        arguments: Sequence[object],
        geometry: Geometry,
        *,
        cold: bool,
        tolerance: float | None,
    ) -> None:
        if tolerance is not None and not tolerance >= 0:
            raise SassmithError(f"a tolerance is zero or more, not {tolerance}")
        self._arguments, self._geometry, self._tolerance = arguments, geometry, tolerance
        self._memory = memory = Memory(original.device.index, stream=0)
        self._launch(original)._upload()
        arrays = {mirror.address: mirror.host for mirror in memory.mirrors}
        for view in sorted(memory.views, key=lambda view: math.prod(view.shape) * view.dtype.itemsize):
            arrays[int(view.ptr)] = np.empty(view.shape, view.dtype)
        self._saved = {
            address: Mirror(array, "a copy of an argument")
            for address, array in arrays.items()
            if array.nbytes
        }
        for address, saved in self._saved.items():
            driver.call("cuMemcpyDtoDAsync", saved.address, address, saved.host.nbytes, 0)
        self._sweeper = (
            Mirror(np.empty(_LARGER_THAN_L2, np.uint8), "the buffer that empties L2") if cold else None
        )
        self._expected = self._results(original)
        if not self.agrees(original):
            raise SassmithError(
                f"two runs of {original.name} give different results, so its variants cannot be compared; "
                "if it adds floating-point numbers with atomics, give a tolerance"
            )

    def agrees(self, kernel: Kernel) -> bool:
        return all(map(self._is_close, self._expected, self._results(kernel)))

    def time(self, kernels: Sequence[Kernel], rounds: int) -> list[Timing]:
        try:
            return time_prepared(list(map(self._launch, kernels)), rounds, self._prepare)
        finally:
            self._restore()
            driver.call("cuStreamSynchronize", 0)

    def _launch(self, kernel: Kernel) -> Launch:
        return Launch(kernel, self._arguments, self._geometry, self._memory)

    def _restore(self) -> None:
        for address, saved in self._saved.items():
            driver.call("cuMemcpyDtoDAsync", address, saved.address, saved.host.nbytes, 0)

    def _prepare(self) -> None:
        self._restore()
        if self._sweeper:
            driver.call("cuMemsetD8Async", self._sweeper.address, 0, _LARGER_THAN_L2, 0)

    def _results(self, kernel: Kernel) -> list[NDArray[Any]]:
        self._launch(kernel)._enqueue()
        results = [np.empty(saved.host.shape, saved.host.dtype) for saved in self._saved.values()]
        for address, result in zip(self._saved, results, strict=True):
            driver.call("cuMemcpyDtoH", result.ctypes.data, address, result.nbytes)
        self._restore()
        return results

    def _is_close(self, expected: NDArray[Any], found: NDArray[Any]) -> bool:
        """The tolerance is relative to the array's largest number, since a sum may cancel."""
        if self._tolerance is None or expected.dtype.kind not in "fc":
            return not count_differences(expected, found)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return bool(np.allclose(found, expected, rtol=0, atol=self._tolerance * scale, equal_nan=True))

"""Arguments that are passed by address: NumPy arrays through a copy, CuPy's and PyTorch's in place."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith.diagnostics import SassmithError
from sassmith.gpu import driver
from sassmith.gpu.values import require_plain_data


class Mirror:
    """Device memory that stands in for one NumPy array."""

    def __init__(self, host: NDArray[Any], what: str) -> None:
        self.host = host
        self.what = what
        failure = f"there is no room on the GPU for the {host.nbytes:,} bytes of {what}"
        self.address = int(driver.call("cuMemAlloc", max(host.nbytes, 1), failure=failure))
        # The status is dropped: after a fault nothing can be freed, and the fault was already reported.
        weakref.finalize(self, driver.bindings().cuMemFree, self.address).atexit = False

    def upload(self, stream: int) -> None:
        if self.host.nbytes:
            driver.call("cuMemcpyHtoDAsync", self.address, self.host.ctypes.data, self.host.nbytes, stream)

    def read(self, stream: int) -> NDArray[Any]:
        """What the device holds now, as a new array."""
        result = np.empty(self.host.shape, self.host.dtype)
        self._copy_to(result, stream)
        return result

    def download(self, stream: int) -> None:
        if self.host.flags.writeable:
            self._copy_to(self.host, stream)
        elif count_differences(self.read(stream), self.host):
            raise SassmithError(f"the kernel wrote to {self.what}, which is read-only; pass a .copy() of it")

    def _copy_to(self, array: NDArray[Any], stream: int) -> None:
        if array.nbytes:
            driver.call("cuMemcpyDtoHAsync", array.ctypes.data, self.address, array.nbytes, stream)
        driver.call("cuStreamSynchronize", stream)


class Memory:
    """The arrays of one launch."""

    def __init__(self, device_index: int, stream: int) -> None:
        self.device_index = device_index
        self.stream = stream
        self.mirrors: list[Mirror] = []
        self.views: list[Any] = []
        """A view keeps a foreign array's memory alive."""

    def address_of(self, array: object, what: str) -> int:
        if isinstance(array, np.ndarray):
            return self.mirror_of(array, what).address
        view = self.view_of(array, what)
        return int(view.ptr)

    def mirror_of(self, array: NDArray[Any], what: str) -> Mirror:
        """An array that is passed twice has one copy, so that a kernel can work in place."""
        require_host_array(array, what)
        for mirror in self.mirrors:
            if (mirror.host.ctypes.data, mirror.host.nbytes) == (array.ctypes.data, array.nbytes):
                if array.flags.writeable:
                    mirror.host = array
                return mirror
            if np.may_share_memory(mirror.host, array):
                raise SassmithError(f"{what} overlaps {mirror.what} in part; pass the same array, or a copy")
        self.mirrors.append(Mirror(array, what))
        return self.mirrors[-1]

    def view_of(self, array: object, what: str) -> Any:
        if not hasattr(array, "__dlpack__") and not hasattr(array, "__cuda_array_interface__"):
            raise SassmithError(
                f"{what} is a {type(array).__name__}; pass a NumPy, CuPy or PyTorch array, a scalar or bytes"
            )
        view_type = driver.package("cuda.core.utils").StridedMemoryView
        try:
            # Given our stream, the owner makes it wait for pending work. DLPack numbers the default one 1.
            view = view_type.from_any_interface(array, stream_ptr=self.stream or 1)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise SassmithError(f"{what} cannot be passed to a kernel: {error}") from error
        if not view.is_device_accessible:
            raise SassmithError(f"{what} is in host memory; move it to the GPU, or pass a NumPy array")
        if view.device_id != self.device_index:
            raise SassmithError(f"{what} is on GPU {view.device_id}, the kernel on GPU {self.device_index}")
        if not is_row_major(view.shape, view.strides):
            raise SassmithError(f"{what} is not contiguous in row-major order; pass a contiguous copy")
        self.views.append(view)
        return view


def require_host_array(array: NDArray[Any], what: str) -> None:
    require_plain_data(array.dtype, what)
    if not array.flags.c_contiguous:
        raise SassmithError(f"{what} is not contiguous in row-major order; pass np.ascontiguousarray of it")


def is_row_major(shape: Sequence[int], strides: Sequence[int] | None) -> bool:
    """`strides` count elements, and None means row-major, as in DLPack."""
    if strides is None or 0 in shape:
        return True
    expected = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent != 1 and stride != expected:
            return False
        expected *= extent
    return True


def count_differences(first: NDArray[Any], second: NDArray[Any]) -> int:
    """How many elements differ in any bit. So a NaN equals itself, and 0.0 is not -0.0."""
    differs = first.reshape(-1).view(np.uint8) != second.reshape(-1).view(np.uint8)
    return int(differs.reshape(-1, first.itemsize).any(axis=1).sum()) if differs.any() else 0

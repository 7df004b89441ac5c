"""The little that a kernel's wrapper needs of PyTorch and CuPy, without importing either."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, SupportsInt

from sassmith.diagnostics import SassmithError
from sassmith.gpu import tensors

Layout = tuple[int, tuple[int, ...], tuple[int, ...], int]
"""An array's GPU, shape and strides, and the bytes by which it is off a multiple of 16."""
_ALIGNMENT = 16


class Torch:
    name = "PyTorch"
    stride_bytes = 4

    def __init__(self, module: Any) -> None:
        self._torch, self._kind = module, module.Tensor
        self._float32, self._strided = module.float32, module.strided
        self.mark_written = tensors.mark_written
        if module.backends.cuda.is_built():  # If not, `describe` refuses every tensor.
            # The public ways take as long as a launch. Inductor's code calls the first two, and the others
            # are `torch.cuda.caching_allocator_alloc` and `_delete` for the current GPU.
            self.stream: Callable[[int], int] = module._C._cuda_getCurrentRawStream
            self._allocate = module._C._dynamo.guards._empty_strided_cuda
            self.take = module._C._cuda_cudaCachingAllocator_raw_alloc
            self.give_back = module._C._cuda_cudaCachingAllocator_raw_delete

    def describe(self, array: Any, what: str) -> tuple[int, Layout]:
        """The array's address, rounded down to a multiple of 16, and its layout."""
        if not isinstance(array, self._kind):
            raise _of_another_kind(self, array, what)
        if array.dtype is not self._float32:
            raise SassmithError(f"{what} is {array.dtype}, not float32; convert it with .float()")
        if not array.is_cuda:
            raise SassmithError(f"{what} is on the device {array.device}; move it with .cuda()")
        if array.layout is not self._strided or array.is_neg():
            tensors.require_plain_memory(array, what)
        excess = (address := array.data_ptr()) % _ALIGNMENT
        return address - excess, (array.get_device(), array.shape, array.stride(), excess)

    def using(self, device: int) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self._torch.cuda.device(device)
        return context

    def empty(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Any, int]:
        """A contiguous array on the current GPU, and its address. The strides count floats."""
        array = self._allocate(shape, strides, self._float32)
        return array, array.data_ptr()


class CuPy:
    name = "CuPy"
    stride_bytes = 1

    def __init__(self, module: Any) -> None:
        self._cupy, self._float32 = module, module.dtype("float32")

    def describe(self, array: Any, what: str) -> tuple[int, Layout]:
        if not isinstance(array, self._cupy.ndarray):
            raise _of_another_kind(self, array, what)
        if array.dtype != self._float32:
            raise SassmithError(f"{what} is {array.dtype}, not float32; convert it with .astype('float32')")
        excess = (memory := array.data).ptr % _ALIGNMENT
        return memory.ptr - excess, (memory.device_id, array.shape, array.strides, excess)

    def using(self, device: int) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self._cupy.cuda.Device(device)
        return context

    def stream(self, device: int) -> int:
        return int(self._cupy.cuda.get_current_stream(device).ptr)

    def empty(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Any, int]:
        array = self._cupy.empty(shape, self._float32)
        return array, array.data.ptr

    def take(self, size: int, stream: int) -> SupportsInt:
        """So many bytes, for the current stream."""
        memory: SupportsInt = self._cupy.cuda.alloc(size)
        return memory

    def give_back(self, memory: SupportsInt) -> None:
        """CuPy takes memory back when nothing refers to it."""

    def mark_written(self, array: Any) -> None:
        """CuPy keeps no record of writes."""


Framework = Torch | CuPy


def framework_of(array: object, what: str = "a") -> Framework:
    kind: type = type(array)
    framework = _framework_of_kind(kind)
    if framework is None:
        name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
        raise SassmithError(f"{what} is a {name}; pass a PyTorch or CuPy array that is on a GPU")
    return framework


@cache
def _framework_of_kind(kind: type) -> Framework | None:
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return Torch(torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return CuPy(cupy)
    return None


def _of_another_kind(framework: Framework, array: object, what: str) -> SassmithError:
    other = framework_of(array, what)
    return SassmithError(f"a is of {framework.name} and {what} of {other.name}; pass arrays of one kind")

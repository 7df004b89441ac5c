"""A plan that is bound to a GPU. A call only writes what has changed into the arguments, and launches."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sassmith import gpu
from sassmith.gpu import driver
from sassmith.gpu.tensor_map import encode_boxes
from sassmith.kernels.gemm.box_ring import MAP_BYTES
from sassmith.kernels.gemm.library import TENSOR_TARGET
from sassmith.kernels.gemm.matrices import ArrayPlace, CallSlot, count_of
from sassmith.kernels.gemm.steps import TARGETS, Boxes, Recipe, Step, Steps
from sassmith.kernels.gemm.tensor.product import tensor_kernel
from sassmith.optimizer.cache import cached, key_of

_UNKNOWN = (None,) * len(CallSlot)


class BoundPlan:
    """It is made and run with the GPU's primary context current. Its first run loads the kernels."""

    def __init__(self, steps: Steps) -> None:
        api = driver.bindings()
        self._launch_kernel, self._replace_address = api.cuLaunchKernelEx, api.cuTensorMapReplaceAddress
        self._steps, self.scratch_bytes = steps.launches, steps.scratch_bytes
        self._lock, self._stream = threading.Lock(), 0
        self._slots: tuple[float | None, ...] = _UNKNOWN
        self._words: list[tuple[Any, int, int]] = []
        """Each address or scale among the arguments, its slot, and what is added to that."""
        self._maps: list[tuple[Any, int, int]] = []
        self._buffers: list[object] = []
        self._launches: list[tuple[Any, Any, int, gpu.Launch]] = []

    def _bind(self, step: Step, slots: Sequence[float]) -> tuple[Any, Any, int, gpu.Launch]:
        api = driver.bindings()
        launch = _kernel(step.recipe, gpu.current_device()).bind(
            *step.values(slots, partial(encode_boxes, promotion="L2_128B")),
            grid=step.grid,
            block=step.threads,
            shared_memory=step.shared_bytes,
        )
        for number, (argument, buffer) in enumerate(zip(step.arguments, launch._values, strict=True)):
            if isinstance(argument, Boxes):
                # The driver changes a tensor map only where it is aligned to its size.
                self._buffers.append(room := ctypes.create_string_buffer(2 * MAP_BYTES))
                address = count_of(ctypes.addressof(room), MAP_BYTES) * MAP_BYTES
                launch._pointers[number] = ctypes.memmove(address, buffer, MAP_BYTES)
                self._maps.append((api.CUtensorMap(_ptr=address), *argument.matrix.place))
            elif isinstance(argument, ArrayPlace):
                self._words.append((ctypes.c_uint64.from_buffer(buffer), *argument))
            elif isinstance(argument, CallSlot):
                self._words.append((ctypes.c_float.from_buffer(buffer), argument, 0))
        # Each kernel waits for the earlier work itself: see `idioms.begin`.
        overlapping = api.CUlaunchAttribute()
        overlapping.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        overlapping.value.programmaticStreamSerializationAllowed = 1
        launch._config.attrs, launch._config.numAttrs = [overlapping], 1
        return launch._config, launch.kernel._function, ctypes.addressof(launch._pointers), launch

    def run(self, slots: tuple[Any, ...], stream: int) -> None:
        # The driver has copied the arguments when a launch returns, so only calls at the same time collide.
        with self._lock:
            if slots != (old := self._slots):
                if not self._launches:  # a tensor map can be made only for a real address
                    self._launches = [self._bind(step, slots) for step in self._steps]
                self._slots = _UNKNOWN  # until all are written, since an interrupt may come between
                for word, slot, offset in self._words:
                    word.value = slots[slot] + offset
                for tensor_map, slot, offset in self._maps:
                    if slots[slot] != old[slot]:
                        (status,) = self._replace_address(tensor_map, slots[slot] + offset)
                        driver.check(status, "the driver cannot move a tensor map")
                self._slots = slots
            if stream != self._stream:
                self._stream, handle = -1, driver.bindings().CUstream(stream)
                for config, *_ in self._launches:
                    config.hStream = handle
                self._stream = stream
            for config, function, pointers, launch in self._launches:
                if status := self._launch_kernel(config, function, pointers, 0)[0]:
                    driver.check(status, f"the driver refuses to launch {launch.kernel.name}")


@cache
def _kernel(recipe: Recipe, device: gpu.Device) -> gpu.Kernel:
    return gpu.load(cubin_of(recipe, device.target)).kernel()


def cubin_of(recipe: Recipe, target: str) -> bytes:
    if recipe.write is tensor_kernel and target in TARGETS:
        target = TENSOR_TARGET
    key = key_of(target, recipe.write.__name__, recipe.choices)
    return cached(key, lambda: recipe.module(target).to_cubin())

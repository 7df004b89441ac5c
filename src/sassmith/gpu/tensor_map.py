"""Tensor maps, which tell the bulk copy engine (TMA) of sm_90 how an array is cut into boxes."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sassmith.diagnostics import SassmithError
from sassmith.gpu import driver
from sassmith.gpu.arrays import LaunchMemory
from sassmith.gpu.elements import element_name

_SIZE = 128
_SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}
_ELEMENTS = {
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "bfloat16",
}


@dataclass(frozen=True, slots=True, eq=False)
class TensorMap:
    """An argument for a `CUtensorMap` parameter. Elements out of bounds read as zero."""

    array: Any
    box: tuple[int, ...]
    """The shape of one copy, with the axes in the array's order."""
    swizzle: Literal[0, 32, 64, 128] = 0


def encode_boxes(
    address: int,
    element: str,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    what: str,
    promotion: Literal["NONE", "L2_128B"] = "NONE",
) -> bytes:
    """`strides` are in bytes, for all axes but the last. `promotion` widens what L2 fetches on a miss."""
    api = driver.bindings()
    encoded = driver.call(
        "cuTensorMapEncodeTiled",
        getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
        len(shape),
        address,
        [api.cuuint64_t(extent) for extent in shape[::-1]],
        [api.cuuint64_t(stride) for stride in strides[::-1] or [0]],
        [api.cuuint32_t(extent) for extent in box[::-1]],
        [api.cuuint32_t(1) for _ in shape],
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[swizzle]}"),
        getattr(api.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        failure=f"the driver cannot make a tensor map of {what}",
    )
    return ctypes.string_at(encoded.getPtr(), _SIZE)


def encode_tensor_map(
    tensor_map: TensorMap, memory: LaunchMemory, what: str, encode: Callable[..., bytes] = encode_boxes
) -> bytes:
    array = tensor_map.array
    if isinstance(array, np.ndarray):
        address, shape, dtype = memory.address_of(array, what), array.shape, array.dtype
    else:
        view = memory.view_of(array, what)
        address, shape, dtype = view.ptr, view.shape, view.dtype
    _require_legal(tensor_map, shape, dtype.itemsize, what)

    # The type matters only to reductions; a copy of any other type is a copy of its bits.
    name = element_name(dtype)
    element = name.upper() if name in _ELEMENTS else f"UINT{8 * dtype.itemsize}"
    strides = [dtype.itemsize * math.prod(shape[axis:]) for axis in range(1, len(shape))]
    return encode(address, element, shape, strides, tensor_map.box, tensor_map.swizzle, what)


def _require_legal(tensor_map: TensorMap, shape: tuple[int, ...], itemsize: int, what: str) -> None:
    box, swizzle = tensor_map.box, tensor_map.swizzle
    if not 1 <= len(shape) <= 5 or len(box) != len(shape):
        problem = "the array needs 1 to 5 axes, and the box as many"
    elif itemsize not in (1, 2, 4, 8):
        problem = "an element needs 1, 2, 4 or 8 bytes"
    elif not all(1 <= extent <= 256 for extent in box):
        problem = "each side of the box needs 1 to 256 elements"
    elif box[-1] * itemsize % 16 or (len(shape) > 1 and shape[-1] * itemsize % 16):
        problem = "a row of the array and of the box needs a multiple of 16 bytes"
    elif swizzle not in _SWIZZLES or 0 < swizzle < box[-1] * itemsize:
        problem = "the swizzle is 0, or 32, 64 or 128 bytes and at least a row of the box"
    else:
        return
    raise SassmithError(f"{what} is no legal tensor map (array {shape}, box {box}): {problem}")

"""The way to NVIDIA's two Python packages, with their failures turned into ours.

cuda-core describes the device, loads code and reads foreign arrays. Contexts, launches, copies and events go
through cuda-bindings, because cuda-core cannot pass a struct by value and renames its options between
releases.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

from sassmith.diagnostics import SassmithError

_FAULTS = {
    "CUDA_ERROR_ASSERT",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "CUDA_ERROR_ILLEGAL_ADDRESS",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "CUDA_ERROR_INVALID_PC",
    "CUDA_ERROR_LAUNCH_FAILED",
    "CUDA_ERROR_LAUNCH_TIMEOUT",
    "CUDA_ERROR_MISALIGNED_ADDRESS",
}


class KernelFault(SassmithError):
    """A kernel crashed. The driver then refuses all further work from this process."""


@functools.cache
def package(name: str) -> Any:
    """A module of the `gpu` extra, such as `cuda.core`."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise SassmithError(f"running kernels needs sassmith's `gpu` extra; install it ({reason})") from error


def core_error() -> type[Exception]:
    """What cuda-core raises when the driver fails. Its older releases have no public name for it."""
    error: type[Exception] = package("cuda.core._utils.cuda_utils").CUDAError
    return error


@functools.cache
def bindings() -> Any:
    """The driver's API, started."""
    api = package("cuda.bindings.driver")
    try:
        (status,) = api.cuInit(0)
    except RuntimeError as error:
        raise SassmithError("no GPU: NVIDIA's driver is not installed on this machine") from error
    if status:
        raise SassmithError(f"no GPU: the driver finds none that it can use ({status.name}); see nvidia-smi")
    return api


def call(function: str, *arguments: object, failure: str = "") -> Any:
    """Call the driver and return its result, if it has one. `failure` says what an error means here."""
    status, *results = getattr(bindings(), function)(*arguments)
    if status:
        check(status, failure or f"{function} failed")
    return results[0] if results else None


def check(status: Any, failure: str) -> None:
    """Raises the error that a status of the driver stands for, if any."""
    if status:
        _, description = bindings().cuGetErrorString(status)
        reason = f"{(description or b'unknown error').decode()} ({status.name})"
        if status.name in _FAULTS:
            raise KernelFault(f"a kernel crashed: {reason}; compute-sanitizer can show where")
        raise SassmithError(f"{failure}: {reason}")

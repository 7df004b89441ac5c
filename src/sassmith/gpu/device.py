"""The GPU that kernels run on."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from sassmith.diagnostics import SassmithError
from sassmith.gpu import driver


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    target: str
    multiprocessors: int
    clock_mhz: float
    """The highest clock. A `Timing` has the one that the card really ran at."""
    shared_memory: int
    """The most bytes that one block can have."""


def current_device() -> Device:
    """The GPU that this thread uses: the one PyTorch or CuPy selected, or else the first."""
    driver.bindings()
    try:
        device = driver.package("cuda.core").Device()
        device.set_current()
    except driver.core_error() as error:
        raise SassmithError(f"the GPU cannot be used: {' '.join(str(error).split())}") from error
    return _describe(device.device_id)


@functools.cache
def _describe(index: int) -> Device:
    device = driver.package("cuda.core").Device(index)
    major, minor = device.compute_capability
    return Device(
        index=index,
        name=device.name,
        target=f"sm_{major}{minor}",
        multiprocessors=device.properties.multiprocessor_count,
        clock_mhz=device.properties.clock_rate / 1000,
        shared_memory=device.properties.max_shared_memory_per_block_optin,
    )

"""Traces kernels in the emulator, whose clock counts the instructions that have run."""

import math

import numpy as np
import pytest

from sassmith import emulator, gpu
from sassmith.gpu.geometry import make_geometry
from sassmith.tracing.probes import SHARED_RINGS, UNTOUCHED, Rings
from sassmith.tracing.running import Tracer


def _emulated(module, arguments, regions=(), *, blocks=None, words=256, kernel=None, **shape):
    """The trace and the rings. The arrays get the traced kernel's results, which must be the plain one's."""
    module = module.completed()
    name = kernel or module.kernels[0].name
    geometry = make_geometry(shape["grid"], shape["block"], None, shape.get("shared_memory", 0))
    tracer, blocks = Tracer(module, name, geometry, regions), blocks or math.prod(geometry.grid)
    plain = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    emulator.load(module).kernel(name).launch(*plain, **shape)
    memory = np.zeros(((blocks + SHARED_RINGS) * tracer.warps_per_block + 1) * words, np.uint32)

    def bound(address):
        traced = emulator.load(tracer.traced_module(Rings(address, words, blocks)).to_cubin())
        launch = traced.kernel(name).bind(*arguments, **shape)
        return launch, launch.arrays.address_of(memory, "the rings")

    _, address = bound(0)
    skipped = -address // 4 % words
    bound(address + 4 * skipped)[0].run()
    for before, after in zip(plain, arguments, strict=True):
        assert not isinstance(before, np.ndarray) or before.tobytes() == after.tobytes()
    rings = memory[skipped:][: blocks * tracer.warps_per_block * words].reshape(-1, words)
    if not (rings[:, 0] == UNTOUCHED).all():
        return None
    return tracer.read(rings, "the emulator", gpu.Timing((1.0,), 1000), gpu.Timing((1.01,), 1000), ())


@pytest.fixture(scope="session")
def emulated():
    return _emulated

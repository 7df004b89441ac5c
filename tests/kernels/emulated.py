"""Runs the plans of `sgemm` in the emulator, in poisoned memory where every matrix has guard bands."""

import functools

import numpy as np

from sassmith import emulator
from sassmith.emulator.arrays import Arrays
from sassmith.emulator.memory import GlobalMemory
from sassmith.emulator.tensor_map import encode_boxes
from sassmith.kernels.gemm.matrices import ArrayPlace, CallSlot, Matrix
from sassmith.kernels.gemm.planning import Planner
from sassmith.kernels.gemm.tensor.design import TensorDesign

GUARD = 512
POISON = 0x7FC0DEAD


@functools.cache
def module_of(recipe):
    return recipe.module("sm_90a")


@functools.cache
def kernel_of(recipe):
    return emulator.load(module_of(recipe)).kernel()


def with_split(design, split=None):
    """A planner for one cluster that takes this design, and this split or none, whatever they cost."""

    def choose(options):
        first = next(options)
        return first._replace(split=split or first.split)

    designs = ((), (design,)) if isinstance(design, TensorDesign) else ((design,), ())
    return Planner(2, *designs, choose=choose, few_results=0)


class Product:
    """The arrays a, b and c of one call. A shape is M, N and K, perhaps after the length of a batch.

    A layout is N or T, then `+` for an address and lines that the copy engine cannot take, and `1` for one
    matrix that all of a batch share.
    """

    def __init__(self, shape, layouts="N N N", *, in_place=False):
        self._words = np.full(1 << 20, POISON, np.uint32)
        self._used, self._address = GUARD, Arrays(GlobalMemory()).address_of(self._words, "the arena")
        count, m, n, depth = (1, *shape)[-4:]
        placed = list(map(self._place, [count] * 3, (m, depth, m), (depth, n, n), layouts.split()))
        (self.a, self.b, self.c), self._matrices = zip(*placed[:2], placed[0 if in_place else 2], strict=True)
        self._overlaps = in_place, False

    def _place(self, count, rows, columns, layout):
        lines, length = (columns, rows) if "T" in layout else (rows, columns)
        pitch, start = -(-length // 4) * 4 + 4 + ("+" in layout), self._used + ("+" in layout)
        distinct = 1 if "1" in layout else count
        self._used += -(-(distinct * lines * pitch + GUARD) // 64) * 64
        array = self._words[start : start + distinct * lines * pitch].view(np.float32)
        array = array.reshape(distinct, lines, pitch)[..., :length]
        array = array.mT if "T" in layout else array
        strides = array.strides[0] * (distinct > 1), *array.strides[1:]
        return array, Matrix(ArrayPlace(CallSlot.A, 4 * start), count, rows, columns, *strides)

    def plan(self, planner):
        return planner.plan(*self._matrices, self._overlaps)

    def run(self, planner, scales=(1, 0), skip=None):
        """Returns the names of the kernels. Nothing but c and the workspace may have changed."""
        steps, before = self.plan(planner), self._words.copy()
        slots = (*[self._address] * 3, self._address + 4 * self._used, *scales)
        for step in steps.launches:
            if (kernel := kernel_of(step.recipe)).name != skip:
                shape = {"grid": step.grid, "block": step.threads, "shared_memory": step.shared_bytes}
                launch = kernel.bind(*step.values(slots, encode_boxes), **shape)
                # A plan passes bare addresses, so the arena becomes the launch's only array.
                assert launch.arrays.address_of(self._words, "the arena") == self._address
                launch.run()
        changed = self._words != before
        changed[self._used : self._used + steps.scratch_bytes // 4] = False
        c = self._matrices[2]
        changed[(c.place.offset + np.tensordot(c.strides, np.indices(c.shape), 1)) // 4] = False
        assert not changed.any()
        return [kernel_of(step.recipe).name for step in steps.launches]

    def run_exactly(self, planner, scales=(1, 0)):
        """Multiplies small integers, whose product every plan must give exactly."""
        random = np.random.default_rng(0)
        for array in (self.a, self.b, self.c) if scales[1] else (self.a, self.b):
            array[:] = random.integers(-9, 10, array.shape)
        expected = scales[0] * self.a.astype(np.float64) @ self.b + (scales[1] * self.c if scales[1] else 0)
        names = self.run(planner, scales)
        np.testing.assert_array_equal(self.c, expected)
        return names

"""Wide, prefetched and early loads are proved, and keep the bits at any alignment and where they alias."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import emulator, gpu
from sassmith.passes import flatten, prefetch, unroll
from tools import toolkits

WIDE = [unroll(4, widened=True)], [unroll(4, pipelined=True, widened=True)]
CASES = {
    **{
        f"{name}-{n}": (each, ".128")
        for name in ("rows", "rows_backwards", "rows_of_doubles")
        for n, each in enumerate(WIDE)
    },
    "in_place": ([unroll(4), prefetch()], "LDG.E RZ, "),
    "accumulates": ([unroll(4), prefetch()], "LDG.E RZ, "),
    "sines-0": ([unroll(4)], ".L_unrolled"),
    "sines-1": ([unroll(4, pipelined=True)], ".L_unrolled"),
    "skips_itself": ([flatten(), unroll(2)], ".L_unrolled"),
}
"""Each has its passes, and text that shows that they have done their work."""


@cache
def compiled(target):
    return sassmith.load(toolkits.compile_file(Path(__file__).with_name("row_loops.cu"), target, ()))


def rebuilt(case, target="sm_90"):
    passes, mark = CASES[case]
    original, reasons = compiled(target).select(case.partition("-")[0]), []
    result = sassmith.optimize(
        original, passes=passes, untested=True, report=lambda each: reasons.append(each.reason)
    )
    assert reasons == [""]
    assert mark in result.to_text().replace(".SYS", "")
    return original, result


def assert_agree(machine, name, original, result):
    """The emulator stops at a misaligned access, and at any beyond the arrays."""
    kernels = [machine.load(each.to_cubin()).kernel() for each in (original, result)]
    kind = np.float64 if "doubles" in name else np.float32
    for shift, pitch, count in product((0, 1), (0, 4, 6), (0, 3, 4, 8, 13)):
        data = np.linspace(1, 9, max(shift + 31 * pitch + count, 1), dtype=kind)
        outputs = [np.arange(32 + 32 * pitch * max(count - 1, 0), dtype=kind) for _ in kernels]
        for kernel, out in zip(kernels, outputs, strict=True):
            kernel.launch(data, out, *map(np.int32, (shift, pitch, count)), grid=1, block=32)
        assert outputs[0].tobytes() == outputs[1].tobytes(), (shift, pitch, count)


@pytest.mark.parametrize("name", CASES)
def test_the_emulator_gives_the_same_bits(name):
    assert_agree(emulator, name, *rebuilt(name))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_card_gives_the_same_bits(name):
    assert_agree(gpu, name, *rebuilt(name, gpu.current_device().target))


@pytest.mark.parametrize("target", ["sm_75", "sm_120"])
@pytest.mark.parametrize("name", ["rows-0", "in_place"])
def test_other_targets_are_proved(name, target):
    assert sassmith.equiv(*rebuilt(name, target))


def test_a_loop_with_nothing_to_prefetch_is_an_error():
    with pytest.raises(sassmith.SassmithError, match="no load to prefetch"):
        sassmith.optimize(compiled("sm_90").select("rows"), passes=[prefetch()])

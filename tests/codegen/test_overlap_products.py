"""Scheduling around wgmmas, and the proof of other fences and waits, against the emulator."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import emulator
from sassmith.checks.equivalence import find_difference
from sassmith.machine.model import load_machine
from sassmith.optimizer.settings import Observed
from sassmith.optimizer.variants import build_variant, variants_for
from sassmith.optimizer.winners import Variant
from sassmith.semantics import properties_of

PLAIN = Variant(128, 128)


@pytest.fixture(scope="module")
def module(compile_case):
    return sassmith.load(compile_case(Path(__file__).with_name("two_products.cu"), "sm_90a"))


def built(module, name, **recipe):
    one = module.select(name)
    return one.with_kernels([build_variant(one.kernels[0], load_machine("sm_90a"), replace(PLAIN, **recipe))])


def outline(module):
    """A letter for each wgmma (M), wait (W) and barrier (B), and for each run of exponentials (e)."""
    letters = ""
    for operation in (each.operation for each in module.kernels[0].instructions):
        does = properties_of(operation)
        letter = {"MULTIPLIES": "M", "WAITS": "W"}.get(
            does.wgmma and does.wgmma.name, "B" * bool(does.barrier)
        )
        letters += "e" if operation.mnemonic == "MUFU" and not letters.endswith("e") else letter
    return letters


def results(module):
    data = np.random.default_rng(0).uniform(-1, 1, 8192).astype(np.float16)
    out = np.zeros((128, 16), np.float32)
    emulator.load(module).kernel().launch(data, out, np.int32(2), grid=1, block=128)
    return out


def test_each_wgmma_starts_once_its_own_factor_is_there(module):
    original, overlapped = module.select("attend"), built(module, "attend", overlaps=1)
    assert "WeMMWB" in outline(original)
    assert "WeMeM" in outline(overlapped)
    assert results(overlapped).tobytes() == results(original).tobytes()
    assert len(np.unique(results(original))) > 1000


def test_needless_waits_between_wgmmas_go(module):
    original, overlapped = module.select("serial"), built(module, "serial", overlaps=4)
    assert "MWMWMWB" in outline(original)
    assert "MMMWB" in outline(overlapped)
    assert results(overlapped).tobytes() == results(original).tobytes()


def test_a_commit_with_no_product_does_not_hold_the_others_up(compile_case):
    source = Path(__file__).parents[1] / "analysis" / "wgmma.cu"
    original = sassmith.load(compile_case(source, "sm_90a", "-lineinfo", "-DWAIT_EACH"))
    assert outline(original) == "MWMWMWMWMW"
    assert outline(built(original, "products", overlaps=4)) == "MMMMMW"


def test_tune_tries_overlap_first_and_opt_takes_it_where_it_is_predicted_to_gain(module):
    (kernel,) = module.select("attend").kernels
    assert variants_for(kernel, load_machine("sm_90a"), Observed(128, 1))[0].overlaps
    assert "MMMW" in outline(sassmith.optimize(module.select("serial"), threads=128, blocks_per_sm=1))


def moved(kernel, source, target):
    """The kernel with the instruction at one position put before another."""
    instructions = list(kernel.instructions)
    instructions.insert(target - (source < target), instructions.pop(source))
    return replace(kernel, instructions=tuple(instructions))


@pytest.mark.parametrize("name", ["attend", "serial"])
def test_no_wait_or_fence_of_a_rescheduled_kernel_can_go_unnoticed(module, name):
    (original,), (kernel,) = module.select(name).kernels, built(module, name, overlaps=1).kernels
    assert find_difference(original, kernel, "sm_90a") is None
    steps = [at for at, each in enumerate(kernel.instructions) if each.operation.mnemonic == "WARPGROUP"]
    nothing = sassmith.parse(".target sm_90a\n.kernel k\nMOV RZ, RZ ;\nEXIT ;").kernels[0].instructions[0]
    assert len(steps) >= 2
    for at in steps:
        instructions = list(kernel.instructions)
        instructions[at] = replace(instructions[at], operation=nothing.operation)
        assert find_difference(original, replace(kernel, instructions=tuple(instructions)), "sm_90a")


def test_a_wait_may_not_sink_past_the_barrier_that_frees_the_tile(module):
    (kernel,) = module.select("serial").kernels
    mnemonics = [each.operation.mnemonic for each in kernel.instructions]
    wait = max(at for at, each in enumerate(kernel.instructions) if "DEPBAR" in each.operation.modifiers)
    difference = find_difference(kernel, moved(kernel, wait, mnemonics.index("BAR", wait) + 1), "sm_90a")
    assert "may still be reading shared memory" in difference.message

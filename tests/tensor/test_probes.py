"""The emulator gives the card's bits for the probes of the tensor cores, the copy engines and mbarriers."""

import functools
import json

import numpy as np
import pytest

from sassmith import emulator, gpu
from tools.probes import PROBES, RECORDING
from tools.probes.probe import digest

DIGESTS = json.loads(RECORDING.read_text())["digests"]
load = functools.cache(emulator.load)
load_on_gpu = functools.cache(gpu.load)


@pytest.mark.parametrize("name", DIGESTS)
def test_the_emulator_gives_the_recorded_bits(name):
    probe = PROBES[name]
    assert digest(probe.run(load(probe.build()))) == DIGESTS[name]


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize("name", PROBES)
def test_the_emulator_gives_the_bits_of_this_card(name):
    probe = PROBES[name]
    expected, found = (probe.run(each(probe.build())).view(np.uint32) for each in (load_on_gpu, load))
    np.testing.assert_array_equal(found, expected)

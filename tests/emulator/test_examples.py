"""The examples, which compare their results with NumPy's, run with the emulator in place of a GPU."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest

import sassmith
from sassmith import emulator
from sassmith.targets.gpus import DISTINCT_TARGETS

PORTABLE = [
    *((name, target) for name in ("saxpy", "reduction", "softmax") for target in DISTINCT_TARGETS),
    *(("hmma_product", target) for target in ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120")),
]


def optimized(module):
    return emulator.load(sassmith.optimize(module, untested=True))


@pytest.mark.parametrize(
    ("name", "target", "load"),
    [
        *(
            (*each, emulator.load)
            for each in (*PORTABLE, ("big_multiply", "sm_90"), ("wgmma_tile", "sm_90a"))
        ),
        *(("hmma_product", target, optimized) for target in ("sm_75", "sm_90", "sm_120")),
    ],
)
def test_an_example_agrees_with_numpy(monkeypatch, capsys, name, target, load):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    example = importlib.import_module(name)
    device = SimpleNamespace(target=target)
    monkeypatch.setattr(
        example,
        "gpu",
        SimpleNamespace(load=load, TensorMap=emulator.TensorMap, current_device=lambda: device),
    )
    example.main()
    assert "with NumPy" in capsys.readouterr().out

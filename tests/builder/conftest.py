import importlib
from pathlib import Path

import pytest


@pytest.fixture
def example(monkeypatch):
    """`example("reduction")`: the module, imported as it is when it is run, with its neighbours in reach."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module

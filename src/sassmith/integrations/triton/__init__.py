"""Passes the kernels of Triton and torch.compile through sassmith, and tunes and traces them."""

from importlib import import_module
from typing import TYPE_CHECKING

from sassmith.integrations.triton.installation import Installation, install

if TYPE_CHECKING:
    from sassmith.integrations.triton.tracing import trace
    from sassmith.integrations.triton.tuning import tune

__all__ = ["Installation", "install", "trace", "tune"]
_HOMES = {"trace": "tracing", "tune": "tuning"}


def __getattr__(name: str) -> object:
    """These are imported on first use, since neither the hook nor inductor's workers need them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

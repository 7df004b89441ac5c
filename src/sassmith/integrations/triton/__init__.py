"""Passes the kernels of Triton and torch.compile through sassmith, and tunes them."""

from sassmith.integrations.triton.installation import Installation, install
from sassmith.integrations.triton.tuning import tune

__all__ = ["Installation", "install", "tune"]

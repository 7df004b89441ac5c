"""Puts sassmith into a build: nvcc's, Triton's and torch.compile's, or any that hands over a cubin."""

from sassmith.integrations.hook import Hook

__all__ = ["Hook"]

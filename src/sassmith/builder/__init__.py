"""Kernels written in Python, where loops and functions are the macro language."""

from sassmith.builder.kernel import Builder, Struct, build
from sassmith.builder.memory import Constant, const, desc, gdesc
from sassmith.builder.values import PT, RZ, SB, UP, UPT, UR, URZ, Address, B, Label, P, R, Value

__all__ = [
    "PT",
    "RZ",
    "SB",
    "UP",
    "UPT",
    "UR",
    "URZ",
    "Address",
    "B",
    "Builder",
    "Constant",
    "Label",
    "P",
    "R",
    "Struct",
    "Value",
    "build",
    "const",
    "desc",
    "gdesc",
]

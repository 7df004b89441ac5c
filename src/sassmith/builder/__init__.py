"""Kernels written in Python, where loops and functions are the macro language."""

from sassmith.builder.builder import Builder
from sassmith.builder.kernel import Struct, build
from sassmith.builder.memory import Constant, const, desc, gdesc
from sassmith.builder.numbers import Number, Pointer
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
    "Number",
    "P",
    "Pointer",
    "R",
    "Struct",
    "Value",
    "build",
    "const",
    "desc",
    "gdesc",
]

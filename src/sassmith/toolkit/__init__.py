"""NVIDIA's own tools: where they are, and compiling with them."""

from sassmith.toolkit.locate import find_tool
from sassmith.toolkit.nvcc import compile_file, compile_source

__all__ = ["compile_file", "compile_source", "find_tool"]

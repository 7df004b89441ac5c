"""Portable operations, such as `mad.u32 d, a, b, c`, and the instructions that each is on a target."""

from sassmith.rules.portable.descriptor import with_descriptor_load
from sassmith.rules.portable.expansion import expand
from sassmith.rules.portable.table import is_portable, operand_letters
from sassmith.rules.portable.templates import Scratch

__all__ = ["Scratch", "expand", "is_portable", "operand_letters", "with_descriptor_load"]

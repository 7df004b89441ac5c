"""Instruction words: their operands, their text and the tables that join the two."""

"""The bytes of a cubin: ELF, attributes, relocations, and DWARF's line and frame tables."""

"""The bytes of a cubin (ELF, attributes, DWARF's tables), and of the fatbins and host files around it."""

"""Where the cycles of a kernel go, and what would save some."""

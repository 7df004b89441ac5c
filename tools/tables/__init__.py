"""Learns the instruction tables by watching nvdisasm. `python -m tools.tables --help` says how to run it."""

"""Feeds sassmith seeded corruptions of every kind of input. Each must give a result or a clear error."""

"""Breaks control codes on purpose, to see whether `check` catches every break that changes a result."""

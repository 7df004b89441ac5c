"""Transformations of a kernel, one a file."""

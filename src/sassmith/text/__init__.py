"""The .sass text: printing a program, and parsing one. docs/text-format.md describes it."""

FORMAT = 1
"""Rises when a release writes something that earlier ones cannot read. Every older format stays readable."""

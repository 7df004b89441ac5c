"""Pauses the garbage collector during work on a big module."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_UNSEEN = 2_000_000
"""The objects that may pile up in a pause, which is about 200 MB."""


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pauses collection, which would walk a big module's millions of acyclic objects again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def collect_if_much() -> None:
    """For a point between two pieces of work that leave cycles, in a pause that may last for many such."""
    if gc.get_count()[0] > _MOST_UNSEEN:
        gc.collect(0)

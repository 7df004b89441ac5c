"""Spares a short command the garbage collector."""

import atexit
import gc


def stop_collecting() -> None:
    """A big module is millions of objects with no cycles. Walking them, even at exit, is wasted time."""
    gc.disable()
    atexit.register(gc.freeze)

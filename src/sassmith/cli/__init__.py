"""The `sassmith` command: arguments in, text out.

Start-up is a large part of a small job, so each command imports what it needs when it runs.
"""

from sassmith.cli.app import main

__all__ = ["main"]

"""`sassmith selftest`."""

import typer

FAILED = 1


def selftest() -> None:
    """Try edits, computed control codes and the optimiser on this card. It needs a GPU and nvcc."""
    from sassmith import bench

    failed = False
    for what, fault in bench.selftest():
        print(f"{'FAILED' if fault else 'passed'}  {what}{f': {fault}' if fault else ''}", flush=True)
        failed |= bool(fault)
    raise typer.Exit(FAILED if failed else 0)

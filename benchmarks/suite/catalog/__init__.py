"""Every workload, in one module for each source file."""

from __future__ import annotations

from benchmarks.suite.catalog import (
    cases,
    control,
    floats,
    integers,
    libraries,
    memory,
    synchronization,
    tensor_cores,
)
from benchmarks.suite.model import Tag, Workload
from sassmith.diagnostics import SassmithError

_MODULES = (cases, floats, integers, memory, control, synchronization, tensor_cores, libraries)
_BY_NAME = {entry.name: entry for module in _MODULES for entry in module.WORKLOADS}
_NO_TAGS = Tag(0)


def workloads(having: Tag = _NO_TAGS, *, without: Tag = _NO_TAGS) -> list[Workload]:
    """Those with all the tags of `having` and none of `without`."""
    return [entry for entry in _BY_NAME.values() if having in entry.tags and not without & entry.tags]


def workload(name: str) -> Workload:
    """A name is also the way to send a workload to another process."""
    if name not in _BY_NAME:
        raise SassmithError(f"no workload is called {name!r}; there are {', '.join(_BY_NAME)}")
    return _BY_NAME[name]

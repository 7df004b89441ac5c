"""An open toolchain for SASS, the machine code of NVIDIA GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sassmith.api.equivalence import equiv
    from sassmith.api.hazards import check
    from sassmith.api.module import Module, load, parse
    from sassmith.checks.hazards import Finding, HazardError
    from sassmith.diagnostics import SassmithError

__all__ = ["Finding", "HazardError", "Module", "SassmithError", "check", "equiv", "load", "parse"]

# Each name is imported when it is first used, so that the command line starts quickly.
_HOMES = {
    "Finding": "sassmith.checks.hazards",
    "HazardError": "sassmith.checks.hazards",
    "check": "sassmith.api.hazards",
    "Module": "sassmith.api.module",
    "SassmithError": "sassmith.diagnostics",
    "equiv": "sassmith.api.equivalence",
    "load": "sassmith.api.module",
    "optimize": "sassmith.api.optimization",
    "analyze": "sassmith.api.analysis",
    "parse": "sassmith.api.module",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

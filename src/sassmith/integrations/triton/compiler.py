"""The three places where Triton's compiler is wrapped: its last stage, and the keys of its two caches.

Triton 3.6 leaves its own hook for the stages out of both keys, so that one is left to the user. The
wrappers stay for good, and do nothing while no hook is in force.
"""

from __future__ import annotations

import sys
import threading
from functools import cache
from importlib import import_module
from typing import Any

from sassmith.diagnostics import SassmithError
from sassmith.inline.ptxas import compile_with
from sassmith.integrations.builds import specialization
from sassmith.integrations.hook import Hook

_hook: Hook | None = None
_compiling = threading.local()


def use(hook: Hook | None) -> Hook | None:
    """Returns the hook that was in force."""
    global _hook
    _wrap_triton()
    previous, _hook = _hook, hook
    return previous


@cache
def _wrap_triton() -> None:
    try:
        compiler: Any = import_module("triton.compiler.compiler")
        jit: Any = import_module("triton.runtime.jit")
        backend = import_module("triton.backends.nvidia.compiler").CUDABackend
        disk_key, memory_key, make_cubin = compiler.get_cache_key, jit.compute_cache_key, backend.make_cubin
    except (ImportError, AttributeError) as error:
        raise SassmithError(f"this needs Triton 3.6 or later, with its NVIDIA backend ({error})") from error

    def hooked_disk_key(source: Any, backend: Any, options: Any, *rest: Any, **named: Any) -> str:
        # The stage must use the hook that is in the key, whatever another thread installs meanwhile.
        _compiling.hook = hook = _hook
        if hook:
            _compiling.name = _name_of(source, options)
            hook._expect(_compiling.name, source.name)
        return str(disk_key(source, backend, options, *rest, **named)) + (hook._key if hook else "")

    def hooked_memory_key(*arguments: Any) -> Any:
        return memory_key(*arguments) + _hook._key if _hook else memory_key(*arguments)

    def hooked_make_cubin(self: Any, source: Any, metadata: Any, *rest: Any, **named: Any) -> bytes:
        def ptxas(text: str) -> bytes:
            return bytes(make_cubin(self, text, metadata, *rest, **named))

        hook: Hook | None = getattr(_compiling, "hook", None)
        if not hook:
            return ptxas(source)
        cubin = compile_with(ptxas, source, None, _compiling.name, sys.stderr)
        return hook(cubin, _compiling.name, shared_memory=metadata.get("shared", 0))

    compiler.get_cache_key, jit.compute_cache_key = hooked_disk_key, hooked_memory_key
    backend.make_cubin = hooked_make_cubin


def _name_of(source: Any, options: Any) -> str:
    """A function is compiled for each choice of types and constants, and each can have its own edit."""
    choices = [
        sorted(map(str, getattr(source, part, {}).items())) for part in ("signature", "constants", "attrs")
    ]
    shape = [getattr(options, part, None) for part in ("num_warps", "num_stages", "num_ctas", "maxnreg")]
    return specialization(source.name, (choices, shape))

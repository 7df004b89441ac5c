"""Makes torch.compile's caches and compile workers follow the hook."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sassmith.integrations.hook import Hook
from sassmith.integrations.triton import compiler


def follow(hook: Hook, undo: ExitStack) -> None:
    if find_spec("torch") is None:
        return
    async_compile: Any = import_module("torch._inductor.async_compile")
    # A cached graph holds its kernels' cubins, and never asks Triton.
    config: Any = import_module("torch.compiler.config")
    _set(config, "cache_key_tag", f"{config.cache_key_tag}sassmith-{hook._key}", undo)
    if hook._travels and hasattr(async_compile, "_worker_compile_triton"):
        if not isinstance(async_compile._worker_compile_triton, partial):
            # Workers outlive a hook, so from now on a job also says when there is none.
            async_compile._worker_compile_triton = partial(_compile_in_worker, None)
        _set(async_compile, "_worker_compile_triton", partial(_compile_in_worker, hook), undo)
    else:
        _set(import_module("torch._inductor.config"), "compile_threads", 1, undo)
    forget_kernels()
    undo.callback(forget_kernels)


def _set(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _compile_in_worker(hook: Hook | None, *arguments: object) -> object:
    compiler.use(hook)
    forget_kernels()
    job: Callable[..., object] = import_module("torch._inductor.runtime.compile_tasks")._worker_compile_triton
    return job(*arguments)


def forget_kernels() -> None:
    """Clears the two caches in memory that know a kernel by its source alone."""
    import_module("torch._inductor.async_compile").CompiledTritonKernels.cache_clear()
    import_module("torch._inductor.codecache").PyCodeCache.modules_no_attr.clear()

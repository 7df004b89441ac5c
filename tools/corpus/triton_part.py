"""The `triton` part: kernels compiled by Triton, with the ptxas that it ships. No GPU is needed."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from tools.corpus.compilers import SOURCES, capability, supports
from tools.corpus.wheels import TRITON
from tools.corpus.workspace import cubin_path, publish, run, scratch

PART = "triton"
# From compute capability 9.0 on, Triton always emits the "a" variant.
TARGETS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_103a", "sm_120a", "sm_121a")


@dataclass(frozen=True, slots=True)
class Build:
    name: str
    function: str
    types: str
    """Triton's types for the function's leading, run-time parameters."""
    minimum: str = "sm_75"
    constants: dict[str, int] = field(default_factory=dict)
    lacks: tuple[str, ...] = ()
    """The targets for which Triton fails on it."""


def _matmul(name: str, element: str, result: str, minimum: str) -> Build:
    return Build(f"matmul_{name}", "matmul", f"*{element} *{element} *{result} i32 i32", minimum)


BUILDS = (
    Build("softmax", "softmax", "*fp32 *fp32 i32"),
    Build("layer_norm", "layer_norm", "*fp16 *fp16 *fp16 *fp32 i32 fp32"),
    Build("dropout_scan", "dropout_scan", "*fp32 *fp32 *i32 i32"),
    Build("attention", "attention", "*fp16 *fp16 *fp16 *fp16 fp32", "sm_80"),
    _matmul("fp16", "fp16", "fp16", "sm_75"),
    _matmul("bf16", "bf16", "bf16", "sm_80"),
    _matmul("tf32", "fp32", "fp32", "sm_80"),
    _matmul("int8", "i8", "i32", "sm_80"),
    _matmul("fp8", "fp8e4nv", "fp16", "sm_89"),
    Build("matmul_tma", "matmul_tma", "*fp16 *fp16 *fp16 i32", "sm_90", {"SPECIALIZE": 0}),
    Build(
        "matmul_specialized",
        "matmul_tma",
        "*fp16 *fp16 *fp16 i32",
        "sm_90",
        {"SPECIALIZE": 1},
        ("sm_100a", "sm_103a", "sm_120a", "sm_121a"),
    ),
    Build("device_descriptor", "device_descriptor", "*fp16 *fp16 i32", "sm_90"),
)


def build(targets: Sequence[str]) -> None:
    for target in (target for target in targets if target in TARGETS):
        missing = [
            each
            for each in BUILDS
            if supports(target, each.minimum)
            and target not in each.lacks
            and not cubin_path(PART, target, each.name).exists()
        ]
        if missing:
            _compile(missing, target)


def _compile(builds: list[Build], target: str) -> None:
    """Triton runs in a process of its own, so that it need not be installed."""
    with scratch() as folder:
        jobs = folder / "jobs.json"
        jobs.write_text(json.dumps([asdict(each) for each in builds]))
        environment = (f"PYTHONPATH={TRITON.unpacked()}", f"TRITON_CACHE_DIR={folder}")
        script = SOURCES / "triton_kernels.py"
        run("env", *environment, sys.executable, script, str(capability(target)), jobs, cwd=folder)
        for each in builds:
            publish(folder / f"{each.name}.cubin", cubin_path(PART, target, each.name))

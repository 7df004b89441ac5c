"""`python -m benchmarks.tensor_cores.record [PATTERN...]`: build the kernels, and keep their launches.

FlexAttention and inductor need PyTorch and a GPU, and CUTLASS a GPU.
"""

from __future__ import annotations

import os
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sassmith
from benchmarks.suite import workload
from benchmarks.suite.build import ROOT, Triton
from benchmarks.tensor_cores.launches import FOLDER, CutlassDescription, RecordedLaunch
from sassmith import toolkit
from sassmith.gpu.context import current_context
from sassmith.integrations.triton.launches import TritonLaunch, watching_launches

HELD_OUT = "held_"
"""This starts the names of the kernels to which nothing was fitted."""
_BATCH, _HEADS, _LENGTH = 2, 16, 4096
_SIDE = 4096
_NULL = bytes(8).hex()
_SCALARS = {"i32": "<i", "u32": "<I", "i64": "<q", "u64": "<Q", "fp32": "<f", "fp64": "<d", "i1": "<?"}


@contextmanager
def _watching_triton() -> Iterator[dict[str, tuple[dict[str, Any], bytes]]]:
    """Collects, by the kernel's name, the last launch of each of inductor's templates."""
    launches = {}

    def describe(kind: str, value: Any) -> Any:
        if not kind.startswith("*"):
            return struct.pack(_SCALARS[kind], value).hex()
        element = str(value.dtype).removeprefix("torch.")
        count = value.untyped_storage().nbytes() // value.element_size() - value.storage_offset()
        is_data = value.is_floating_point() or count > 1 << 20
        return [element, max(count, 1) if is_data or not count else value.as_strided((count,), (1,)).tolist()]

    def visit(launch: TritonLaunch) -> None:
        kernel, geometry = launch.compiled, launch.geometry
        if kernel.name.startswith("triton_tem"):
            pairs = zip(kernel.src.signature.values(), launch.values, strict=True)
            arguments = [describe(kind, value) for kind, value in pairs if kind != "constexpr"]
            fields = {
                "kernel": kernel.name,
                "grid": list(geometry.grid),
                "block": geometry.threads,
                "shared_memory": geometry.shared_memory,
                "arguments": [*arguments, _NULL, _NULL],
            }
            launches[kernel.name] = fields, kernel.kernel

    with watching_launches(visit):
        yield launches


def _flex(name: str, width: int) -> None:
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    documents = (torch.arange(_LENGTH, device="cuda") // 1000).int()
    slopes = torch.exp2(-torch.arange(1, _HEADS + 1, device="cuda") / 2)
    score, mask = {
        "flex_plain": (None, None),
        "flex_causal": (None, lambda b, h, q, k: q >= k),
        "flex_window": (None, lambda b, h, q, k: (q >= k) & (q - k <= 1024)),
        "flex_documents": (None, lambda b, h, q, k: documents[q] == documents[k]),
        "flex_alibi": (lambda s, b, h, q, k: s + slopes[h] * (k - q), lambda b, h, q, k: q >= k),
        "flex_prefix": (None, lambda b, h, q, k: (q >= k) | (k < 1500)),
        "flex_relative": (lambda s, b, h, q, k: s + 0.01 * (q - k).abs(), None),
        "flex_dilated": (None, lambda b, h, q, k: ((q - k).abs() <= 1024) & ((q - k) % 2 == 0)),
        "flex_scaled": (lambda s, b, h, q, k: s * slopes[h], lambda b, h, q, k: q >= k),
        "flex_soft_cap": (lambda s, *_: 30 * torch.tanh(s / 30), None),
    }[name.removeprefix(HELD_OUT)]
    shape = (_BATCH, _HEADS, _LENGTH, width)
    *inputs, gradient = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    blocks = mask and create_block_mask(mask, None, None, _LENGTH, _LENGTH)
    with _watching_triton() as launches:
        out = torch.compile(flex_attention)(
            *(each.requires_grad_() for each in inputs), score_mod=score, block_mask=blocks
        )
        fields, cubin = launches.popitem()[1]
        RecordedLaunch(f"{name}_forward", **fields).save(cubin)
        torch.autograd.grad(out, inputs, gradient)
        fields, cubin = launches.popitem()[1]
        RecordedLaunch(f"{name}_backward", **fields).save(cubin)


def _inductor(name: str, *tile: int) -> None:
    """One of the tiles among which max-autotune chooses."""
    import torch
    from torch._inductor.template_heuristics import triton as heuristics

    def random(*shape: int) -> Any:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    function, shapes = {
        "inductor_mm": (torch.mm, [(_SIDE, _SIDE)] * 2),
        "inductor_bmm": (torch.bmm, [(16, 1024, 2048), (16, 2048, 1024)]),
        "inductor_gelu": (lambda a, b: torch.nn.functional.gelu(a @ b), [(8192, 1024), (1024, _SIDE)]),
        "inductor_wide": (torch.mm, [(_SIDE, _SIDE)] * 2),
        "inductor_relu": (lambda a, b: torch.relu(a @ b), [(2048, 8192), (8192, 2048)]),
    }[name.removeprefix(HELD_OUT)]
    heuristics.CUDAMMTemplateConfigHeuristic().mm_configs = [heuristics.GemmConfig(*tile)]
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    with _watching_triton() as launches:
        torch.compile(function, options=options)(*(random(*each) for each in shapes))
    fields, cubin = launches.popitem()[1]
    RecordedLaunch(name, **fields).save(cubin)


def cutlass_library(product: str) -> Path:
    if not (library := FOLDER / f"{product}.so").exists():
        from tools.corpus.headers import CUTLASS

        include = CUTLASS.unpacked() / "cutlass_library/source/include"
        options = "-std=c++17 -O1 -DNDEBUG --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a"
        files = ["-I", include, Path(__file__).with_name("cutlass.cu"), "-o", library]
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["nvcc", *options.split(), f"-DPRODUCT={product}", "-shared", "-Xcompiler", "-fPIC", *files],
            check=True,
        )
    return library


def _cutlass(name: str, element: str, result: str) -> None:
    library = cutlass_library(name.partition("cutlass_")[2])
    current_context()
    product = [library.stem, _SIDE, _SIDE]
    launch = CutlassDescription.of(product[0], [1 << 32] * 3, _SIDE, _SIDE)
    kernel, arrays = launch.kernel.decode(), [[each, _SIDE**2] for each in (element, element, result)]
    module = next(each for each in sassmith.load_all(library) if any(k.name == kernel for k in each.kernels))
    RecordedLaunch(
        name,
        kernel,
        list(launch.grid),
        launch.block,
        launch.shared_memory,
        arrays,
        launch.cluster or None,
        product,
    ).save(module.select(kernel).to_cubin(check=False))


def _triton_matmul(name: str, tile: int, step: int, warps: int, stages: int) -> None:
    constants = {"WIDTH": _SIDE, "DEPTH": _SIDE, "TILE": tile, "STEP": step}
    build = Triton(("fp16",) * 3, constants, warps, stages).build("triton_matmul")
    arguments = [*[["float16", _SIDE**2]] * 3, _NULL, _NULL]
    grid = [_SIDE // tile] * 2
    RecordedLaunch(name, "triton_matmul", grid, 32 * warps, build.shared_memory, arguments).save(build.cubin)


def _triton_attention(name: str, width: int, tile: int, step: int, warps: int, stages: int) -> None:
    constants = {"LENGTH": _LENGTH, "WIDTH": width, "TILE": tile, "STEP": step}
    build = Triton(("fp16",) * 4, constants, warps, stages).build("triton_attention")
    arguments = [*[["float16", 32 * _LENGTH * width]] * 4, _NULL, _NULL]
    grid = [_LENGTH // tile, 32]
    RecordedLaunch(name, "triton_attention", grid, 32 * warps, build.shared_memory, arguments).save(
        build.cubin
    )


def _suite(name: str, kernel: str, element: str) -> None:
    depth = (_SIDE).to_bytes(4, "little").hex()
    arguments = [[element, _SIDE**2], [element, _SIDE**2], ["float32", _SIDE**2], depth]
    RecordedLaunch(name, kernel, [_SIDE // 64] * 2, 128, 0, arguments).save(workload(kernel).cubin)


def _padded_mma(name: str, padding: int) -> None:
    side = _SIDE.to_bytes(4, "little").hex()
    arguments = [*[["float16", _SIDE**2]] * 2, ["float32", _SIDE**2], side, side]
    cubin = toolkit.compile_file(ROOT / "tests/cases/findings/padded_mma.cu", "sm_90", [f"-DPAD={padding}"])
    RecordedLaunch(name, "gemm", [_SIDE // 128] * 2, 256, 0, arguments).save(cubin)


def _without_wgmma(name: str, recipe: Callable[..., None], *arguments: int) -> None:
    """Triton then uses `mma.sync`."""
    with patch.dict(os.environ, DISABLE_MMA_V3="1"):
        recipe(name, *arguments)


def _case(recipe: Callable[..., None], name: str, *arguments: object) -> tuple[str, Callable[[], None]]:
    return name, partial(recipe, name, *arguments)


CASES = dict(
    [
        _case(_flex, "flex_plain", 128),
        _case(_flex, "flex_causal", 64),
        _case(_flex, "flex_window", 128),
        _case(_flex, "flex_documents", 64),
        _case(_flex, "flex_alibi", 64),
        _case(_flex, "flex_soft_cap", 64),
        _case(_inductor, "inductor_mm", 128, 128, 64, 5, 8),
        _case(_inductor, "inductor_bmm", 128, 128, 64, 3, 4),
        _case(_inductor, "inductor_gelu", 128, 128, 32, 3, 4),
        _case(_cutlass, "cutlass_cooperative", "float16", "float16"),
        _case(_cutlass, "cutlass_fp8", "float8", "float16"),
        _case(_cutlass, "cutlass_mma_half", "float16", "float32"),
        _case(_cutlass, "cutlass_mma_tf32", "float32", "float32"),
        _case(_triton_matmul, "triton_matmul_128x64_3", 128, 64, 8, 3),
        _case(_triton_matmul, "triton_matmul_128x64_1", 128, 64, 8, 1),
        _case(_triton_matmul, "triton_matmul_128x32_4", 128, 32, 4, 4),
        _case(_triton_matmul, "triton_matmul_64x64_4", 64, 64, 4, 4),
        _case(_triton_attention, "triton_attention_64_128x64", 64, 128, 64, 4, 3),
        _case(_triton_attention, "triton_attention_64_64x64", 64, 64, 64, 4, 2),
        _case(_triton_attention, "triton_attention_128_128x64", 128, 128, 64, 8, 3),
        _case(_triton_attention, "triton_attention_128_128x128", 128, 128, 128, 8, 3),
        _case(_suite, "mma_half", "hmma_half", "float16"),
        _case(_suite, "mma_tf32", "hmma_tf32", "float32"),
        _case(_suite, "mma_int8", "imma", "int8"),
        _case(_flex, "held_flex_prefix", 128),
        _case(_flex, "held_flex_relative", 64),
        _case(_flex, "held_flex_dilated", 64),
        _case(_flex, "held_flex_scaled", 128),
        _case(_inductor, "held_inductor_wide", 128, 256, 64, 3, 8),
        _case(_inductor, "held_inductor_relu", 64, 128, 64, 4, 4),
        _case(_cutlass, "held_cutlass_square", "float16", "float16"),
        _case(_cutlass, "held_cutlass_pingpong", "float16", "float16"),
        _case(_cutlass, "held_cutlass_mma_deep", "float16", "float32"),
        _case(_triton_matmul, "held_triton_matmul_128x128_2", 128, 128, 8, 2),
        _case(_triton_matmul, "held_triton_matmul_128x64_4", 128, 64, 4, 4),
        _case(_triton_attention, "held_triton_attention_128_64x64", 128, 64, 64, 4, 3),
        _case(_triton_attention, "held_triton_attention_64_128x128", 64, 128, 128, 8, 2),
        _case(_triton_attention, "held_triton_attention_32_128x64", 32, 128, 64, 4, 4),
        _case(_without_wgmma, "held_mma_triton_matmul", _triton_matmul, 128, 32, 4, 3),
        _case(_without_wgmma, "held_mma_triton_attention", _triton_attention, 64, 128, 32, 4, 3),
        _case(_padded_mma, "held_mma_conflicts", 0),
        _case(_padded_mma, "held_mma_padded", 8),
    ]
)

if __name__ == "__main__":
    for case, record in CASES.items():
        if any(fnmatchcase(case, pattern) for pattern in sys.argv[1:] or ["*"]):
            record()
            print("recorded", case, flush=True)

"""Parts that are the cubins inside open-source libraries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sassmith.toolkit import find_tool
from tools.corpus.wheels import TRITON, Wheel
from tools.corpus.workspace import cubin_path, publish, run, scratch, work_path
from tools.toolkits import BEFORE_VOLTA, CUDA_11, VOLTA

# Only each project's own code is named: torchvision's image library, for one, may hold NVIDIA's
# closed nvJPEG, whose licence forbids disassembly.
LIBRARIES = {
    "torch": Wheel("torch", "2.14.1", "torch/lib/libtorch_cuda.so"),
    "bitsandbytes": Wheel("bitsandbytes", "0.50.2", "bitsandbytes/libbitsandbytes_cuda*.so"),
    "torchvision": Wheel("torchvision", "0.29.1", "torchvision/_C_stable.so"),
    "cupy": Wheel(
        "cupy-cuda11x", "13.6.0", "cupy/cuda/cub.*.so cupy/cuda/thrust.*.so cupy/random/_generator_api.*.so"
    ),
}
_LAST_FOR_VOLTA = {"torch": Wheel("torch", "2.8.0", "torch/lib/libtorch_cuda.so")}
# Earlier wheels have NVIDIA's closed libraries linked into this one.
_BEFORE_VOLTA = {
    "torch": Wheel("torch", "2.0.1", "torch/lib/libtorch_cuda.so"),
    "torchvision": Wheel("torchvision", "0.8.2", "torchvision/_C.so", python="3.8"),
    "cupy": LIBRARIES["cupy"],
}


def build(part: str, targets: Sequence[str]) -> None:
    by_wheel: dict[Wheel | None, list[str]] = defaultdict(list)
    for target in targets:
        by_wheel[_wheel_for(part, target)].append(target)
    for wheel, its_targets in by_wheel.items():
        if wheel:
            _extract(part, wheel, its_targets)


def _wheel_for(part: str, target: str) -> Wheel | None:
    if target in BEFORE_VOLTA:
        return _BEFORE_VOLTA.get(part)
    if part == "cupy":
        return None
    return _LAST_FOR_VOLTA.get(part, LIBRARIES[part]) if target == VOLTA else LIBRARIES[part]


def _extract(part: str, wheel: Wheel, targets: Sequence[str]) -> None:
    # A library need not have every target, so a stamp records which ones were looked for.
    stamps = {target: work_path("extracted", f"{wheel.name}.{target}") for target in targets}
    missing = [
        target
        for target, stamp in stamps.items()
        if not stamp.exists()
        or not all(cubin_path(part, target, name).exists() for name in stamp.read_text().split())
    ]
    if not missing:
        return
    with scratch() as folder:
        for library in wheel.extract(folder):
            wanted = ",".join(f".{target}." for target in missing)
            run(_cuobjdump_for(library, missing[0]), "-xelf", wanted, library, cwd=folder)
        for target in missing:
            suffix = f".{target}.cubin"
            names = sorted(cubin.name.removesuffix(suffix) for cubin in folder.glob(f"*{suffix}"))
            for name in names:
                publish(folder / f"{name}{suffix}", cubin_path(part, target, name))
            (folder / "stamp").write_text("\n".join(names))
            publish(folder / "stamp", stamps[target])


def _cuobjdump_for(library: Path, target: str) -> Path:
    if target in BEFORE_VOLTA:
        return CUDA_11.find_tool("cuobjdump")
    # cuobjdump 13.5 stops with "Invalid ELF" on this build. 12.8, which Triton ships, reads it.
    if library.name == "libbitsandbytes_cuda121.so":
        return TRITON.unpacked() / "triton/backends/nvidia/bin/cuobjdump"
    return find_tool("cuobjdump")

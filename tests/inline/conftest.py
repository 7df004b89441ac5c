import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import emulator
from sassmith.integrations import Hook
from sassmith.program.instruction import MarkKind
from sassmith.toolkit import find_tool

WORDS = np.random.default_rng(1).integers(0, 2**32, 4096, dtype=np.uint32)


def _ptx(source, *options):
    with tempfile.TemporaryDirectory() as directory:
        made = Path(directory, "made.ptx")
        subprocess.run(
            [find_tool("nvcc"), "-ptx", "-arch=compute_75", *options, source, "-o", made], check=True
        )
        return made.read_bytes()


@pytest.fixture(autouse=True)
def _hooks_are_on(monkeypatch):
    monkeypatch.delenv("SASSMITH_DISABLE", raising=False)


@pytest.fixture(scope="session")
def build(built_once, tmp_path_factory):
    """`build(source, "sm_90", "-O0")`: the module, linked if need be. The PTX is made once."""

    @functools.cache
    def build(source, target, *options, plain=False):
        front = (
            ["-D__SASSMITH__"] * (not plain) + ["-rdc=true"] * ("-c" in options) + ["-G"] * ("-g" in options)
        )
        ptx = built_once(_ptx, source, *front)
        cubin = Hook(optimize=False)(ptx, str(source), options=[f"-arch={target}", *options])
        if "-c" in options:
            path = tmp_path_factory.mktemp("link") / "object.cubin"
            path.write_bytes(cubin)
            nvlink = find_tool("nvcc").with_name("nvlink")
            subprocess.run([nvlink, f"-arch={target}", path, "-o", path.with_stem("linked")], check=True)
            cubin = path.with_stem("linked").read_bytes()
        return sassmith.load(cubin)

    return build


@pytest.fixture(scope="session")
def results():
    """What each kernel of a module like blocks.cu leaves in its output."""

    def results(module, machine=emulator):
        loaded = machine.load(module)
        outputs = {kernel.name: np.zeros(1024, np.uint32) for kernel in module.kernels if kernel.entry}
        for name, output in outputs.items():
            loaded.kernel(name).launch(WORDS, output, grid=1, block=64)
        return {name: output.tolist() for name, output in outputs.items()}

    return results


@pytest.fixture(scope="session")
def blocks_of():
    """The instructions of each block of a kernel, provided that each is in one piece and in order."""

    def blocks_of(kernel):
        blocks, previous = [], None
        for instruction in kernel.instructions:
            mark = instruction.mark(MarkKind.INLINE)
            number = mark and mark.values[0]
            if mark:
                assert not number or previous == number - 1
                blocks += [] if number else [[]]
                blocks[-1].append(instruction)
            previous = number
        return blocks

    return blocks_of

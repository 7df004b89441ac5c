import functools

import pytest

import sassmith
from sassmith import toolkit
from tools.fuzz.packing import object_of

FIRST = """
__constant__ int bias[2] = {1, 2};
extern "C" __global__ void answer(int* out) { *out = 41; }
namespace demo { __global__ void ratio(float* x, int n) { x[0] = x[1] / x[bias[n]]; } }
template <int N> __global__ void fill(int* out) { *out = N; }
template __global__ void fill<7>(int*);
static __global__ void local(int* out) { *out = 1; }
void* first_local() { return (void*)local; }
"""
SECOND = """
template <int N> __global__ void fill(int* out) { *out = N; }
template __global__ void fill<7>(int*);
static __global__ void local(int* out) { *out = 2; }
void* second_local() { return (void*)local; }
"""


@pytest.fixture(scope="session")
def objects():
    """The first has raw cubins for sm_80 and sm_90, and PTX. The second has one cubin, compressed."""
    targets = ("-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]")
    compressed = ("-gencode=arch=compute_90,code=sm_90", "-Xfatbin=-compress-all")
    return {
        "first.o": object_of(FIRST, *targets, name="first"),
        "the_second_with_a_long_name.o": object_of(SECOND, *compressed, name="second"),
    }


@pytest.fixture(scope="session")
def first(objects):
    return objects["first.o"]


@pytest.fixture(scope="session")
def lengthen():
    """`lengthen(module)`: its cubin, where `answer` is much longer and stores 42 in place of 41."""

    def lengthen(module, count=300):
        lines = module.to_text().split("\n")
        start = lines.index(".kernel answer")
        store = next(at for at in range(start, len(lines)) if "STG" in lines[at])
        value = lines[store].split(",")[-1].strip(" ;")
        # Steps that differ, so that they do not compress to nothing. They add up to 1.
        steps = [number * 2654435761 % 1000003 for number in range(count)]
        added = [f"IADD3 {value}, {value}, {step:#x}, RZ ;" for step in (*steps, 1 - sum(steps))]
        lines[store:store] = [f"[B012345:R-:W-:Y:S08] {line}" for line in ("NOP ;", *added)]
        return sassmith.parse("\n".join(lines)).to_cubin()

    return lengthen


@pytest.fixture(scope="session")
def cubin_of():
    return functools.cache(
        lambda source, target="sm_90", *options: toolkit.compile_source(source, target, options)
    )

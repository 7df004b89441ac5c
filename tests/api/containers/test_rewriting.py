"""No GPU is needed to see which fatbins a program registers: a stand-in for the CUDA runtime prints them."""

import random

import pytest

from sassmith import SassmithError
from sassmith.api.containers import cubins, rewrite
from tools.fuzz.packing import archive_of, fatbin_of, printed, run

RUNTIME = b"""
#include <stdio.h>
struct wrapper { int magic, version; const unsigned long* data; };
void* __cudaRegisterFatBinary(struct wrapper* w) { fwrite(w->data, 1, 16 + w->data[1], stdout); return w; }
void __cudaRegisterFatBinaryEnd() {} void __cudaUnregisterFatBinary() {} void __cudaRegisterFunction() {}
void __cudaRegisterVar() {} void __cudaPopCallConfiguration() {} void __cudaInitModule() {}
void __cudaGetKernel() {} void __cudaLaunchKernel() {} void __cudaLaunchKernel_ptsz() {}
void __cxa_guard_acquire() {} void __cxa_guard_release() {} void __cxa_guard_abort() {}
void __gxx_personality_v0() {}
int main() {}
"""
NOISE = random.Random(0).randbytes(5000)


def grow(cubin):
    return cubin + NOISE


def contents(data):
    return [each.read() for each in cubins(data)]


@pytest.fixture(scope="module")
def link():
    runtime = run("gcc", "-c", "-fPIC", "r.c", files={"r.c": RUNTIME}, output="r.o")
    return lambda files, *options: run(
        "gcc", *options, *files, "r.o", "-o", "out", files={**files, "r.o": runtime}, output="out"
    )


def registered(executable, **files):
    return sorted(contents(run("./main", files={"main": executable, **files})))


@pytest.mark.parametrize("compression", ["raw", "lz4", "zstd"])
def test_a_changed_entry_keeps_its_compression_and_the_rest_their_bytes(compile_case, compression):
    older, newer = (compile_case("calls.cu", target) for target in ("sm_80", "sm_90"))
    other = compile_case("encodings.cu", "sm_90")
    fatbin = fatbin_of({"sm_80": older, "sm_90": newer}, compression)
    result = rewrite(fatbin, lambda _: other, arch="sm_90")
    assert [(each.read(), each.compression) for each in cubins(result)] == [
        (older, compression),
        (other, compression),
    ]
    assert fatbin_of({"sm_80": older}, compression)[16:] in result
    assert printed(result, "cuobjdump", "-sass", "-arch=sm_90").endswith(
        printed(other, "cuobjdump", "-sass")[-2000:]
    )


def test_a_file_in_which_nothing_changes_stays_as_it_is(objects, first, link):
    for data in (first, archive_of(objects), link(objects), contents(first)[0]):
        assert rewrite(data, bytes) == data


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("-no-pie",),
        ("-static",),
        ("-s",),
        ("-Wl,-z,pack-relative-relocs",),
        ("-Wl,-z,max-page-size=0x200000",),
    ],
    ids=str,
)
def test_an_executable_registers_its_grown_cubins(objects, link, options):
    executable = link(objects, *options)
    assert registered(rewrite(executable, grow)) == sorted(map(grow, contents(executable)))


@pytest.mark.parametrize("notes", ["--build-id", "--build-id=none"])
def test_a_shared_library_registers_its_grown_cubins(objects, link, notes):
    library = link(objects, "-shared", f"-Wl,{notes}")
    files = {"libk.so": library, "m.c": b"int main() {}"}
    main = run("gcc", "m.c", "-Wl,--no-as-needed", "./libk.so", "-o", "main", files=files, output="main")
    assert registered(main, **{"libk.so": rewrite(library, grow)}) == sorted(map(grow, contents(library)))


def test_a_grown_executable_can_be_stripped_listed_and_grown_again(objects, link):
    original = link(objects)
    once = rewrite(original, grow)
    twice = rewrite(once, grow, arch="sm_80")
    assert len(twice) == len(once) + len(NOISE)
    assert registered(twice) == sorted(contents(twice))
    assert registered(run("strip", "main", files={"main": once}, output="main")) == sorted(contents(once))
    assert printed(once, "cuobjdump", "-sass") == printed(original, "cuobjdump", "-sass")
    assert once.count(contents(original)[0]) == 1


def test_smaller_cubins_stay_within_the_file(objects, link, compile_case):
    executable = link(objects)
    small = compile_case("three_fma.ptx", "sm_80")
    result = rewrite(executable, lambda _: small, arch="sm_80")
    assert len(result) == len(executable)
    assert registered(result) == sorted([small, *contents(executable)[1:]])


def test_objects_link_after_growing(objects, link):
    expected = sorted(grow(cubin) for data in objects.values() for cubin in contents(data))
    assert registered(link({name: rewrite(data, grow) for name, data in objects.items()})) == expected
    joined = run("ld", "-r", *objects, "-o", "both.o", files=objects, output="both.o")
    assert registered(link({"both.o": rewrite(joined, grow)})) == expected


def test_an_archives_index_follows_its_members(objects, link):
    archive = rewrite(archive_of(objects), grow)
    assert archive == archive_of({name: rewrite(data, grow) for name, data in objects.items()})
    executable = link({"libk.a": archive}, "-Wl,-u,_Z12second_localv")
    assert registered(executable) == [contents(archive)[-1]]


def test_a_fatbin_that_no_wrapper_points_at_is_not_moved(objects, link):
    executable = link(objects).replace(bytes.fromhex("b143624601000000"), bytes(8))
    with pytest.raises(SassmithError, match="not the wrapper that nvcc makes"):
        rewrite(executable, grow)

"""Small loops around wgmma, asynchronous copies and mbarriers, to which the simulator is fitted.

`python -m benchmarks.tensor_cores.microbenchmarks` compares the simulator with their recorded cycles, and
`--measure` times them again.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np

import sassmith
from benchmarks.tensor_cores.launches import FOLDER
from sassmith import gpu, toolkit
from sassmith.passes.release_registers import without_control_codes
from sassmith.program.flow import find_flow
from sassmith.program.kernel import Kernel
from sassmith.program.loops import Loop, find_loops

RECORD = Path(__file__).with_name("microbenchmarks.json")
WARPGROUPS = (1, 2, 3)
_ITERATIONS, _STAMPS, _CUBINS = 200, 16, 12
_FORMS = {
    "f16": ("k16.f32.f16.f16", ", 1, 1"),
    "half": ("k16.f16.f16.f16", ", 1, 1"),
    "tf32": ("k8.f32.tf32.tf32", ", 1, 1"),
    "e4m3": ("k32.f32.e4m3.e4m3", ", 1, 1"),
    "s8": ("k32.s32.s8.s8", ""),
}
_HEAD = r"""
#define ASM(text) asm volatile(text ::: "memory");
#define FENCE ASM("wgmma.fence.sync.aligned;")
#define COMMIT ASM("wgmma.commit_group.sync.aligned;")
#define WAIT(n) ASM("wgmma.wait_group.sync.aligned " #n ";")
#define EACH(n) _Pragma("unroll") for (int j = 0; j < (n); j++)
#define PIN(d) EACH(sizeof d / 4) asm volatile("" : "+r"(d[j]) :: "memory");
#define FLOAT(n, text) EACH(n) asm volatile(text : "+f"(x[j % 8]) : "f"(y[j % 4]), "f"(y[(j + 1) % 4]));
#define TILE(at) ((1024ull + (at)) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62)
#define STAMP(n) asm volatile("mov.u32 %0, %%clock;" : "=r"(stamps[n]) :: "memory");
#define ARRIVE(at) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory");
#define PHASE(at, parity) for (unsigned done = 0, spin = 0; !done; spin++) { if (spin == 1 << 16) __trap(); \
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" \
                 : "=r"(done) : "r"(at), "r"(parity) : "memory"); }
extern __shared__ char shared[];
"""
_KERNEL = """
extern "C" __global__ void __launch_bounds__(384, 1) {name}(unsigned* out, const char* in, int count) {{
    const unsigned t = threadIdx.x, base = __cvta_generic_to_shared(shared), barriers = base + 200000;
    unsigned d[{sums}] = {{}}, e[{other}] = {{}}, a[8][4], v[16][4] = {{}}, stamps[16] = {{}};
    float x[8], y[4];
    EACH(32) a[j / 4][j % 4] = ((const unsigned*)in)[t + j];
    EACH(8) x[j] = y[j % 4] = ((const float*)in)[t + 32 + j];
    if (t < 4) asm volatile("mbarrier.init.shared.b64 [%0], {arrivals};" :: "r"(barriers + 8 * t) : "memory");
    ASM("fence.proxy.async.shared::cta;") PIN(d) PIN(e) EACH(8) {{ auto& each = a[j]; PIN(each) }}
    __syncthreads();
    const unsigned start = clock();
    _Pragma("unroll 1") for (int i = 0; i < count; i++) {{ {body} }}
    {ending}
    const unsigned cycles = clock() - start;
    unsigned sum = 0;
    EACH({sums}) sum ^= d[j];
    EACH({other}) sum ^= e[j];
    EACH(8) sum ^= __float_as_uint(x[j]);
    EACH(64) sum ^= v[j / 4][j % 4];
    if (count < 0) out[t] = sum;
    if (t % 32 == 0 && blockIdx.x == 0) {{
        out[t / 32 * 17] = cycles;
        EACH(16) out[t / 32 * 17 + 1 + j] = stamps[j] ? stamps[j] - stamps[0] : 0;
    }}
}}
"""
_FILLERS = {
    "ffma": "fma.rn.f32 %0, %0, %1, %2;",
    "fmul": "mul.rn.f32 %0, %0, 0f3f800001;",
    "mufu": "ex2.approx.ftz.f32 %0, %0;",
    "fmnmx": "max.NaN.f32 %0, %0, %1; min.f32 %0, %0, %2;",
}


@dataclass(frozen=True)
class Microbenchmark:
    name: str
    body: str
    sums: int = 1
    other: int = 1
    """The registers of the first accumulator, and of the second."""
    ending: str = "WAIT(0) PIN(d) PIN(e)"
    blocks: int = 1
    arrivals: int = 1

    @property
    def source(self) -> str:
        return _KERNEL.format(**vars(self))


def _wgmma(
    columns: int, source: str, step: int = 0, form: str = "f16", sums: str = "d", adds: int = 1
) -> str:
    """`source` is `ss` if A is in shared memory, and `rs` if it is in registers."""
    count = columns // (4 if form == "half" else 2)
    types, scales = _FORMS[form]
    left = (
        [f'"l"(TILE({step % 4 * 32}))'] if source == "ss" else [f'"r"(a[{step % 8}][{n}])' for n in range(4)]
    )
    numbers = [f"%{n}" for n in range(count + len(left) + 1)]
    factor = numbers[count] if source == "ss" else "{" + ",".join(numbers[count:-1]) + "}"
    layout = (", 0, 0" if source == "ss" else ", 0") * (form in ("f16", "half"))
    results = ", ".join(f'"+r"({sums}[{n}])' for n in range(count))
    return (
        f'asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}{types} {{{",".join(numbers[:count])}}}, '
        f'{factor}, {numbers[-1]}, {adds}{scales}{layout};" : {results} : {", ".join(left)}, '
        f'"l"(TILE({16384 + step % 4 * 32})));\n'
    )


def _chain(columns: int, source: str, length: int, form: str = "f16", sums: str = "d") -> str:
    return "FENCE " + "".join(_wgmma(columns, source, n, form, sums) for n in range(length)) + " COMMIT "


def _filler(kind: str, count: int) -> str:
    if kind != "lds":
        return f'FLOAT({count}, "{_FILLERS[kind]}")'
    return _shared_loads("ld.volatile.shared.v4.u32", 4, "t % 32 * 16", count)


def _shared_loads(instruction: str, words: int, address: str, count: int) -> str:
    results = ", ".join(f'"=r"(v[j % 8][{n}])' for n in range(words))
    names = ",".join(f"%{n}" for n in range(words))
    return (
        f"EACH({count}) {{ v[8 + j % 8][0] ^= v[j % 8][0]; "
        f'asm volatile("{instruction} {{{names}}}, [%{words}];"'
        f' : {results} : "r"(base + 65536 + {address} + j * 1024 + i % 2 * 4096) : "memory"); }}'
    )


def _copies(count: int, leaving: int) -> str:
    """Each block goes round 8 MB, which stay in L2."""
    return (
        f'EACH({count}) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: '
        '"r"(base + 65536 + t * 16 + j * 6144), '
        '"l"(in + (i + blockIdx.x) % 64 * 131072 + t * 16 + j * 6144) : "memory");'
        f'ASM("cp.async.commit_group;") ASM("cp.async.wait_group {leaving};")'
    )


def _bulk_copy(size: int, ahead: int) -> str:
    return (
        'if (t == 0) { asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\\n'
        'cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3], %1, [%0];" :: '
        f'"r"(barriers + i % 4 * 8), "n"({size}), "r"(base + i % 4 * 32768), '
        '"l"(in + (i + blockIdx.x) % 256 * 32768) : "memory"); }'
        f"if (i >= {ahead}) PHASE(barriers + (i - {ahead}) % 4 * 8, (i - {ahead}) / 4 % 2) __syncthreads();"
    )


def _products() -> Iterator[Microbenchmark]:
    for source in ("ss", "rs"):
        shapes = [("f16", columns) for columns in (8, 16, 32, 64, 96, 128, 256)]
        for form, columns in (*shapes, *((form, n) for form in list(_FORMS)[1:] for n in (64, 128))):
            for length, leaving in ((1, 0), (4, 0), (8, 1))[form != "f16" :]:
                yield Microbenchmark(
                    f"{form}_{source}_n{columns}_x{length}_leave{leaving}",
                    _chain(columns, source, length, form) + f"WAIT({leaving})",
                    columns // (4 if form == "half" else 2),
                )
        for columns in (32, 64):
            both = "".join(_wgmma(columns, source, n // 2, sums="de"[n % 2]) for n in range(8))
            yield Microbenchmark(f"alternate_{source}_n{columns}", f"FENCE {both} COMMIT WAIT(0)", 32, 32)
        for columns in (64, 128, 256):
            stamped = "".join(_wgmma(columns, source, n) + f"STAMP({n + 2})" for n in range(12))
            body = f"STAMP(0) FENCE STAMP(1) {stamped} COMMIT STAMP(14) WAIT(0) STAMP(15)"
            yield Microbenchmark(f"stamps_{source}_n{columns}", body, columns // 2)


def _overlaps() -> Iterator[Microbenchmark]:
    fillers = [("ffma", 96), ("ffma", 256), ("fmul", 256), ("mufu", 32), ("lds", 16)]
    for source in ("ss", "rs"):
        for columns, length in ((128, 4), (64, 8), (128, 8)):
            chain, name = _chain(columns, source, length), f"{source}_n{columns}_x{length}"
            for kind, count in fillers:
                body = f"{chain} {_filler(kind, count)} WAIT(0)"
                yield Microbenchmark(f"under_{name}_{kind}{count}", body, columns // 2)
            scale = f"EACH({columns // 2}) d[j] = __float_as_uint(fmaf(__uint_as_float(d[j]), y[0], y[1]));"
            for count in (1, 4):
                body = f"{chain} WAIT(0) PIN(d) {scale * count} PIN(d)"
                yield Microbenchmark(f"after_{name}_x{count}", body, columns // 2)
        for columns in (64, 128):
            for count in (16, 48):
                filler = _filler("ffma", count)
                among = "".join(_wgmma(columns, source, n) + filler for n in range(8))
                body = f"FENCE {among} COMMIT WAIT(0)"
                yield Microbenchmark(f"among_{source}_n{columns}_ffma{count}", body, columns // 2)
        two = _chain(64, source, 4) + _chain(64, source, 4, sums="e")
        scale = "PIN({0}) EACH(128) "
        scale += "{0}[j % 32] = __float_as_uint(fmaf(__uint_as_float({0}[j % 32]), y[0], y[1]));"
        body = f"{two} WAIT(1) {scale.format('d')} WAIT(0) {scale.format('e')} PIN(d) PIN(e)"
        yield Microbenchmark(f"two_groups_{source}", body, 32, 32)
    for columns in (64, 128):
        feed = "EACH(4) a[{}][j] = __float_as_uint(x[j]) + j; FENCE "
        fed = "".join(_filler("ffma", 40) + feed.format(n) + _wgmma(columns, "rs", n) for n in range(8))
        yield Microbenchmark(f"fed_n{columns}", f"{fed} COMMIT WAIT(0)", columns // 2)


def _interference() -> Iterator[Microbenchmark]:
    """What wgmmas take from other work, by the kind of their sums and the kind of that work."""
    mixed = "".join(_filler("mufu", 8) + _filler("fmul", 48) for _ in range(8))
    works = {"ffma": _filler("ffma", 384), "fmul": _filler("fmul", 384), "fmnmx": _filler("fmnmx", 128)}
    for kind, work in (works | {"mufu": _filler("mufu", 96), "mixed": mixed}).items():
        yield Microbenchmark(f"alone_{kind}", work)
        for columns, length in ((32, 16), (128, 6), (256, 3)):
            body = f"{_chain(columns, 'ss', length)} {work} WAIT(0)"
            yield Microbenchmark(f"under_n{columns}_{kind}", body, columns // 2)
    for form in ("half", "e4m3"):
        body = f"{_chain(128, 'ss', 6, form)} {works['fmul']} WAIT(0)"
        yield Microbenchmark(f"under_{form}_fmul", body, 32 if form == "half" else 64)
    fresh = _wgmma(128, "ss", adds=0) + _wgmma(128, "ss", 1, sums="e", adds=0)
    yield Microbenchmark("under_fresh_fmul", f"FENCE {fresh} COMMIT {works['fmul']} WAIT(0)", 64, 64)


def _transfers() -> Iterator[Microbenchmark]:
    drain = 'ASM("cp.async.wait_all;") WAIT(0) PIN(d)'
    for blocks in (1, 132):
        for count, leaving in ((1, 0), (4, 0), (16, 0), (4, 1), (4, 3), (16, 2)):
            name = f"cp_async_x{count}_leave{leaving}_on{blocks}"
            yield Microbenchmark(name, _copies(count, leaving), ending=drain, blocks=blocks)
        for size, ahead in ((1024, 0), (16384, 0), (32768, 0), (16384, 2), (32768, 2)):
            ending = f"for (int i = count - {ahead}; i < count; i++) PHASE(barriers + i % 4 * 8, i / 4 % 2)"
            name = f"bulk_{size}_ahead{ahead}_on{blocks}"
            yield Microbenchmark(name, _bulk_copy(size, ahead), ending=ending, blocks=blocks)
    for source in ("ss", "rs"):
        for columns, count in ((64, 4), (128, 4), (128, 8), (256, 8)):
            body = f"__syncthreads(); {_chain(columns, source, 8)} WAIT(1) {_copies(count, 2)}"
            yield Microbenchmark(f"staged_{source}_n{columns}_x{count}", body, columns // 2, ending=drain)
    own = "barriers + t / 128 * 8"
    yield Microbenchmark("mbarrier", f"ARRIVE({own}) PHASE({own}, i % 2)", arrivals=128)
    yield Microbenchmark("mbarrier_passed", "PHASE(barriers, 1)")
    yield Microbenchmark("proxy_fence", 'ASM("fence.proxy.async.shared::cta;") __syncthreads();')
    yield Microbenchmark(
        "warpgroup_fence", _chain(8, "ss", 1) + "FENCE " * 1 + _filler("fmul", 96) + "WAIT(0)", 4
    )
    for ways in (1, 2, 8):
        row = f"t % 8 / {ways} * 16 + t % {ways} * 128 + t % 32 / 8 * 1024"
        for words in (1, 2, 4):
            body = _shared_loads(f"ldmatrix.sync.aligned.m8n8.x{words}.shared.b16", words, row, 16)
            yield Microbenchmark(f"ldmatrix_x{words}_ways{ways}", body)
        body = _shared_loads("ld.volatile.shared.u32", 1, f"t % 32 * {4 * ways}", 16)
        yield Microbenchmark(f"lds_ways{ways}", body)


def microbenchmarks() -> list[Microbenchmark]:
    return [*_products(), *_overlaps(), *_interference(), *_transfers()]


def timed_loop(kernel: Kernel) -> Loop:
    """The first outer loop initialises the mbarriers, and the second is timed."""
    loops = [each for each in find_loops(kernel, find_flow(kernel)) if each.depth == 1]
    return loops[1]


def _as_written(kernel: Kernel) -> Kernel:
    """ptxas spreads arithmetic among wgmmas as it sees fit. This puts it after each, or after the last."""
    if not kernel.name.startswith(("under_", "among_")) or "lds" in kernel.name:
        return kernel
    (block,) = timed_loop(kernel).blocks
    body = [replace(each, control=None) for each in kernel.instructions[block.start : block.stop]]
    fillers = [each for each in body if each.operation.mnemonic in ("FFMA", "FMUL", "MUFU", "FMNMX")]
    order = [each for each in body if each not in fillers]
    products = [at for at, each in enumerate(order) if each.operation.mnemonic.endswith("GMMA")]
    places = products if kernel.name.startswith("among_") else products[-1:]
    for at, some in reversed(list(zip(places, np.array_split(fillers, len(places)), strict=True))):
        order[at + 1 : at + 1] = some
    order = [replace(each, labels=() if at else body[0].labels) for at, each in enumerate(order)]
    whole = (*kernel.instructions[: block.start], *order, *kernel.instructions[block.stop :])
    return without_control_codes(replace(kernel, instructions=whole))


def build(chosen: Sequence[Microbenchmark]) -> Path:
    text = _HEAD + "".join(each.source for each in chosen)
    source = FOLDER / "microbenchmarks" / f"{sha256(text.encode()).hexdigest()[:12]}.cu"
    if not (cubin := source.with_suffix(".cubin")).exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        module = sassmith.load(toolkit.compile_file(source, "sm_90a", []))
        cubin.write_bytes(module.with_kernels(map(_as_written, module.kernels)).to_cubin())
    return cubin


def built() -> dict[Microbenchmark, Path]:
    """The cubin that holds each loop."""
    every = microbenchmarks()
    parts = [every[start::_CUBINS] for start in range(_CUBINS)]
    with ProcessPoolExecutor() as pool:
        cubins = {
            each: path for part, path in zip(parts, pool.map(build, parts), strict=True) for each in part
        }
    return {each: cubins[each] for each in every}


def measure() -> dict[str, object]:
    """By loop, an iteration's cycles with each number of warpgroups. Stamps count from the first."""
    cubins, data = built(), np.zeros(9 << 20, np.uint8)
    modules = {path: gpu.load(path.read_bytes()) for path in set(cubins.values())}
    cycles: dict[str, list[float]] = {}
    stamps = {}
    for each, path in cubins.items():
        for warpgroups in WARPGROUPS:
            out = np.zeros((4 * warpgroups, 1 + _STAMPS), np.uint32)
            shape = {"grid": each.blocks, "block": 128 * warpgroups, "shared_memory": 200_064}
            source = data if "cp.async" in each.body else data[:4096]
            modules[path].kernel(each.name).launch(out, source, np.int32(_ITERATIONS), **shape)
            cycles.setdefault(each.name, []).append(round(float(out[:, 0].max()) / _ITERATIONS, 1))
            if "STAMP" in each.body and warpgroups == 1:
                stamps[each.name] = out[0, 1:].tolist()
    return {"device": gpu.current_device().name, "cycles": cycles, "stamps": stamps}


def predicted(module: sassmith.Module, name: str, warpgroups: int) -> float:
    """The cycles of an iteration of the timed loop."""
    (kernel,) = sassmith.analyze(module.select(name), threads=128 * warpgroups, blocks_per_sm=1).kernels
    offset = 16 * timed_loop(module.select(name).kernels[0]).blocks[0].start
    return next(loop.cycles * loop.warps for loop in kernel.loops if loop.offset == offset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", action="store_true", help="time the loops on the GPU first")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the loops' names")
    options = parser.parse_args()
    if options.measure:
        RECORD.write_text(json.dumps(measure()).replace("], ", "],\n") + "\n")
        return
    record, load, errors = json.loads(RECORD.read_text())["cycles"], cache(sassmith.load), []
    for each, path in built().items():
        if re.search(options.pattern, each.name):
            measured = record[each.name]
            own = [predicted(load(path), each.name, n) / measured[n - 1] - 1 for n in WARPGROUPS]
            print(f"{each.name:32}", *(f"{a:7.0f}{b:+6.0%}" for a, b in zip(measured, own, strict=True)))
            errors += map(abs, own)
    print(f"{len(errors)} measurements: mean error {np.mean(errors):.1%}")


if __name__ == "__main__":
    main()

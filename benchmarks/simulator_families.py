"""Families of compute-bound loops in CUDA C++. Each draws its sizes and constants at random."""

from __future__ import annotations

import random
import re
from collections.abc import Callable

Family = Callable[[random.Random], tuple[str, str]]
"""Gives the arrays, as in `float x 4, u32 k 2`, and the loop's body."""
FAMILIES: dict[str, Family] = {}


def family(function: Family) -> Family:
    FAMILIES[function.__name__] = function
    return function


def _network(rng: random.Random, patterns: list[str], sizes: dict[str, int], length: int) -> str:
    """Random statements. In a pattern, `x0` is the element that is updated, and `x1` and `x2` are others."""
    lines = []
    for _ in range(length):
        line = rng.choice(patterns)
        for name, size in sizes.items():
            for role, index in enumerate(rng.sample(range(size), 3)):
                line = re.sub(rf"\b{name}{role}", f"{name}[{index}]", line)
        lines.append(line.replace("$", str(rng.randint(1, 30))) + ";")
    return " ".join(lines)


_FLOAT = ["x0 = fmaf(x1, x2, x0)", "x0 = x0 * x1 + $.5f", "x0 += x1", "x0 *= x1", "x0 = fmaxf(x0, x1) * x2"]
_INTEGER = [
    "k0 += k1 + k2",
    "k0 ^= k1 & k2",
    "k0 = rotate(k0, $) + k1",
    "k0 = k0 * k1 + k2",
    "k0 = min(k0 + $, k1)",
]


@family
def float_network(rng):
    n = rng.randint(4, 24)
    return f"float x {n}", _network(rng, _FLOAT, {"x": n}, rng.randint(20, 160))


@family
def integer_network(rng):
    n = rng.randint(4, 20)
    return f"u32 k {n}", _network(rng, _INTEGER, {"k": n}, rng.randint(20, 120))


@family
def mixed_network(rng):
    n = rng.randint(3, 12)
    both = ["x0 = k1 > k2 ? x0 : x1 + x2", "k0 += x1 < x2", "x0 += (float)(int)k1", "x0 = ex2(x0) + x1"]
    return f"float x {n}, u32 k {n}", _network(
        rng, _FLOAT * 2 + _INTEGER + both, {"x": n, "k": n}, rng.randint(30, 120)
    )


@family
def double_network(rng):
    n = rng.randint(3, 12)
    patterns = ["x0 = fma(x1, x2, x0)", "x0 += x1", "x0 = x0 * x1 + $.0", "x0 *= x1", "k0 = k0 * k1 + $"]
    return f"double x {n}, u32 k 3", _network(rng, patterns, {"x": n, "k": 3}, rng.randint(20, 100))


@family
def half_network(rng):
    n, kind = rng.randint(4, 20), rng.choice(["__half2", "__nv_bfloat162"])
    patterns = ["x0 = __hfma2(x1, x2, x0)"] * 3 + [
        "x0 = __hadd2(x0, x1)",
        "x0 = __hmul2(x0, x1)",
        "x0 = __hmax2(x0, x1)",
    ]
    return f"{kind} x {n}", _network(rng, patterns, {"x": n}, rng.randint(20, 120))


@family
def horner(rng):
    n, degree, kind = rng.randint(1, 8), rng.randint(5, 14), rng.choice(["float", "float", "double"])
    return (
        f"{kind} x {n}, {kind} c {degree}",
        f"EACH(i, {n}) {{ {kind} p = c[0]; EACH(j, {degree - 1}) p = p * x[i] + c[j + 1]; x[i] = p; }}",
    )


@family
def outer_product(rng):
    m, n = rng.randint(3, 8), rng.randint(3, 8)
    return (
        f"float a {m}, float b {n}, float c {m * n}",
        f"EACH(r, {rng.randint(1, 3)}) {{ "
        f"EACH(i, {m}) EACH(j, {n}) c[i * {n} + j] += a[i] * b[j]; a[r] += 1.f; }}",
    )


@family
def shared_tile(rng):
    m, n = rng.choice([4, 8]), rng.choice([4, 8])
    return (
        f"float c {m * n}",
        f"""EACH(r, {rng.choice([1, 2, 4])}) {{
            float a[{m}], b[{n}];
            const float4* row = (float4*)tile + (step & 3) * 128 + r * 32;
            EACH(i, {m // 4}) ((float4*)a)[i] = row[lane / 8 + 4 * i];
            EACH(j, {n // 4}) ((float4*)b)[j] = row[16 + lane % 8 + 8 * j];
            EACH(i, {m}) EACH(j, {n}) c[i * {n} + j] += a[i] * b[j];
        }}""",
    )


@family
def gravity(rng):
    n = rng.randint(1, 4)
    return (
        f"float p {3 * n}, float f {3 * n}",
        f"""EACH(r, {rng.randint(1, 4)}) {{
            float4 q = ((float4*)tile)[(step & 63) * 4 + r];
            EACH(i, {n}) {{
                float x = q.x - p[3 * i], y = q.y - p[3 * i + 1], z = q.z - p[3 * i + 2];
                float s = rsq(x * x + y * y + z * z + 1e-3f);
                s = s * s * s * q.w;
                f[3 * i] += x * s; f[3 * i + 1] += y * s; f[3 * i + 2] += z * s;
            }}
        }}""",
    )


@family
def quarter_rounds(rng):
    n = rng.randint(1, 4)
    steps = " ".join(
        f"k[4 * i + {a}] += k[4 * i + {b}]; "
        f"k[4 * i + {c}] = rotate(k[4 * i + {c}] ^ k[4 * i + {a}], {rng.randint(5, 17)});"
        for a, b, c in [(0, 1, 3), (2, 3, 1)] * rng.randint(2, 5)
    )
    return f"u32 k {4 * n}", f"EACH(i, {n}) {{ {steps} }}"


@family
def wide_congruence(rng):
    n = rng.randint(1, 6)
    return (
        f"u64 s {n}, u32 k {n}",
        f"""EACH(r, {rng.randint(2, 4)}) EACH(i, {n}) {{
            s[i] = s[i] * {rng.getrandbits(62) | 1}ull + k[i];
            k[i] ^= rotate((u32)((s[i] ^ s[i] >> 18) >> 27), s[i] >> 59);
        }}""",
    )


@family
def activation(rng):
    n = rng.randint(2, 12)
    formula = rng.choice(
        ["v * rcp(1.f + ex2(-1.44f * v))", "0.5f * v * (1.f + tnh(v * (0.79f + 0.035f * v * v)))"]
    )
    return f"float x {n}, float w 2", f"EACH(i, {n}) {{ float v = x[i] * w[0] + w[1]; x[i] = {formula}; }}"


@family
def matrix_tiles(rng):
    m, n = rng.randint(1, 3), rng.randint(1, 4)
    kind, tag = rng.choice([("float", '""'), ("float", "0.f"), ("u32", "0")])
    extra = rng.choice(["", f"EACH(i, {2 * n}) b[i] = (b[i] >> 1 ^ step) + 3;"])
    return (
        f"u32 a {4 * m}, u32 b {2 * n}, {kind} c {4 * m * n}",
        f"{extra} EACH(r, 2) EACH(i, {m}) EACH(j, {n}) "
        f"mma(c + 4 * (i * {n} + j), a + 4 * i, b + 2 * j, {tag});",
    )


@family
def shuffle_stencil(rng):
    n = rng.randint(2, 10)
    return (
        f"float x {n}, float w 3",
        f"""EACH(r, {rng.randint(1, 3)}) EACH(i, {n}) {{
            float v = x[i] * w[0] + __shfl_xor_sync(~0u, x[i], 1 << r) * w[1];
            EACH(j, {rng.randint(3, 10)}) v = v * v * w[2] + x[i];
            x[i] = v;
        }}""",
    )


@family
def quantise(rng):
    n = rng.randint(2, 10)
    return (
        f"float x {n}, u32 k {n}, float w 2",
        f"""EACH(i, {n}) {{
            int q = min(max(__float2int_rn(x[i] * w[0]), -127), 127);
            k[i] = k[i] << 8 | (q & 255);
            x[i] = x[i] * 1.7f - q * w[1];
        }}""",
    )


@family
def bit_counts(rng):
    n = rng.randint(3, 12)
    patterns = [
        *_INTEGER,
        "k0 += __popc(k1 ^ k2)",
        "k0 = __byte_perm(k0, k1, 0x5140)",
        "k0 = __dp4a(k1, k2, k0)",
    ]
    return f"u32 k {n}", _network(rng, patterns, {"k": n}, rng.randint(20, 90))


FITTED = list(FAMILIES)
"""The simulator was developed against these families, drawn with seed 1, and never against those below."""


@family
def complex_rotation(rng):
    n, kind = rng.randint(1, 6), rng.choice(["float", "double"])
    return (
        f"{kind} x {n}, {kind} y {n}, {kind} c 2",
        f"""EACH(r, {rng.randint(2, 6)}) EACH(i, {n}) {{
            {kind} t = x[i] * x[i] - y[i] * y[i] + c[0];
            y[i] = 2 * x[i] * y[i] + c[1];
            x[i] = t;
        }}""",
    )


@family
def butterflies(rng):
    stages = rng.randint(2, 3)
    n = 1 << stages
    return (
        f"float x {n}, float y {n}, float w {2 * stages}",
        f"""EACH(s, {stages}) EACH(i, {n}) if (!(i >> s & 1)) {{
            int j = i + (1 << s);
            float a = x[j] * w[2 * s] - y[j] * w[2 * s + 1], b = x[j] * w[2 * s + 1] + y[j] * w[2 * s];
            x[j] = x[i] - a; y[j] = y[i] - b; x[i] += a; y[i] += b;
        }}""",
    )


@family
def digest_rounds(rng):
    return (
        "u32 h 8, u32 w 4",
        f"""EACH(r, 8) {{
            u32 &a = h[-r & 7], &b = h[1 - r & 7], &c = h[2 - r & 7], &d = h[3 - r & 7];
            u32 &e = h[4 - r & 7], &f = h[5 - r & 7], &g = h[6 - r & 7], &l = h[7 - r & 7];
            l += (rotate(e, {rng.randint(1, 9)}) ^ rotate(e, 21) ^ rotate(e, 26))
                + (e & f ^ ~e & g) + w[r & 3];
            d += l;
            l += {rng.choice(["(rotate(a, 10) ^ rotate(a, 19) ^ rotate(a, 30))", "a * 0x9e3779b1u"])}
                + (a & b ^ a & c ^ b & c);
        }}""",
    )


@family
def counter_random(rng):
    n = rng.randint(1, 3)
    return (
        f"u32 c {4 * n}, u32 k 2",
        f"""EACH(r, {rng.randint(4, 10)}) EACH(i, {n}) {{
            u32* v = c + 4 * i;
            u64 p = (u64)v[0] * {rng.getrandbits(32) | 1}u, q = (u64)v[2] * {rng.getrandbits(32) | 1}u;
            v[0] = q >> 32 ^ v[1] ^ k[0] + r; v[1] = q; v[2] = p >> 32 ^ v[3] ^ k[1]; v[3] = p;
        }}""",
    )


@family
def sorting_network(rng):
    n, kind = rng.randint(5, 12), rng.choice(["float", "int"])
    return (
        f"{kind} x {n}",
        f"""EACH(i, {n}) x[i] = x[i] * 3 - x[(i + 2) % {n}];
        EACH(r, {rng.randint(3, 6)}) EACH(i, {n - 1}) if ((i + r) % 2) {{
            {kind} low = min(x[i], x[i + 1]); x[i + 1] = max(x[i], x[i + 1]); x[i] = low;
        }}""",
    )


@family
def compensated_sum(rng):
    n, kind = rng.randint(1, 5), rng.choice(["float", "double"])
    return (
        f"{kind} s {n}, {kind} e {n}, {kind} x {n}",
        f"""EACH(r, {rng.randint(2, 4)}) EACH(i, {n}) {{
            x[i] = x[i] * x[i] - 1;
            {kind} t = s[i] + x[i], v = t - s[i];
            e[i] += (s[i] - (t - v)) + (x[i] - v);
            s[i] = t;
        }}""",
    )


@family
def filter_taps(rng):
    taps, n = rng.randint(4, 12), rng.randint(4, 8)
    return (
        f"float w {taps}, float y {n}",
        f"""float v[{taps + n}];
        EACH(i, {taps + n - 1}) v[i] = tile[(step & 15) * 64 + lane + 33 * i];
        EACH(i, {n}) EACH(j, {taps}) y[i] += w[j] * v[i + j];""",
    )


@family
def running_softmax(rng):
    n, k = rng.randint(1, 4), rng.randint(2, 6)
    return (
        f"float top {n}, float sum {n}, float x {n * k}",
        f"""EACH(i, {n}) {{
            float m = top[i];
            EACH(j, {k}) m = fmaxf(m, x[i * {k} + j] = x[i * {k} + j] * 0.9f + step);
            sum[i] *= ex2(top[i] - m);
            EACH(j, {k}) sum[i] += ex2(x[i * {k} + j] * 1.44f - m);
            top[i] = m;
        }}""",
    )


@family
def modular_product(rng):
    n = rng.randint(2, 8)
    return (
        f"u32 x {n}, u32 m 2",
        f"""EACH(r, {rng.randint(1, 3)}) EACH(i, {n}) {{
            u64 t = (u64)x[i] * x[(i + 1) % {n}];
            u32 v = (t >> 32) - __umulhi((u32)t * m[1], m[0]);
            x[i] = min(v, v + m[0]);
        }}""",
    )


@family
def packed_weights(rng):
    n = rng.randint(1, 4)
    return (
        f"u32 q {n}, __half2 x 4, __half2 s {4 * n}, float total 1",
        f"""EACH(i, {n}) {{
            q[i] = q[i] * 5 + step;
            EACH(j, 4) {{
                u32 bits = q[i] >> 4 * j & 0x000f000f | 0x64006400;
                __half2 weight = __hsub2(*(__half2*)&bits, __float2half2_rn(1032.f));
                s[4 * i + j] = __hfma2(weight, x[j], s[4 * i + j]);
            }}
            total[0] += __low2float(s[4 * i]);
        }}""",
    )

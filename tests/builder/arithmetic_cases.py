"""Each portable operation on numbers beside NumPy's, and the kernel that runs them on edge values."""

import operator
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from sassmith.builder import Builder, build

DTYPES = {"u32": "u4", "s32": "i4", "u64": "u8", "s64": "i8", "f32": "f4", "f64": "f8"}
FORMS = ("literal", "first literal", "parameter", "in place")
"""The kinds of operands, apart from registers, that a row may treat differently."""
THREADS = 256
LITERALS = {
    "u32": [0, 1, 2, 3, 7, 10, 64, 641, 1000, 65536, 100_000, 0x7FFFFFFF, 2**31, 0xFFFFFFFF],
    "s32": [0, 1, -1, 2, 7, -8, 16, 1000, -100_000, 0x12345678, 2**31 - 1, -(2**31)],
    "u64": [0, 1, 8, 10, 0x12345678, 2**32 - 1, 2**32, 2**40 + 5, 2**63, 2**64 - 1],
    "s64": [0, 1, -1, 8, -10, 2**31, 2**32, -(2**40) - 5, 2**63 - 1, -(2**63)],
    "f32": [0.0, -0.0, 1.0, -2.5, 0.1, 3.0, 1e-40, 3e38, np.inf, np.nan],
    "f64": [0.0, -0.0, 1.0, -2.5, 0.1, 3.0, 1e-310, 1e308, -np.inf, np.nan],
}


class Case(NamedTuple):
    name: str
    write: object
    """Takes the builder and the sources."""
    expected: object
    """Takes the sources. Where the result is not defined, it is masked."""
    sources: int = 2
    ulps: float = 0
    in_place: object = None


def edge_values(kind):
    if kind[0] != "f":
        bits = int(kind[1:])
        powers = [(1 << n) + step for n in (8, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1) if n < bits]
        return np.array([n % 2**bits for n in (0, 1, 2, 3, 7, -1, -2, -7, *powers)], f"u{bits // 8}").view(
            DTYPES[kind]
        )
    limits = np.finfo(DTYPES[kind])
    least, normal = limits.smallest_subnormal, limits.smallest_normal
    sizes = [
        0,
        least,
        3 * least,
        normal - least,
        normal,
        0.5,
        1,
        2 - limits.eps,
        2,
        3,
        2.0**31,
        limits.max,
        np.inf,
    ]
    return np.array([*sizes, *(-each for each in map(float, sizes)), np.nan], DTYPES[kind])


def operands(kind, count):
    """Every pair of edge values, then random bits, then random numbers of ordinary sizes."""
    edges, random = edge_values(kind), np.random.default_rng(0)
    values = (
        random.integers(2**64, size=(3, count), dtype="u8").astype(f"u{edges.itemsize}").view(edges.dtype)
    )
    half = values[:, count // 2 :]
    if kind[0] == "f":
        half[:] = random.standard_normal(half.shape) * random.choice([1, 40], half.shape)
        # Quotients that are denormal, and round twice if the division is careless.
        half[0, ::3] *= np.finfo(edges.dtype).smallest_normal / 4
    else:
        half >>= random.integers(8 * edges.itemsize, size=half.shape).astype(edges.dtype)
    pairs = np.array(list(product(edges, edges))).T
    values[:2, : pairs.shape[1]], values[2, : pairs.shape[1]] = pairs, random.choice(edges, pairs.shape[1])
    return values


def exactly(function, dtype=None):
    """The function on Python's integers, wrapped around."""

    def wrapped(*arrays):
        wanted = np.dtype(dtype or arrays[0].dtype)
        return (
            (function(*(each.astype(object) for each in arrays)) % 256**wanted.itemsize)
            .astype(f"u{wanted.itemsize}")
            .view(wanted)
        )

    return wrapped


def unless_zero(function):
    return lambda a, b: np.ma.array(exactly(function)(a, np.where(b == 0, 1, b)), mask=b == 0)


def truncated(a, b):
    return abs(a) // abs(b) * np.where((a < 0) != (b < 0), -1, 1).astype(object)


def converted(a, kind):
    if a.dtype.kind != "f" or kind[0] == "f":
        return a.astype(DTYPES[kind])
    limits = np.iinfo(DTYPES[kind])
    whole = [min(max(int(each), limits.min), limits.max) for each in np.nan_to_num(a)]
    return np.ma.array(np.array(whole, DTYPES[kind]), mask=np.isnan(a))


def fused(a, b, c):
    exact = a.astype(np.longdouble) * b + c
    has_cancelled = abs(exact) < abs(c) / 512  # the reference has only 11 more bits than a double
    return np.ma.array(exact.astype(a.dtype), mask=has_cancelled & (a.itemsize == 8))


def normal_only(function):
    def expected(a):
        result, least = function(a.astype("f8")), np.finfo("f4").smallest_normal
        is_denormal = [(each != 0) & (abs(each) < 2 * least) for each in (a, result)]
        return np.ma.array(result.astype("f4"), mask=is_denormal[0] | is_denormal[1])

    return expected


def by_operator(name, expected=None, sources=2):
    function = getattr(operator, name)
    in_place = getattr(operator, f"i{name.rstrip('_')}", None) if sources == 2 else None
    return Case(name, lambda k, *each: function(*each), expected or function, sources, in_place=in_place)


def by_method(name, expected, sources=2, ulps=0):
    return Case(name, lambda k, *each: getattr(k, name)(*each), expected, sources, ulps)


def cases(kind):
    yield from map(by_operator, ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"))
    yield by_operator("neg", sources=1)
    yield Case("select", lambda k, a, b, c: k.select(c > 1, a, b), lambda a, b, c: np.where(c > 1, a, b), 3)
    for other in DTYPES:
        yield Case(f"to {other}", lambda k, a, to=other: a.to(to), lambda a, to=other: converted(a, to), 1)
    if kind[0] != "u":
        yield by_operator("abs", sources=1)
    yield from float_cases(kind) if kind[0] == "f" else integer_cases(kind)


def float_cases(kind):
    yield by_operator("truediv")
    yield by_method("fma", fused, 3, ulps=1)  # the reference rounds twice
    for name, function in (("min", np.fmin), ("max", np.fmax)):
        # NumPy leaves open which zero it is, and passes over a NaN only once a product has made it quiet.
        yield by_method(name, lambda a, b, f=function: np.ma.array(f(a * 1, b * 1), mask=(a == 0) & (b == 0)))
    if kind == "f32":
        yield by_method("exp", lambda a: np.exp(a.astype("f8")).astype("f4"), 1, ulps=3)
        yield by_method("log", lambda a: np.log(a.astype("f8")).astype("f4"), 1, ulps=1)
        yield by_method("fast_exp", normal_only(np.exp), 1, ulps=128)
        yield by_method("fast_exp2", normal_only(np.exp2), 1, ulps=2)
        yield by_method("fast_rcp", normal_only(np.reciprocal), 1, ulps=1)
        yield by_method("fast_rsqrt", normal_only(lambda a: 1 / np.sqrt(a)), 1, ulps=2)
        yield by_method("fast_sqrt", normal_only(np.sqrt), 1, ulps=3)
        for name, function in (("fast_log", np.log), ("fast_log2", np.log2)):
            # Near 1 their error is absolute.
            yield by_method(
                name,
                lambda a, f=function: np.ma.masked_where(abs(a - 1.25) < 0.75, normal_only(f)(a)),
                1,
                ulps=4,
            )


def integer_cases(kind):
    bits = int(kind[1:])
    yield from map(by_operator, ("and_", "or_", "xor"))
    yield by_operator("invert", sources=1)
    yield by_operator("floordiv", unless_zero(operator.floordiv))
    yield by_operator("mod", unless_zero(operator.mod))
    yield by_method("div", unless_zero(truncated))
    yield by_method("rem", unless_zero(lambda a, b: a - b * truncated(a, b)))
    yield by_method("min", np.minimum)
    yield by_method("max", np.maximum)
    yield by_method("mad", lambda a, b, c: a * b + c, 3)
    for name in ("lshift", "rshift"):
        shift = getattr(operator, name)
        yield Case(
            name,
            lambda k, a, b, f=shift: f(typed(k, a, kind), count_of(b)),
            lambda a, b, f=shift: f(a, b & 127),
        )
    if bits == 32:
        wide = DTYPES[f"{kind[0]}64"]
        yield by_method("mul_high", exactly(lambda a, b: a * b >> 32))
        yield by_method("mul_wide", exactly(operator.mul, wide))
        yield Case(
            "mad_wide",
            lambda k, a, b, c: k.mad_wide(a, b, c.to(f"{kind[0]}64") * -3),
            exactly(lambda a, b, c: a * b - 3 * c, wide),
            3,
        )
    if kind == "u32":
        for name in ("and_", "or_", "xor"):
            logic = getattr(operator, name)
            yield Case(
                f"{name} of predicates",
                lambda k, a, b, c, f=logic: f(~(c < a), c > b),
                lambda a, b, c, f=logic: f(~(c < a), c > b),
                3,
            )


def typed(k, source, kind):
    return source if hasattr(source, "raw") else k.typed(source, kind)


def count_of(source):
    return source & 127 if isinstance(source, int) else (source & 127).to("u32")


def trials(kind, seed):
    """Each case on registers. With a seed, also in one other form; without, in all, and with each literal."""
    random = Random(f"{seed} {kind}")
    for case in cases(kind):
        yield case, "registers", None
        if case.sources > 1:
            forms = [
                each
                for each in FORMS
                if (each != "in place" or case.in_place) and (each != "parameter" or "shift" not in case.name)
            ]
            others = [
                (form, each) for form in forms for each in (LITERALS[kind] if "literal" in form else [None])
            ]
            divides = case.name in ("floordiv", "mod", "div", "rem")
            others = [each for each in others if not (divides and each == ("literal", 0))]
            yield from ((case, *each) for each in (others if seed is None else [random.choice(others)]))


def check_arithmetic(device, target, kind, *, seed=None, count=2048, chosen=None):
    """`device` is the emulator or the GPU."""
    todo = chosen or list(trials(kind, seed))
    k = Builder("operations", target)
    *inputs, out, parameter = k.parameters(a="u64", b="u64", c="u64", out="u64", parameter=kind)
    thread = k.mad(k.blockIdx.x, k.blockDim.x, k.threadIdx.x)
    numbers = [k.pointer(each, kind)[thread] for each in inputs]
    row = k.variable(k.pointer(out, "u64") + thread)
    values, scalar = operands(kind, count), np.dtype(DTYPES[kind]).type(LITERALS[kind][3])
    wanted = []
    for case, form, literal in todo:
        sources, arrays = numbers[: case.sources], list(values[: case.sources])
        if form == "in place":
            result = case.in_place(k.variable(sources[0]), sources[1])
        else:
            if form != "registers":
                place, is_parameter = int(form != "first literal"), form == "parameter"
                sources[place] = parameter if is_parameter else literal
                arrays[place] = np.full(count, scalar if is_parameter else literal, values.dtype)
            result = case.write(k, *sources)
        result = result.to("u32") if result.type == "pred" else result
        k.store(row.view(result.type), result)
        row += count
        with np.errstate(all="ignore"):
            wanted.append((case.expected(*arrays), result.type, arrays))
    k.EXIT()
    results = np.zeros((len(todo), count), "u8")
    device.load(build(k)).kernel().launch(*values, results, scalar, grid=count // THREADS, block=THREADS)
    faults = []
    for (case, form, literal), (expected, result_type, arrays), bits in zip(
        todo, wanted, results, strict=True
    ):
        got = bits.astype(f"u{DTYPES[result_type][1]}").view(DTYPES[result_type])
        if (wrong := np.flatnonzero(differs(got, expected, case.ulps))).size:
            first = wrong[0]
            given = [each[first] for each in arrays]
            faults.append(
                f"{case.name} {kind} ({form} {literal}): {wrong.size} differ; "
                f"{given} gives {got[first]!r}, not {expected[first]!r}"
            )
    assert not faults, "\n".join(faults)


def differs(got, expected, ulps=0):
    plain = np.ma.getdata(expected).astype(got.dtype)
    if got.dtype.kind == "f":
        distance = abs(got.view(f"i{got.itemsize}").astype(object) - plain.view(f"i{got.itemsize}"))
        is_right = np.where(np.isnan(plain), np.isnan(got), ~np.isnan(got) & (distance <= ulps))
    else:
        is_right = got == plain
    return ~is_right & ~np.ma.getmaskarray(expected)

"""Memory, control flow and reductions against NumPy on each family of targets."""

from types import SimpleNamespace

import numpy as np
import pytest

import sassmith
from sassmith import emulator, gpu
from sassmith.builder import Builder, build
from sassmith.targets.gpus import DISTINCT_TARGETS

FAMILIES = [each for each in DISTINCT_TARGETS if each in "sm_35 sm_50 sm_52 sm_70 sm_75 sm_80 sm_90 sm_120"]
DTYPES = {f"{kind}{8 * size}": f"{code}{size}" for kind, code in ("uu", "si", "ff") for size in (1, 2, 4, 8)}
RANDOM = np.random.default_rng(0)


@pytest.fixture(params=[*FAMILIES, pytest.param("gpu", marks=pytest.mark.gpu)])
def on(request):
    """`on.builder()` starts a kernel, and `on.run(k, *arguments)` ends and runs it."""
    is_real = request.param == "gpu"
    target = gpu.current_device().target if is_real else request.param

    def run(k, *arguments, block=64, **launch):
        k.EXIT()
        module = build(k)
        assert [each for each in sassmith.check(module.completed()) if each.kind != "stall-uncertain"] == []
        (gpu if is_real else emulator).load(module).kernel().launch(
            *arguments, **{"grid": 1, "block": block} | launch
        )

    return SimpleNamespace(
        builder=lambda **bounds: Builder("kernel", target, **bounds), run=run, target=target
    )


def random_bits(count, dtype):
    return (
        np.random.default_rng(count)
        .integers(256, size=count * np.dtype(dtype).itemsize, dtype="u1")
        .view(dtype)
    )


def test_the_launchs_sizes_and_indices_are_read(on):
    k = on.builder()
    (out,) = k.arguments(out="*u32")
    vectors = k.threadIdx, k.blockIdx, k.blockDim, k.gridDim
    with k.if_(
        (k.threadIdx.x + k.threadIdx.y + k.threadIdx.z == 12)
        & (k.blockIdx.x + k.blockIdx.y + k.blockIdx.z == 6)
    ):
        k.store(out, [getattr(each, axis) for each in vectors for axis in "xyz"])
    result = np.zeros(12, "u4")
    on.run(k, result, block=(6, 5, 4), grid=(2, 3, 4))
    assert result.tolist() == [5, 4, 3, 1, 2, 3, 6, 5, 4, 2, 3, 4]


def test_arguments_of_every_type_arrive(on):
    k = on.builder()
    given = {"s8": -3, "u8": 200, "s16": -300, "f16": 1.5, "u16": 60000, "s32": -7, "f64": 0.1, "u64": 2**40}
    out, *numbers = k.arguments(out="*f64", **{kind: kind for kind in given})
    k.store(out, [each.to("f64") for each in numbers])
    result = np.zeros(len(given))
    on.run(k, result, *(np.dtype(DTYPES[kind]).type(value) for kind, value in given.items()), block=1)
    assert result.tolist() == list(given.values())


@pytest.mark.parametrize("through_shared", [False, True])
def test_accesses_of_each_width_move_their_elements_or_give_the_default(on, through_shared):
    shapes = [
        ("u8", 1),
        ("s8", 2),
        ("u8", 4),
        ("s16", 1),
        ("f16", 2),
        ("u16", 8),
        ("f32", 2),
        ("s32", 8),
        ("f64", 1),
        ("u64", 2),
    ]
    k = on.builder()
    source, out = k.arguments(source="*u8", out="*u8")
    thread, slots = k.threadIdx.x, k.shared_array("u8", 64 * 32)
    for number, (kind, count) in enumerate(shapes):
        values = k.load(source.view(kind) + thread * count, count, where=thread % 3 != 0, otherwise=7)
        if through_shared:
            own = (slots + thread * 32).view(kind)
            k.store(own, values[::-1])
            values = k.load(own, count)[::-1]
        k.store((out + 2048 * number).view(kind) + thread * count, values, where=thread < 60)
    data, result = random_bits(2048, "u1"), np.zeros((len(shapes), 2048), "u1")
    on.run(k, data, result)
    for (kind, count), row in zip(shapes, result, strict=True):
        expected = data.view(DTYPES[kind])[: 64 * count].reshape(64, count).copy()
        expected[::3], expected[60:] = 7, 0
        assert row[: expected.nbytes].tobytes() == expected.tobytes(), (kind, count)


def test_addresses_carry_into_their_upper_word_and_take_negative_and_distant_indices(on):
    k = on.builder()
    data, out, unsigned, signed, wide = k.arguments(
        data="*f32", out="*f32", unsigned="u32", signed="s32", wide="s64"
    )
    moving = k.variable(data + 1)
    moving += unsigned
    moving -= 2**32 - 4
    places = [
        data + unsigned - (2**32 - 2),
        data + 2**31 + signed + 2,
        data + wide + 2**40 + 3,
        data + 3 - unsigned + 2**32,
        moving,
    ]
    for number, place in enumerate(places):
        out[number] = k.load(place)
    result = np.zeros(len(places), "f4")
    on.run(
        k,
        np.arange(8, dtype="f4"),
        result,
        np.uint32(2**32 - 1),
        np.int32(-(2**31)),
        np.int64(-(2**40)),
        block=1,
    )
    assert result.tolist() == [1, 2, 3, 4, 4]


def test_atomic_sums_count_each_thread_once(on):
    k = on.builder()
    counter, wide, real, out = k.arguments(counter="*u32", wide="*s64", real="*f32", out="*u32")
    thread = k.threadIdx.x
    out[k.atomic_add(counter, 1)] = 1
    k.atomic_add(wide, thread.to("s64") * -(2**31))
    k.atomic_add(real, 0.5, where=thread < 10)
    arrays = [np.zeros(count, dtype) for count, dtype in ((1, "u4"), (1, "i8"), (1, "f4"), (64, "u4"))]
    on.run(k, *arrays)
    assert [each.tolist() for each in arrays] == [[64], [-2016 * 2**31], [5], [1] * 64]


def as_bfloat16(values):
    """The bits of the nearer of the two neighbours, found in FP64."""
    below = values.view("u4") >> 16
    low, high = (
        np.minimum(abs((each << 16).view("f4").astype("f8")), 2.0**128) for each in (below, below + 1)
    )
    excess = 2 * abs(values.astype("f8")) - low - high
    return (below + ((excess > 0) | (excess == 0) & (below % 2 == 1))) * np.isfinite(
        values
    ) + below * np.isinf(values)


def test_narrow_types_are_rounded_to_packed_and_unpacked(on):
    k = on.builder()
    values, halves, words = k.arguments(values="*f32", halves="*u32", words="*u32")
    thread = k.threadIdx.x
    pair, halves, words = k.load(values + 2 * thread, 2), halves + 4 * thread, words + 16 * thread
    singly = [k.pack([each.to(kind) for each in pair], kind) for kind in ("f16", "bf16")]
    k.store(halves, [k.pack(pair, "f16"), k.pack(pair, "bf16"), *singly])
    bits = pair[0].view("u32")
    parts = [each for kind in ("f16", "bf16") for each in k.unpack(bits, kind)]
    integers = [each for kind in ("u8", "s8", "u16", "s16") for each in k.unpack(bits, kind)]
    k.store(words, [*(each.to("f32").view("u32") for each in parts), *(each.to("u32") for each in integers)])
    edges = [
        0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        65504,
        65519.99,
        65520,
        2**-24,
        2**-25,
        3 * 2**-25,
        1 + 2**-11,
        1 + 2**-8,
        1 + 3 * 2**-8,
        3.4e38,
        1e-40,
    ]
    data = np.concatenate([np.array(edges, "f4"), random_bits(240, "f4"), RANDOM.standard_normal(256, "f4")])
    packed, unpacked = np.zeros((256, 4, 2), "u2"), np.zeros((256, 16), "u4")
    on.run(k, data, packed, unpacked, block=256)
    with np.errstate(all="ignore"):
        for column, expected in enumerate([data.astype("f2").view("u2"), as_bfloat16(data)] * 2):
            np.testing.assert_array_equal(
                packed[:, column].ravel(), np.where(np.isnan(data), 0x7FFF, expected)
            )
        first = data[::2].copy()[:, None]
        floats = [first.view("f2").astype("f4"), (first.view("u2").astype("u4") << 16).view("f4")]
    np.testing.assert_array_equal(unpacked[:, :4].view("f4"), np.hstack(floats))
    np.testing.assert_array_equal(
        unpacked[:, 4:], np.hstack([first.view(each).astype("u4") for each in ("u1", "i1", "u2", "i2")])
    )


def test_threads_take_their_own_arms_and_are_together_afterwards(on):
    k = on.builder()
    (out,) = k.arguments(out="*u32")
    thread, x = k.threadIdx.x, k.variable(0)
    with k.if_(thread % 2 == 0):
        with k.if_(thread % 3 == 0):
            x += 1
        with k.else_(), k.if_(thread > 20):
            x += 2
    with k.else_():
        k.assign(x, thread * 10)
    with k.guard(thread < 5):
        x += thread // 2 * 1000
    k.store(out + 2 * thread, [x, k.shuffle_xor(x, 1)])
    result = np.zeros((64, 2), "u4")
    on.run(k, result)
    t = np.arange(64)
    expected = np.where(t % 2, 10 * t, np.where(t % 3, 2 * (t > 20), 1)) + (t < 5) * (t // 2 * 1000)
    assert result.T.tolist() == [expected.tolist(), expected[t ^ 1].tolist()]


def test_loops_count_as_pythons_ranges_do(on):
    def ranges(t, top, signed):
        return [
            (5,),
            (t,),
            (t, 40, 7),
            (3, t, t % 4 + 1),
            (signed, -9, -4),
            (9, 2),
            (top - t, top, 16),
            (t, 0, -3),
        ]

    k = on.builder()
    (out,) = k.arguments(out="*u32")
    thread = k.threadIdx.x
    for number, bounds in enumerate(ranges(thread, 2**32 - 1, thread.to("s32"))):
        total = k.variable(0)
        with k.range(*bounds) as i:
            k.assign(total, total * 3 + i.to("u32") + 1)
        out[64 * number + (thread ^ 1)] = k.shuffle_xor(total, 1)
    result = np.zeros((8, 64), "u4")
    on.run(k, result)
    for t in range(64):
        expected = [
            sum((i + 1) * 3**n for n, i in enumerate(reversed(range(*each))))
            for each in ranges(t, 2**32 - 1, t)
        ]
        assert result[:, t].tolist() == [each % 2**32 for each in expected]


def test_subroutines_are_called_from_divergent_loops_that_break(on):
    k = on.builder()
    (out,) = k.arguments(out="*u32")

    @k.subroutine("u32")
    def halves(n):
        return n // 2, n % 2 == 1

    @k.subroutine("u32")
    def following(n):
        half, is_odd = halves(n)
        with k.if_(is_odd):
            k.assign(n, 3 * n + 1)
        with k.else_():
            k.assign(n, half)
        return n

    @k.subroutine("*u32", "u32")
    def write(place, value):
        place[0] = value

    thread = k.threadIdx.x
    n, steps = k.variable(following(following(thread + 1))), k.variable(0)
    with k.while_(lambda: n != 1):
        with k.if_(n > 100), k.if_(steps > 10):
            k.break_()
        k.assign(n, following(n))
        steps += 1
        k.break_(where=steps == 25)
    write(out + (thread ^ 1), k.shuffle_xor(steps, 1))
    result = np.zeros(64, "u4")
    on.run(k, result)

    def step(n):
        return 3 * n + 1 if n % 2 else n // 2

    def count(n, steps=0):
        return steps if n == 1 or steps == 25 or (n > 100 and steps > 10) else count(step(n), steps + 1)

    assert result.tolist() == [count(step(step(t + 1))) for t in range(64)]


def test_shuffles_votes_and_reductions_over_lanes(on):
    k = on.builder()
    data, out = k.arguments(data="*s64", out="*s64")
    thread = k.threadIdx.x
    x = data[thread]
    results = [
        k.shuffle(x, 31 - thread % 32),
        k.shuffle_up(x, 3),
        k.shuffle_down(x, 5),
        k.warp_reduce(x),
        k.warp_reduce(x, "min", lanes=8),
        k.warp_reduce(x, lambda a, b: a * b, 4),
        k.any(thread == 40),
        k.all(thread != 40),
    ]
    k.store(out + 8 * thread, [each.to("s64") for each in results])
    values, result, t = random_bits(64, "i8"), np.zeros((64, 8), "i8"), np.arange(64)
    on.run(k, values, result)
    reduced = [
        each.reduce(values.reshape(-1, lanes), 1).repeat(lanes)
        for each, lanes in ((np.add, 32), (np.minimum, 8), (np.multiply, 4))
    ]
    moved = [values[t ^ 31], values[t - 3 * (t % 32 >= 3)], values[t + 5 * (t % 32 < 27)]]
    np.testing.assert_array_equal(result.T, [*moved, *reduced, t >= 32, t < 32])


@pytest.mark.parametrize(
    ("block", "is_declared"), [((224,), True), ((8, 4, 4), True), ((33,), True), ((7, 5, 3), False)]
)
def test_a_block_is_reduced_whatever_its_shape_also_in_a_loop(on, block, is_declared):
    k = on.builder(required_threads=block if is_declared else None)
    data, out = k.arguments(data="*f32", out="*f32")
    threads = int(np.prod(block))
    thread = (k.threadIdx.z * k.blockDim.y + k.threadIdx.y) * k.blockDim.x + k.threadIdx.x
    with k.range(2) as row:
        out[row * threads + thread] = k.block_reduce(data[row * threads + thread], "sum")
    out[2 * threads + thread] = k.block_reduce(-abs(data[thread]) - 1, "max")
    values, result = RANDOM.integers(-999, 999, (2, threads)).astype("f4"), np.zeros((3, threads), "f4")
    on.run(k, values, result, block=block)
    assert result.T.tolist() == [[*values.sum(1), -abs(values[0]).min() - 1]] * threads


def test_the_blocks_of_a_cluster_reduce_in_their_own_shared_memory(on):
    if on.target not in ("sm_90", "sm_120"):
        pytest.skip("has no clusters")
    k = on.builder(required_threads=64)
    (out,) = k.arguments(out="*u32")
    out[k.blockIdx.x] = k.block_reduce(k.blockIdx.x + 1)
    result = np.zeros(4, "u4")
    on.run(k, result, grid=4, cluster=4)
    assert result.tolist() == [64, 128, 192, 256]


def test_instructions_take_numbers_and_operations_take_registers(on):
    k = on.builder()
    address, factor = k.parameters(address="u64", factor="f32")
    thread, doubled = k.reg("thread"), k.reg("doubled")
    k.S2R(thread, "SR_TID.X")
    place = k.pointer(address, "f32") + thread
    x = k.load(place) * factor
    k.FADD(doubled, x, x)
    k.FADD(doubled, -x.raw, doubled, guard=k.typed(thread, "u32") < 2)
    k.store(place, doubled + x)
    values = np.ones(4, "f4")
    on.run(k, values, np.float32(5), block=4)
    assert values.tolist() == [10, 10, 15, 15]

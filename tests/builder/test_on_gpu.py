"""What a cubin made from nothing tells the driver. No kernel here has a loop."""

import numpy as np
import pytest

import sassmith
from sassmith import gpu
from sassmith.builder import PT, RZ, Builder, R, Struct, build

pytestmark = pytest.mark.gpu


@pytest.fixture
def target():
    return gpu.current_device().target


@pytest.fixture
def hopper(target):
    if target != "sm_90":
        pytest.skip("needs sm_90")
    return target


def special(k, name):
    value = k.reg("special")
    k.S2R(value, name)
    return value


def store_and_exit(k, out, index, value):
    """out[index] = value, where `value` is any operand of MOV."""
    address, word = k.reg("address", 2), k.reg("word")
    k.MOV(word, value)
    k.LDC[64](address, out)
    k.IMAD.WIDE.U32(address, index, 4, address)
    k.STG.E.STRONG.GPU([address], word)
    k.EXIT()
    return k


def run(kernel, *arguments, count=32, **launch):
    out = np.zeros(count, np.uint32)
    kernel.launch(out, *arguments, **{"grid": 1, "block": count} | launch)
    return out.tolist()


def load(k):
    return gpu.load(build(k)).kernel()


def test_each_kernel_of_a_file_has_its_own_code_and_constants(target):
    def look_up(name, table):
        k = Builder(name, target)
        (out,) = k.parameters(out="u64")
        k.constant(b"odd")
        thread, entry = special(k, "SR_TID.X"), k.reg("entry")
        k.IMAD(entry, thread, 4, RZ)
        k.LDC(entry, k.constant(table.tobytes()) + entry)
        return store_and_exit(k, out, thread, entry)

    tables = {f"table_{n}": np.arange(32, dtype=np.uint32) ** n for n in (1, 2, 3)}
    empty = Builder("empty", target)
    empty.EXIT()
    text = build(empty, *(look_up(name, table) for name, table in tables.items())).to_text()
    module = gpu.load(sassmith.parse(text))
    module.kernel("empty").launch(grid=1, block=1)
    assert {name: run(module.kernel(name)) for name in tables} == {n: t.tolist() for n, t in tables.items()}


@pytest.mark.parametrize(("static", "dynamic"), [(256, 0), (49152, 0), (0, 256), (0, 65536), (260, 256)])
def test_the_last_words_of_static_and_dynamic_shared_memory_are_usable(target, static, dynamic):
    k = Builder("kernel", target)
    (out,) = k.parameters(out="u64")
    ends = [k.shared(static) + static] if static else []
    ends += [k.shared(None) + dynamic] if dynamic else []
    thread, slot, total, word = special(k, "SR_TID.X"), k.reg("slot"), k.reg("total"), k.reg("word")
    k.IMAD(slot, thread, 4, RZ)
    for scale, end in enumerate(ends, 1):
        k.IMAD(word, thread, scale, RZ)
        k.STS([slot + end - 256], word)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.IADD3(slot, PT, PT, -slot, 252, RZ)
    k.MOV(total, RZ)
    for end in ends:
        k.LDS(word, [slot + end - 256])
        k.IADD3(total, PT, PT, total, word, RZ)
    kernel = load(store_and_exit(k, out, thread, total))
    assert kernel.static_shared_memory == build(k).kernels[0].shared
    scales = sum(range(1, len(ends) + 1))
    assert run(kernel, count=64, shared_memory=dynamic) == [scales * (63 - n) for n in range(64)]


@pytest.mark.parametrize(("bound", "refused"), [("max_threads", 96), ("required_threads", 32)])
def test_the_driver_enforces_launch_bounds(target, bound, refused):
    k = Builder("kernel", target, **{bound: 64})
    (out,) = k.parameters(out="u64")
    kernel = load(store_and_exit(k, out, special(k, "SR_TID.X"), 7))
    assert run(kernel, count=64) == [7] * 64
    with pytest.raises(sassmith.SassmithError):
        run(kernel, count=refused)


@pytest.mark.parametrize("declared", [True, False])
def test_the_blocks_of_a_cluster_have_ranks_and_shared_memory_of_their_own(hopper, declared):
    k = Builder("kernel", hopper, cluster=4 if declared else None)
    (out,) = k.parameters(out="u64")
    rank, slot = special(k, "SR_CgaCtaId"), k.reg("slot")
    k.LEA(slot, rank, k.shared(4), 24)
    k.STS([slot], rank)
    k.UCGABAR_ARV()
    k.UCGABAR_WAIT()
    k.LDS(rank, [slot])
    kernel = load(store_and_exit(k, out, special(k, "SR_CTAID.X"), rank))
    assert run(kernel, count=8, grid=8, block=1, cluster=None if declared else 4) == [0, 1, 2, 3] * 2


@pytest.mark.parametrize(("words", "align"), [(3, 4), (32, 64), (2000, 16)])
def test_a_structure_arrives_whole_between_its_neighbours(target, words, align):
    k = Builder("kernel", target)
    out, before, record, after = k.parameters(
        out="u64", before="u8", record=Struct(4 * words, align), after="u32"
    )
    total, word = k.reg("total"), k.reg("word")
    k.LDC.U8(total, before)
    for part in (record[0], record[words - 1], after):
        k.LDC(word, part)
        k.IMAD(total, total, 10, word)
    data = np.zeros(words, np.uint32)
    data[[0, -1]] = 2, 3
    kernel = load(store_and_exit(k, out, RZ, total))
    assert run(kernel, np.uint8(1), data.tobytes(), np.uint32(4), count=1) == [1234]


def test_a_jump_table_leads_to_its_labels(target):
    k = Builder("kernel", target)
    (out,) = k.parameters(out="u64")
    start, cases = k.place(k.label("start")), [k.label("case") for _ in range(3)]
    block, offset = special(k, "SR_CTAID.X"), k.reg("offset", 2)
    k.IMAD(offset[0], block, 4, RZ)
    k.LDC(offset[0], k.constant(cases) + offset[0])
    k.MOV(offset[1], RZ)
    k.BRX(offset, start, targets=cases)
    for number, case in enumerate(cases):
        k.place(case)
        store_and_exit(k, out, block, 10 + number)
    assert run(load(k), count=3, grid=3, block=1) == [10, 11, 12]


def test_a_stack_frame_holds_each_threads_own_words(target):
    k = Builder("kernel", target, stack=16)
    (out,) = k.parameters(out="u64")
    thread, word = special(k, "SR_TID.X"), k.reg("word")
    k.LDC(R[1], k.launch("stack"))
    k.IADD3(R[1], PT, PT, R[1], -16, RZ)
    k.STL([R[1] + 12], thread)
    k.LDL(word, [R[1] + 12])
    assert run(load(store_and_exit(k, out, thread, word))) == list(range(32))


def test_the_third_block_index_is_set(target):
    k = Builder("kernel", target)
    (out,) = k.parameters(out="u64")
    z = special(k, "SR_CTAID.Z")
    assert run(load(store_and_exit(k, out, z, z)), count=3, grid=(1, 1, 3), block=1) == [0, 1, 2]

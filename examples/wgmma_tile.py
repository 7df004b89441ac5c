"""c = a @ b.T on sm_90a: the copy engine (TMA) fills shared memory, and wgmma multiplies from there.

A block is one warpgroup with 64 by 64 sums. It has one buffer, so copying and multiplying take turns.
"""

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import PT, RZ, UPT, URZ, Builder, Struct, Value, build, gdesc

TILE = 64  # a row of 64 halves is the 128 bytes that the swizzle spans
TILE_BYTES = TILE * TILE * 2
THREADS = 128
TENSOR_MAP = Struct(128, align=64)
MOST_TRIES = 1 << 22


def start_mbarrier(k: Builder, mbarrier: Value, arrivals: int) -> None:
    state = k.ureg("state", 2)
    k.UMOV(state[0], (0x100000 - arrivals) << 1)
    k.UMOV(state[1], (0x100000 - arrivals) << 11)
    k.FENCE.VIEW.ASYNC.S()
    k.SYNCS.EXCH[64](URZ, [mbarrier], state)
    k.MEMBAR.ALL.CTA()
    k.FENCE.VIEW.ASYNC.S()


def wait_for_phase(k: Builder, mbarrier: Value, phase: Value) -> None:
    """Bit 31 of `phase` is the parity. A phase that never ends is a crash, and not a hang."""
    tries, done, stuck = k.reg("tries"), k.pred("done"), k.pred("stuck")
    k.MOV(tries, RZ)
    with k.loop(while_=~stuck):
        k.SYNCS.PHASECHK.TRANS64.TRYWAIT(done, [mbarrier], phase)
        k.BRA(ended := k.label("ended"), guard=done)
        k.IADD3(tries, tries, 1, RZ)
        k.ISETP.GT.AND(stuck, PT, tries, MOST_TRIES, PT)
    k.BPT.TRAP(1)
    k.place(ended)


def wgmma_tile(columns: int = 192) -> sassmith.Module:
    """For a of (rows, depth) and b of (columns, depth) halves. All three are multiples of 64."""
    k = Builder("wgmma_tile", "sm_90a", max_threads=THREADS)
    a, b, c, depth = k.parameters(a=TENSOR_MAP, b=TENSOR_MAP, c="u64", depth="u32")
    tiles = [k.shared(TILE_BYTES, align=1024) for _ in "ab"]
    thread, phase, expected, index = map(k.reg, ["thread", "phase", "expected", "index"])
    sums = k.reg("sums", 32)
    mbarrier, position, end = map(k.ureg, ["mbarrier", "position", "end"])
    maps = k.ureg("maps", 2, 2)
    copies = k.ureg("copies", 2, 4)  # destination, mbarrier, first column, first row
    operands = k.ureg("operands", 2, 2)  # how wgmma finds each tile
    leader, consumer, more, carry = k.pred("leader"), k.pred("consumer"), k.pred("more"), k.upred("carry")

    k.S2R(thread, "SR_TID.X")
    k.ULDC(end, depth)
    k.UMOV(mbarrier, k.shared(8))
    k.UMOV(position, URZ)
    k.MOV(phase, RZ)
    k.MOV(expected, 2 * TILE_BYTES)
    k.ISETP.EQ.AND(leader, PT, thread, RZ, PT)
    k.ISETP.GE.AND(consumer, PT, thread, 32, PT)
    for parameter, address, copy, tile, axis in zip((a, b), maps, copies, tiles, "YX", strict=True):
        k.ULDC[64](address, k.launch("parameters"))  # as an address that the copy engine can read
        k.UIADD3(address[0], carry, address[0], parameter.offset, URZ)
        k.UIADD3.X(address[1], URZ, address[1], URZ, carry, ~UPT)
        k.UMOV(copy[0], tile)
        k.UMOV(copy[1], mbarrier)
        k.S2UR(copy[3], f"SR_CTAID.{axis}")
        k.UIMAD(copy[3], copy[3], TILE, URZ)
    for two in sums.reshape(16, 2):
        k.CS2R(two, "SRZ")

    # An instruction whose operands are all uniform runs once for its warp, so the first warp needs no guard.
    k.BRA(started := k.label("started"), guard=consumer)
    start_mbarrier(k, mbarrier, arrivals=1)
    k.place(started)

    with k.loop(while_=more):
        k.BAR.SYNC.DEFER_BLOCKING(0)  # the mbarrier is ready, and no warp still reads the tiles
        k.BRA(requested := k.label("requested"), guard=consumer)
        k.SYNCS.ARRIVE.TRANS64(RZ, [mbarrier], expected, guard=leader)
        for address, copy in zip(maps, copies, strict=True):
            k.UMOV(copy[2], position)
            k.UTMALDG["2D"]([copy], [address])
        k.place(requested)
        wait_for_phase(k, mbarrier, phase)

        k.WARPGROUP.ARRIVE()
        for step in range(TILE // 16):
            for operand, tile in zip(operands, tiles, strict=True):
                k.UMOV(operand[0], (tile + 32 * step) >> 4 | 1 << 16)
                k.UMOV(operand[1], 1024 >> 4 | 1 << 30)  # bytes between groups of 8 rows; the swizzle
            closing = ["gsb0"] if step == TILE // 16 - 1 else []
            k.HGMMA["64x64x16"].F32(sums, gdesc[operands], sums, *closing)
        k.WARPGROUP.DEPBAR.LE("gsb0", 0)

        k.IADD3(phase, phase, 1 << 31, RZ)
        k.UIADD3(position, position, TILE, URZ)
        k.MOV(index, position)
        k.ISETP.LT.U32.AND(more, PT, index, end, PT)

    # A warp has 16 rows. A lane has two neighbours in every 8 columns of the rows lane / 4 and lane / 4 + 8.
    number = k.typed(thread, "u32")
    row = number // 32 * 16 + number % 32 // 4 + copies[0, 3]
    c_at = k.pointer(c, "f32") + k.mad(row, columns, number % 4 * 2 + copies[1, 3])
    for j, pairs in enumerate(sums.reshape(8, 2, 2)):
        for lower, pair in enumerate(pairs):
            k.store(c_at + 8 * lower * columns + 8 * j, pair)
    k.EXIT()
    return build(k)


def main() -> None:
    rows, columns, depth = 128, 192, 320
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((side, depth)).astype(np.float16) for side in (rows, columns))
    c = np.full((rows, columns), np.nan, np.float32)
    maps = [gpu.TensorMap(matrix, (TILE, TILE), swizzle=128) for matrix in (a, b)]
    kernel = gpu.load(wgmma_tile(columns)).kernel("wgmma_tile")
    kernel.launch(*maps, c, np.uint32(depth), grid=(columns // TILE, rows // TILE), block=THREADS)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64).T, atol=1e-3)
    print(f"wgmma_tile: {rows} by {columns} by {depth} agrees with NumPy")


if __name__ == "__main__":
    main()

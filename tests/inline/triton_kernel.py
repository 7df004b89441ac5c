import triton
import triton.language as tl


@triton.jit
def count_bits(data, size, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    sums = tl.inline_asm_elementwise(
        ".sass { .reg bits; POPC bits, $1; IADD3 $0, bits, $2, RZ; }",
        "=r,r,r",
        [tl.load(data + at, at < size), at],
        dtype=tl.int32,
        is_pure=True,
        pack=1,
    )
    tl.store(data + at, sums, at < size)

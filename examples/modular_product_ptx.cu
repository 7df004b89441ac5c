// The product of modular_product_sass.cu with PTX's carry instructions. It has the same plan, but a chain adds two numbers.
struct Number {
    unsigned w[8];
};

#define UNROLLED _Pragma("unroll")
#define WITH_CARRY(name, instruction) \
    __device__ __forceinline__ unsigned name(unsigned a, unsigned b) { \
        asm volatile(instruction " %0, %0, %1;" : "+r"(a) : "r"(b)); \
        return a; \
    }
WITH_CARRY(add_first, "add.cc.u32")
WITH_CARRY(add_next, "addc.cc.u32")
WITH_CARRY(subtract_first, "sub.cc.u32")
WITH_CARRY(subtract_next, "subc.cc.u32")

// Adds `terms` words to a sum of `words`.
__device__ __forceinline__ void add(unsigned* sum, int words, const unsigned* term, int terms) {
    sum[0] = add_first(sum[0], term[0]);
    UNROLLED for (int n = 1; n < words; n++) sum[n] = add_next(sum[n], n < terms ? term[n] : 0);
}

// Adds b times every second word of a to eight words. ptxas makes one IMAD.WIDE of each line.
__device__ __forceinline__ void add_row(unsigned* sum, const unsigned* a, unsigned b) {
    asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;" : "+r"(sum[0]), "+r"(sum[1]) : "r"(a[0]), "r"(b));
    UNROLLED for (int n = 2; n < 8; n += 2)
        asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;" : "+r"(sum[n]), "+r"(sum[n + 1]) : "r"(a[n]), "r"(b));
}

__device__ __forceinline__ Number product(Number a, Number b) {
    // 2^256 - p costs no instruction: its lowest word starts column 8, and the others fill gaps in a later chain.
    unsigned sums[2][16] = {};
    sums[0][8] = 1;
    UNROLLED for (int n = 0; n < 8; n++) {
        unsigned long long both = (unsigned long long)a.w[n] * b.w[0];
        sums[n % 2][n] = both, sums[n % 2][n + 1] = both >> 32;
    }
    UNROLLED for (int row = 1; row < 8; row++) {
        unsigned* upper = sums[(row + 1) % 2] + row + 1;
        add_row(upper, a.w + 1, b.w[row]);
        add_row(sums[row % 2] + row, a.w, b.w[row]);
        upper[7] = add_next(upper[7], 0);
    }
    unsigned t[17] = {}, m[8];
    UNROLLED for (int n = 0; n < 16; n++) t[n] = sums[0][n];
    add(t + 1, 15, sums[1] + 1, 15);

    // t += m * 2^96, which gives m.
    m[0] = t[0], m[1] = t[1], m[2] = t[2];
    m[3] = add_first(t[3], m[0]), m[4] = add_next(t[4], m[1]), m[5] = add_next(t[5], m[2]);
    UNROLLED for (int n = 6; n < 9; n++) t[n] = add_next(t[n], m[n - 3]);
    unsigned long long top = ((unsigned long long)t[7] << 32 | t[6]) + ((unsigned long long)(m[1] - m[0]) << 32 | m[0]);
    m[6] = top, m[7] = top >> 32;
    const unsigned rest[7] = {m[6], m[7], ~0u, ~0u, ~0u, ~1u, 0};
    UNROLLED for (int n = 9; n < 16; n++) t[n] = add_next(t[n], rest[n - 9]);

    // t += m * (1 - 2^32 + 2^64) * 2^192
    unsigned g[10] = {m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7]};
    add(g + 2, 8, m, 8);
    g[1] = subtract_first(g[1], m[0]);
    UNROLLED for (int n = 2; n < 10; n++) g[n] = subtract_next(g[n], n < 9 ? m[n - 1] : 0);
    add(t + 6, 11, g, 10);

    // With no carry, p should not have been taken away.
    const unsigned all = t[16] - 1, p[8] = {all, all, all, 0, 0, 0, t[16] ^ 1, all};
    add(t + 8, 8, p, 8);
    return {t[8], t[9], t[10], t[11], t[12], t[13], t[14], t[15]};
}

// Takes each pair (x, y) to (x * y, x * y * y), `steps` times. A thread has one pair, which here is faster than two.
extern "C" __global__ void products(Number* pairs, unsigned steps) {
    pairs += 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    Number x = pairs[0], y = pairs[1];
#pragma unroll 1
    for (unsigned step = 0; step < steps; step++) {
        x = product(x, y);
        y = product(y, x);
    }
    pairs[0] = x, pairs[1] = y;
}

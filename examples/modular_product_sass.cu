// Montgomery's product a * b / 2^256 modulo P-256's prime, p = 2^256 - 2^224 + 2^192 + 2^96 - 1, for a and b below p.
// modular_product_ptx.cu is the same with PTX's carry instructions.
//
// The 64 products of words keep the multiplier busy, and after each there is room for one addition. So one block
// multiplies a pair of numbers while it reduces the product of the pair before. PTX can say neither that order, nor an
// IADD3 of three words with two carries, nor seven carries that are open at once, nor the banks.
struct Number {
    unsigned w[8];
};

// A product that is not yet reduced. at[n] starts at word n, so the even ones and the odd ones each form a number.
struct Sums {
    unsigned long long at[15];
};

// The block's names for its operands: the result, the new sums, the earlier sums and the factors.
#define r0 %0
#define r1 %1
#define r2 %2
#define r3 %3
#define r4 %4
#define r5 %5
#define r6 %6
#define r7 %7
#define s0 %8
#define s1 %9
#define s2 %10
#define s3 %11
#define s4 %12
#define s5 %13
#define s6 %14
#define s7 %15
#define s8 %16
#define s9 %17
#define s10 %18
#define s11 %19
#define s12 %20
#define s13 %21
#define s14 %22
#define z0 %23
#define z1 %24
#define z2 %25
#define z3 %26
#define z4 %27
#define z5 %28
#define z6 %29
#define z7 %30
#define z8 %31
#define z9 %32
#define z10 %33
#define z11 %34
#define z12 %35
#define z13 %36
#define z14 %37
#define a0 %38
#define a1 %39
#define a2 %40
#define a3 %41
#define a4 %42
#define a5 %43
#define a6 %44
#define a7 %45
#define b0 %46
#define b1 %47
#define b2 %48
#define b3 %49
#define b4 %50
#define b5 %51
#define b6 %52
#define b7 %53
#define TEXT(...) #__VA_ARGS__
#define SASS(...) ".sass {" TEXT(__VA_ARGS__) "}"
#define SEVEN(as, x) as((x)[0]), as((x)[1]), as((x)[2]), as((x)[3]), as((x)[4]), as((x)[5]), as((x)[6])
#define EIGHT(as, x) SEVEN(as, x), as((x)[7])
#define FIFTEEN(as, x) EIGHT(as, x), SEVEN(as, x + 8)

// Returns the sums reduced, and leaves a * b in their place. a is in one bank and b in the other.
//
// Since p = -1 modulo 2^96, the reduction needs no product. It adds m * (p + 1), where m is the total's own lower half
// and starts with z0.lo. Each chain of carries has its predicates:
//   c: t = the even sums + the odd sums + m * 2^96
//   d: g = m * (1 - 2^32 + 2^64) * 2^192
//   f: r = (t + g) / 2^256 - p. With no carry out of that, p is added again.
template <int BANK> __device__ __forceinline__ Number exchange(Sums& sums, Number a, Number b) {
    Number result;
    const Sums earlier = sums;
    asm volatile(SASS(
        .reg a0 bank=%54, a1 bank=%54, a2 bank=%54, a3 bank=%54, a4 bank=%54, a5 bank=%54, a6 bank=%54, a7 bank=%54;
        .reg b0 bank=%55, b1 bank=%55, b2 bank=%55, b3 bank=%55, b4 bank=%55, b5 bank=%55, b6 bank=%55, b7 bank=%55;
        .reg m[8], t[16], g[16];
        .pred k0, k1, k2, c, c2, d, d2, f, f2;
        IMAD.WIDE.U32 s0, a0, b0, RZ;                 IADD3 m[1], c, z1.lo, z0.hi, RZ;
        IMAD.WIDE.U32 s1, a1, b0, RZ;
        IMAD.WIDE.U32 s2, a2, b0, RZ;                 IADD3.X m[2], c, z2.lo, z1.hi, RZ, c, !PT;
        IMAD.WIDE.U32 s3, a3, b0, RZ;                 IADD3 g[7], d, m[1], -z0.lo, RZ;
        IMAD.WIDE.U32 s4, a4, b0, RZ;                 IADD3.X m[3], c, c2, z3.lo, z2.hi, z0.lo, c, !PT;
        IMAD.WIDE.U32 s5, a5, b0, RZ;                 IADD3.X g[8], d, d2, m[2], ~m[1], z0.lo, d, !PT;
        IMAD.WIDE.U32 s6, a6, b0, RZ;                 IADD3.X m[4], c, c2, z4.lo, z3.hi, m[1], c, c2;
        IMAD.WIDE.U32 s7, a7, b0, RZ;                 IADD3.X g[9], d, d2, m[3], ~m[2], m[1], d, d2;
        IMAD.WIDE.U32 s1, k0, a0, b1, s1;             IADD3.X m[5], c, c2, z5.lo, z4.hi, m[2], c, c2;
        IMAD.WIDE.U32 s2, k1, a1, b1, s2;             IADD3.X g[10], d, d2, m[4], ~m[3], m[2], d, d2;
        IMAD.WIDE.U32.X s3, k0, a2, b1, s3, k0;       IADD3.X t[6], c, c2, z6.lo, z5.hi, m[3], c, c2;
        IMAD.WIDE.U32.X s4, k1, a3, b1, s4, k1;       IADD3.X g[11], d, d2, m[5], ~m[4], m[3], d, d2;
        IMAD.WIDE.U32.X s5, k0, a4, b1, s5, k0;       IADD3.X t[7], c, c2, z7.lo, z6.hi, m[4], c, c2;
        IMAD.WIDE.U32.X s6, k1, a5, b1, s6, k1;       IADD3 m[6], f, t[6], z0.lo, RZ;
        IMAD.WIDE.U32.X s7, k0, a6, b1, s7, k0;       IADD3.X t[8], c, c2, z8.lo, z7.hi, m[5], c, c2;
        IMAD.WIDE.U32.X s8, a7, b1, RZ, k1;           IADD3.X g[12], d, d2, m[6], ~m[5], m[4], d, d2;
        IMAD.WIDE.U32 s2, k1, a0, b2, s2;             IADD3.X s8.hi, s8.hi, RZ, RZ, k0, !PT;
        IMAD.WIDE.U32 s3, k2, a1, b2, s3;             IADD3.X m[7], f, t[7], g[7], RZ, f, !PT;
        IMAD.WIDE.U32.X s4, k1, a2, b2, s4, k1;       IADD3.X t[9], c, c2, z9.lo, z8.hi, m[6], c, c2;
        IMAD.WIDE.U32.X s5, k2, a3, b2, s5, k2;       IADD3.X g[13], d, d2, m[7], ~m[6], m[5], d, d2;
        IMAD.WIDE.U32.X s6, k1, a4, b2, s6, k1;       IADD3.X t[10], c, c2, z10.lo, z9.hi, m[7], c, c2;
        IMAD.WIDE.U32.X s7, k2, a5, b2, s7, k2;       IADD3.X g[14], d, d2, RZ, ~m[7], m[6], d, d2;
        IMAD.WIDE.U32.X s8, k1, a6, b2, s8, k1;       IADD3.X t[11], c, c2, z11.lo, z10.hi, RZ, c, c2;
        IMAD.WIDE.U32.X s9, a7, b2, RZ, k2;           IADD3.X g[15], RZ, 0xffffffff, m[7], d, d2;
        IMAD.WIDE.U32 s3, k2, a0, b3, s3;             IADD3.X r0, f, f2, t[8], 0x1, g[8], f, !PT;
        IMAD.WIDE.U32 s4, k0, a1, b3, s4;             IADD3.X s9.hi, s9.hi, RZ, RZ, k1, !PT;
        IMAD.WIDE.U32.X s5, k2, a2, b3, s5, k2;       IADD3.X r1, f, f2, t[9], RZ, g[9], f, f2;
        IMAD.WIDE.U32.X s6, k0, a3, b3, s6, k0;       IADD3.X t[12], c, c2, z12.lo, z11.hi, RZ, c, c2;
        IMAD.WIDE.U32.X s7, k2, a4, b3, s7, k2;       IADD3.X r2, f, f2, t[10], RZ, g[10], f, f2;
        IMAD.WIDE.U32.X s8, k0, a5, b3, s8, k0;       IADD3.X t[13], c, c2, z13.lo, z12.hi, RZ, c, c2;
        IMAD.WIDE.U32.X s9, k2, a6, b3, s9, k2;       IADD3.X r3, f, f2, t[11], 0xffffffff, g[11], f, f2;
        IMAD.WIDE.U32.X s10, a7, b3, RZ, k0;          IADD3.X t[14], c, c2, z14.lo, z13.hi, RZ, c, c2;
        IMAD.WIDE.U32 s4, k0, a0, b4, s4;             IADD3.X r4, f, f2, t[12], 0xffffffff, g[12], f, f2;
        IMAD.WIDE.U32 s5, k1, a1, b4, s5;             IADD3.X s10.hi, s10.hi, RZ, RZ, k2, !PT;
        IMAD.WIDE.U32.X s6, k0, a2, b4, s6, k0;       IADD3.X r5, f, f2, t[13], 0xffffffff, g[13], f, f2;
        IMAD.WIDE.U32.X s7, k1, a3, b4, s7, k1;       IADD3.X t[15], z14.hi, RZ, RZ, c, c2;
        IMAD.WIDE.U32.X s8, k0, a4, b4, s8, k0;       IADD3.X r6, f, f2, t[14], 0xfffffffe, g[14], f, f2;
        IMAD.WIDE.U32.X s9, k1, a5, b4, s9, k1;
        IMAD.WIDE.U32.X s10, k0, a6, b4, s10, k0;     IADD3.X r7, f, t[15], RZ, g[15], f, f2;
        IMAD.WIDE.U32.X s11, a7, b4, RZ, k1;
        IMAD.WIDE.U32 s5, k1, a0, b5, s5;
        IMAD.WIDE.U32 s6, k2, a1, b5, s6;             IADD3.X s11.hi, s11.hi, RZ, RZ, k0, !PT;
        IMAD.WIDE.U32.X s7, k1, a2, b5, s7, k1;
        IMAD.WIDE.U32.X s8, k2, a3, b5, s8, k2;
        IMAD.WIDE.U32.X s9, k1, a4, b5, s9, k1;
        IMAD.WIDE.U32.X s10, k2, a5, b5, s10, k2;     @!f IADD3 r0, c, r0, 0xffffffff, RZ;
        IMAD.WIDE.U32.X s11, k1, a6, b5, s11, k1;
        IMAD.WIDE.U32.X s12, a7, b5, RZ, k2;          @!f IADD3.X r1, c, r1, 0xffffffff, RZ, c, !PT;
        IMAD.WIDE.U32 s6, k2, a0, b6, s6;
        IMAD.WIDE.U32 s7, k0, a1, b6, s7;             IADD3.X s12.hi, s12.hi, RZ, RZ, k1, !PT;
        IMAD.WIDE.U32.X s8, k2, a2, b6, s8, k2;       @!f IADD3.X r2, c, r2, 0xffffffff, RZ, c, !PT;
        IMAD.WIDE.U32.X s9, k0, a3, b6, s9, k0;
        IMAD.WIDE.U32.X s10, k2, a4, b6, s10, k2;     @!f IADD3.X r3, c, r3, RZ, RZ, c, !PT;
        IMAD.WIDE.U32.X s11, k0, a5, b6, s11, k0;
        IMAD.WIDE.U32.X s12, k2, a6, b6, s12, k2;     @!f IADD3.X r4, c, r4, RZ, RZ, c, !PT;
        IMAD.WIDE.U32.X s13, a7, b6, RZ, k0;
        IMAD.WIDE.U32 s7, k0, a0, b7, s7;             @!f IADD3.X r5, c, r5, RZ, RZ, c, !PT;
        IMAD.WIDE.U32 s8, k1, a1, b7, s8;             IADD3.X s13.hi, s13.hi, RZ, RZ, k2, !PT;
        IMAD.WIDE.U32.X s9, k0, a2, b7, s9, k0;       @!f IADD3.X r6, c, r6, 0x1, RZ, c, !PT;
        IMAD.WIDE.U32.X s10, k1, a3, b7, s10, k1;
        IMAD.WIDE.U32.X s11, k0, a4, b7, s11, k0;     @!f IADD3.X r7, r7, 0xffffffff, RZ, c, !PT;
        IMAD.WIDE.U32.X s12, k1, a5, b7, s12, k1;
        IMAD.WIDE.U32.X s13, k0, a6, b7, s13, k0;
        IMAD.WIDE.U32.X s14, a7, b7, RZ, k1;
        IADD3.X s14.hi, s14.hi, RZ, RZ, k0, !PT;
    ) : EIGHT("=r", result.w), FIFTEEN("=l", sums.at)
      : FIFTEEN("l", earlier.at), EIGHT("r", a.w), EIGHT("r", b.w), "n"(BANK), "n"(1 - BANK));
    return result;
}

// Takes each pair (x, y) to (x * y, x * y * y), `steps` times. A thread has two pairs, which take turns.
extern "C" __global__ void products(Number* pairs, unsigned steps) {
    pairs += 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    Number x = pairs[0], y = pairs[1], u = pairs[2], v = pairs[3];
    Sums sums = {};
    exchange<0>(sums, x, y);
#pragma unroll 1
    while (steps) {
        x = exchange<0>(sums, u, v);
        u = exchange<1>(sums, y, x);
        y = exchange<1>(sums, v, u);
        v = exchange<0>(sums, x, y);
        // Otherwise ptxas tests the count first, and its predicate has to be saved round each block.
        asm volatile(".sass { IADD3 %0, %0, -0x1, RZ; }" : "+r"(steps));
    }
    pairs[0] = x, pairs[1] = y, pairs[2] = u, pairs[3] = v;
}

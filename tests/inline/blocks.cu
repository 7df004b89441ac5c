// Each kernel has blocks of SASS, and the same in C++ for plain nvcc. All take 4096 words and fill 1024.
#ifdef __SASSMITH__
#define EITHER(block, ...) block
#else
#define EITHER(block, ...) __VA_ARGS__
#endif
#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out)
#define ME threadIdx.x

__device__ __forceinline__ unsigned mix(unsigned a, unsigned b) {
    unsigned result;
    EITHER(asm(".sass { .reg t; LOP3.LUT t, %1, %2, RZ, 0x3c, !PT; IMAD %0, t, %1, %2; }"
               : "=r"(result) : "r"(a), "r"(b)),
           result = (a ^ b) * a + b);
    return result;
}

// The threads of a warp leave its loop at different times.
__device__ __forceinline__ unsigned triangle(unsigned n) {
    unsigned sum = 0;
    EITHER(asm(R"(.sass {
               .reg left  // a comment, with a } and a ;
               .pred more
               LOP3.LUT left, %1, 0x7, RZ, 0xc0, !PT ;
               ISETP.NE.AND more, PT, left, RZ, PT ;
               @!more BRA `(done) ;
           again:
               IADD3 %0, %0, left, RZ ;
               IADD3 left, left, -0x1, RZ ;
               ISETP.NE.AND more, PT, left, RZ, PT ;
               @more BRA `(again) ;
           done:
           })" : "+r"(sum) : "r"(n)),
           sum = (n & 7) * ((n & 7) + 1) / 2);
    return sum;
}

__device__ __forceinline__ unsigned count(unsigned x) {
    EITHER(asm volatile(".sass { POPC %0, %0; }" : "+r"(x)), x = __popc(x));
    return x;
}

__device__ __forceinline__ unsigned reverse_positive(unsigned x) {
    EITHER(asm volatile(".sass { .pred p; ISETP.GT.AND p, PT, %0, RZ, PT; @p BREV %0, %0; }" : "+r"(x)),
           x = int(x) > 0 ? __brev(x) : x);
    return x;
}

__device__ __forceinline__ unsigned exchange(unsigned* place, unsigned x) {
    unsigned old;
    EITHER(asm volatile(".sass { LDG.E %0, [%1]; STG.E [%1], %2; }" : "=r"(old) : "l"(place), "r"(x) : "memory"),
           old = *place, *place = x);
    return old;
}

__device__ __forceinline__ unsigned pinned_sum(unsigned a, unsigned b) {
    unsigned sum;
    EITHER(asm(R"(.sass {
               .reg.64 pair pin=R4
               .reg odd bank=1, row[3] consecutive
               IMAD.WIDE.U32 pair, %1, %2, RZ ;
               IADD3 R0, P0, pair.lo, pair.hi, RZ ;
               IADD3.X odd, R0, %1, RZ, P0, !PT ;
               IMAD row[0], odd, 0x3, RZ ;
               IMAD row[1], odd, 0x5, RZ ;
               IMAD row[2], odd, 0x7, RZ ;
               LOP3.LUT %0, row[0], row[1], row[2], 0x96, !PT ;
           })" : "=r"(sum) : "r"(a), "r"(b)),
           unsigned long long both = (unsigned long long)(a * b) + __umulhi(a, b);
           sum = unsigned(both) + a + unsigned(both >> 32); sum = sum * 3 ^ sum * 5 ^ sum * 7);
    return sum;
}

__device__ __noinline__ unsigned called(unsigned a, unsigned b) { return mix(a, pinned_sum(a, b)) + triangle(b); }

#ifndef ONLY_FUNCTIONS
KERNEL(loops) {
    unsigned sum = triangle(in[ME]) + triangle(in[ME + 64]);
    out[ME] = sum + __shfl_xor_sync(~0u, sum, 1);
}

KERNEL(conditions) {
    unsigned x = in[ME], y = in[ME + 64];
    if (x & 1) y = count(y);
    if (x & 2) y = reverse_positive(y);
    if (x & 4) y = mix(y, x);
    else y = mix(x, y);
    out[ME] = y + __shfl_xor_sync(~0u, y, 1);
}

// Operands that ptxas knows, and a result that it would take for uniform if it went by the inputs.
template <int N> __device__ unsigned lane_plus(unsigned base) {
    unsigned result;
    EITHER(asm(".sass { .reg lane; S2R lane, SR_LANEID; IADD3 %0, lane, %2, %1; }"
               : "=r"(result) : "r"(base), "n"(N)),
           result = int(ME % 32) + N + base);
    return result;
}

KERNEL(constants) {
    unsigned sum = mix(0, 7) + mix(blockDim.x, blockDim.x) + lane_plus<-3>(0);
    for (unsigned n = lane_plus<1>(blockIdx.x); n; n--) sum += in[n];
    out[ME] = sum + __shfl_xor_sync(~0u, sum, 1);
}

KERNEL(operands) {
    unsigned short small = in[ME];
    double real = in[ME + 64];
    unsigned long long wide = in[ME + 128] * 0x10001ull << 8;
    unsigned __int128 quad = (unsigned __int128)wide << 60 | in[ME + 192];
    unsigned kept = in[ME + 256];
    EITHER(asm(R"(.sass {
               .pred odd
               DFMA %1, %1, %1, %1 ;
               IMAD.WIDE.U32 %2, %3.z, %3.x, %2 ;
               IADD3 %3.w, %3.y, %2.hi, RZ ;
               IADD3 %0, %0, 0x1, %0 ;
               ISETP.LT.AND odd, PT, %3.x, RZ, PT ;
               @odd MOV %4, 0x5 ;
           })" : "+h"(small), "+d"(real), "+l"(wide), "+q"(quad), "+r"(kept)),
           real = fma(real, real, real); wide += (unsigned long long)unsigned(quad >> 64) * unsigned(quad);
           quad = quad << 32 >> 32 | (unsigned __int128)(unsigned(quad >> 32) + unsigned(wide >> 32)) << 96;
           small += small + 1; if (int(quad) < 0) kept = 5);
    out[ME] = small + kept;
    ((double*)out)[ME + 64] = real;
    ((unsigned long long*)out)[ME + 128] = wide;
    ((unsigned __int128*)out)[ME + 128] = quad;
}

// The compiler must neither forward its own store past a block nor keep what it loaded before.
KERNEL(memory) {
    __shared__ uint4 tile[64];
    unsigned own[4] = {1, 2, 3, in[ME]}, a, b, c, d;
    tile[ME] = ((const uint4*)in)[ME];
    out[ME] = 1;
    __syncthreads();
    unsigned address = __cvta_generic_to_shared(&tile[ME ^ 33]), *mine = &own[3];
    EITHER(asm volatile(R"(.sass {
               .reg old, other
               LDS.128 {%0, %1, %2, %3}, [%4] ;
               LDG.E old, desc[UR4][%5.64] ;
               LD.E other, [%6] ;
               IADD3 old, old, %0, other ;
               STG.E [%5.64], old ;
               ST.E [%6], %1 ;
           })" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address), "l"(&out[ME]), "l"(mine) : "memory"),
           a = tile[ME ^ 33].x, b = tile[ME ^ 33].y, c = tile[ME ^ 33].z, d = tile[ME ^ 33].w;
           out[ME] += a + *mine; *mine = b);
    out[ME + 64] = out[ME] + own[3] + (a ^ b) + c * d;
}

KERNEL(pins) {
    unsigned x = in[ME], y = in[ME + 64];
#pragma unroll 1
    for (unsigned n = 0; n < blockDim.x / 16; n++) y += pinned_sum(x, y) + (x > n ? in[n] : 0);
    out[ME] = x + y;
}

__device__ __forceinline__ float timed(float x) {
    EITHER(asm(R"(.sass {
               .reg twice
               [B------:R-:W-:Y:S06] FADD twice, %0, %0 ;
               [B------:R-:W-:-:S01] FFMA %0, twice, twice, %0 ;
           })" : "+f"(x)),
           x = fmaf(x + x, x + x, x));
    return x;
}

KERNEL(written_codes) {
    float x = in[ME] % 100 * 0.001f;
#pragma unroll 1
    for (unsigned n = 0; n < blockDim.x / 32; n++) x = timed(timed(x));
    out[ME] = __float_as_uint(x);
}

KERNEL(lanes) {
    unsigned x = in[ME];
    __syncwarp();
    EITHER(asm volatile(R"(.sass {
               .ureg first
               .reg other
               SHFL.BFLY PT, other, %0, 0x1, 0x1f ;
               UMOV first, 0x9 ;
               IADD3 %0, other, first, %0 ;
           })" : "+r"(x)),
           x += __shfl_xor_sync(~0u, x, 1) + 9);
    out[ME] = x;
}

// The block needs every predicate, and the compiler keeps its own across it.
KERNEL(predicates) {
    unsigned x = in[ME], y = 0;
    bool a = x & 1, b = x & 2, c = x > 5000;
#pragma unroll 1
    for (unsigned n = 0; n < blockDim.x / 16; n++) {
#define TEST(n) "ISETP.GT.U32.AND p[" #n "], PT, %1, 0x" #n "0000000, PT;"
#define COUNT(n) "@p[" #n "] IADD3 %0, %0, 0x1, RZ;"
#define SEVEN(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6)
        EITHER(asm volatile(".sass { .pred p[7];" SEVEN(TEST) SEVEN(COUNT) "}" : "+r"(y) : "r"(x)),
               for (unsigned k = 0; k < 7; k++) y += x > k << 28);
        if (a) out[ME + 64] += y;
        if (b) out[ME + 128] += y;
        if (c) x *= 3;
    }
    out[ME] = y;
}

KERNEL(calls) {
    unsigned x = in[ME], y = in[ME + 64], z = called(x, y);
    out[ME] = mix(z, x) + (x & 1 ? called(y, z) : y);
}

// More values are live across the block than a small limit has registers for.
KERNEL(crowded) {
    unsigned v[28], x = in[ME];
#pragma unroll
    for (int n = 0; n < 28; n++) v[n] = in[ME + 64 * n];
#pragma unroll 1
    for (unsigned step = 0; step < blockDim.x / 32; step++) {
#define MAKE(n) "IMAD t[" #n "], %0, 0x" #n "3, %1;"
#define JOIN(n) "IMAD %0, %0, t[" #n "], t[6];"
        EITHER(asm volatile(".sass { .reg t[7];" SEVEN(MAKE) SEVEN(JOIN) "}" : "+r"(x) : "r"(v[0])),
               unsigned t[7]; for (int k = 0; k < 7; k++) t[k] = x * (16 * k + 3) + v[0];
               for (int k = 0; k < 7; k++) x = x * t[k] + t[6]);
#pragma unroll
        for (int n = 0; n < 28; n++) v[n] = v[n] * x + v[(n + 1) % 28];
    }
#pragma unroll
    for (int n = 0; n < 28; n++) x += v[n];
    out[ME] = x;
}
#endif

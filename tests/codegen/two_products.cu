// Loops of wgmmas on a tile that ordinary stores fill again in each iteration.
#include <cuda_fp16.h>

#define ASM(text) asm volatile(text ::: "memory");
#define FENCE ASM("wgmma.fence.sync.aligned;")
#define FINISH(d) ASM("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;") asm volatile("" : SUMS(d) :: "memory");
#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS(d) FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12)
#define WGMMA "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, "
#define FROM_SHARED(d, adds, step) \
    asm volatile(WGMMA "%16, %17, " #adds ", 1, 1, 0, 0;" : SUMS(d) : "l"(tile + step), "l"(tile + 6));
#define FROM_REGISTERS(d, a, step) \
    asm volatile(WGMMA "{%16,%17,%18,%19}, %20, 1, 1, 1, 0;" : SUMS(d) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(tile + step));

template <class Step> __device__ void iterate(const uint4* in, float* out, int count, Step step) {
    __shared__ alignas(1024) uint4 memory[512];
    const unsigned long long tile = __cvta_generic_to_shared(memory) >> 4 & 0x3fff | 1ull << 16 | 64ull << 32 | 1ull << 62;
    float sums[16] = {};
#pragma unroll 1
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < 4; j++) memory[128 * j + threadIdx.x] = in[512 * i + 128 * j + threadIdx.x];
        ASM("fence.proxy.async.shared::cta;")
        __syncthreads();
        step(sums, tile);
        __syncthreads();
    }
    for (int j = 0; j < 16; j++) out[16 * threadIdx.x + j] = sums[j];
}

extern "C" __global__ void __launch_bounds__(128) attend(const uint4* in, float* out, int count) {
    iterate(in, out, count, [](float (&sums)[16], unsigned long long tile) {
        float scores[16];
        FENCE FROM_SHARED(scores, 0, 0) FINISH(scores)
        unsigned weights[2][4];
        for (int j = 0; j < 8; j++) {
            const half2 pair = __floats2half2_rn(__expf(scores[2 * j]), __expf(scores[2 * j + 1]));
            weights[j / 4][j % 4] = reinterpret_cast<const unsigned&>(pair);
            asm volatile("" : "+r"(weights[j / 4][j % 4]) :: "memory");
        }
        FENCE FROM_REGISTERS(sums, weights[0], 2) FROM_REGISTERS(sums, weights[1], 4) FINISH(sums)
    });
}

extern "C" __global__ void __launch_bounds__(128) serial(const uint4* in, float* out, int count) {
    iterate(in, out, count, [](float (&sums)[16], unsigned long long tile) {
        for (int k = 0; k < 3; k++) { FENCE FROM_SHARED(sums, 1, 2 * k) FINISH(sums) }
    });
}

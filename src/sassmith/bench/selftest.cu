// What `sassmith selftest` compiles. Each kernel changes up to eight words a thread, in blocks of 128 threads.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void __launch_bounds__(128)
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 8; i++)
#define ROUNDS _Pragma("unroll 1") for (int round = 0; round < 40; round++)
#define WORD(i) data[(i * gridDim.x + blockIdx.x) * 128 + threadIdx.x]

// A constant that is merely stored may be built from two halves, and then the text does not show it.
KERNEL marker(unsigned* data) { *data ^= 0x1234abcd; }

KERNEL floats(float* data) {
    float x[8];
    EACH(i) x[i] = WORD(i);
    ROUNDS EACH(i) {
        __half2 pair = __floats2half2_rn(x[i], x[(i + 3) % 8]);
#if __CUDA_ARCH__ >= 530
        pair = __hfma2(pair, pair, __lowhigh2highlow(pair));
#endif
        float mixed = __low2float(pair);
        x[i] = fmaf(__sinf(3 * x[i] + mixed), 0.9f, 0.1f * fminf(x[(i + 1) % 8], floorf(mixed)));
    }
    EACH(i) WORD(i) = x[i];
}

KERNEL integers(unsigned* data) {
    unsigned x[8];
    EACH(i) x[i] = WORD(i);
    ROUNDS EACH(i) {
        unsigned a = x[(i + 1) % 8], b = x[(i + 5) % 8];
        unsigned long long wide = (unsigned long long)a * b + ((unsigned long long)x[i] << 21);
        x[i] = (__funnelshift_l(a, b, i + 3) ^ (a >> 7)) + (x[i] ^ b << 2) - __popc(b) + unsigned(wide >> 29);
    }
    EACH(i) WORD(i) = x[i];
}

KERNEL doubles(float* data) {
    double x[8];
    EACH(i) x[i] = WORD(i);
    ROUNDS EACH(i) x[i] = fma(x[i], x[(i + 2) % 8], 0.3) / (1.5 + x[i] * x[i]) - 0.01 * round;
    EACH(i) WORD(i) = x[i];
}

KERNEL exchanges(unsigned* data) {
    __shared__ unsigned board[128];
    unsigned x[8];
    EACH(i) x[i] = WORD(i);
    ROUNDS EACH(i) {
        board[threadIdx.x] = x[i];
        __syncthreads();
        unsigned other = board[(threadIdx.x * 37 + round) % 128];
        x[(i + 1) % 8] += __shfl_xor_sync(~0u, other, i + 1) ^ __ballot_sync(~0u, other & 64);
        __syncthreads();
    }
    EACH(i) WORD(i) = x[i];
}

// Read-only loads go through the texture unit on Kepler, and are counted in order on Maxwell.
KERNEL lookups(unsigned* data) {
    unsigned x[4];
    EACH(i) if (i < 4) x[i] = WORD(i);
    ROUNDS EACH(i) if (i < 4) x[i] = 5 * x[i] + __ldg(&data[4 * gridDim.x * 128 + x[(i + 1) % 4] % 4096]);
    EACH(i) if (i < 4) WORD(i) = x[i];
}

KERNEL branches(unsigned* data) {
    EACH(i) {
        unsigned x = WORD(i), steps = 0;
        for (; x % 16 != 1 && steps < 30; steps++) x = x & 1 ? 3 * x + 1 : x / (steps + 2) + 77;
        WORD(i) = x + steps;
    }
}

KERNEL matrices(float* data) {
    float x[8];
    EACH(i) x[i] = WORD(i);
    ROUNDS {
        unsigned halves[4];
        EACH(i) if (i < 4) *(__half2*)&halves[i] = __floats2half2_rn(__sinf(x[2 * i]), __cosf(x[2 * i + 1]));
#if __CUDA_ARCH__ >= 750
        EACH(i) if (i % 4 == 0)
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                : "+f"(x[i]), "+f"(x[i + 1]), "+f"(x[i + 2]), "+f"(x[i + 3])
                : "r"(halves[0]), "r"(halves[1]), "r"(halves[2 + i / 4]));
#endif
    }
    EACH(i) WORD(i) = x[i];
}

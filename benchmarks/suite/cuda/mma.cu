// c = a * transpose(b) on the tensor cores, by mma.sync. A block of 128 threads makes a 64 by 64 tile.
#include <cuda_pipeline_primitives.h>

#include "common.cuh"

__device__ void load_matrices(uint32_t (&to)[4], const char* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// Whatever the type, an m16n8 MMA takes 32 bytes of each row in the same layout, so this counts in bytes.
template <class Sum, class Mma>
__device__ void mma_product(const char* a, const char* b, Sum* c, int row_bytes, Mma mma) {
    // 16 bytes of padding keep ldmatrix's eight rows in different banks.
    __shared__ alignas(16) char a_tile[2][64][80], b_tile[2][64][80];
    const int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 32, left = threadIdx.x / 32 % 2 * 32;
    auto fetch = [&](int base) {
        UNROLLED for (int i = 0; i < 2; i++) {
            const int row = threadIdx.x / 4 + 32 * i, byte = threadIdx.x % 4 * 16, stage = base / 64 % 2;
            __pipeline_memcpy_async(&a_tile[stage][row][byte],
                                    a + (blockIdx.y * 64 + row) * row_bytes + base + byte, 16);
            __pipeline_memcpy_async(&b_tile[stage][row][byte],
                                    b + (blockIdx.x * 64 + row) * row_bytes + base + byte, 16);
        }
        __pipeline_commit();
    };

    Sum sums[2][4][4] = {};
    fetch(0);
    ROLLED for (int base = 0; base < row_bytes; base += 64) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (base + 64 < row_bytes) fetch(base + 64);
        const int stage = base / 64 % 2;
        UNROLLED for (int byte = 0; byte < 64; byte += 32) {
            uint32_t x[2][4], y[2][4];
            UNROLLED for (int i = 0; i < 2; i++) {
                load_matrices(x[i], &a_tile[stage][top + 16 * i + lane % 16][byte + lane / 16 * 16]);
                load_matrices(y[i], &b_tile[stage][left + 16 * i + lane / 16 * 8 + lane % 8][byte + lane / 8 % 2 * 16]);
            }
            UNROLLED for (int i = 0; i < 2; i++)
                UNROLLED for (int j = 0; j < 4; j++) mma(sums[i][j], x[i], &y[j / 2][j % 2 * 2]);
        }
    }

    const int width = gridDim.x * 64;
    c += (blockIdx.y * 64 + top + lane / 4) * width + blockIdx.x * 64 + left + lane % 4 * 2;
    UNROLLED for (int i = 0; i < 2; i++)
        UNROLLED for (int j = 0; j < 4; j++)
            UNROLLED for (int k = 0; k < 4; k++) c[(16 * i + k / 2 * 8) * width + 8 * j + k % 2] = sums[i][j][k];
}

#define MMA_KERNEL(name, Element, Sum, constraint, form)                                                  \
    KERNEL(128) name(const char* a, const char* b, Sum* c, int depth) {                                   \
        mma_product(a, b, c, depth * sizeof(Element), [](Sum* d, const uint32_t* x, const uint32_t* y) { \
            asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"         \
                : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])                  \
                : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));                      \
        });                                                                                               \
    }

MMA_KERNEL(hmma_half, uint16_t, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA_KERNEL(hmma_tf32, float, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA_KERNEL(imma, int8_t, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

// The fragments come straight from global memory.
KERNEL(128) dmma(const double* __restrict__ a, const double* __restrict__ b, double* c, int depth) {
    const int lane = threadIdx.x % 32, width = gridDim.x * 64;
    const int top = blockIdx.y * 64 + threadIdx.x / 64 * 32, left = blockIdx.x * 64 + threadIdx.x / 32 % 2 * 32;
    double2 sums[4][4] = {};
#pragma unroll 2
    for (int base = 0; base < depth; base += 4)
        UNROLLED for (int i = 0; i < 4; i++)
            UNROLLED for (int j = 0; j < 4; j++)
                asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                    : "+d"(sums[i][j].x), "+d"(sums[i][j].y)
                    : "d"(a[(top + 8 * i + lane / 4) * depth + base + lane % 4]),
                      "d"(b[(left + 8 * j + lane / 4) * depth + base + lane % 4]));
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int j = 0; j < 4; j++)
            *reinterpret_cast<double2*>(c + (top + 8 * i + lane / 4) * width + left + 8 * j + lane % 4 * 2) =
                sums[i][j];
}

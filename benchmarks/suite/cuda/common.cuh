#pragma once
#include <cstdint>

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

constexpr unsigned ALL_LANES = ~0u;

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int thread_count() { return gridDim.x * blockDim.x; }
__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Each thread owns one column of an N by thread_count() array.
template <class T, int N> __device__ void load_state(T (&state)[N], const T* in) {
    UNROLLED for (int i = 0; i < N; i++) state[i] = in[i * thread_count() + thread_index()];
}

template <class T, int N> __device__ void store_state(T* out, const T (&state)[N]) {
    UNROLLED for (int i = 0; i < N; i++) out[i * thread_count() + thread_index()] = state[i];
}

template <class T> __device__ T warp_sum(T value) {
    UNROLLED for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// For a block of 256 threads; every thread gets the sum.
template <class T> __device__ T block_sum(T value) {
    __shared__ T partial[8];
    value = warp_sum(value);
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < 8 ? partial[threadIdx.x % 32] : T(0));
}

// c[m][n] folds `step` over a[m][k] and b[n][k]. 256 threads make a 64 by 64 tile.
template <class T, class Step>
__device__ void tiled_product(const T* a, const T* b, T* c, int depth, T start, Step step) {
    __shared__ T a_tile[16][65], b_tile[16][65];
    const int x = threadIdx.x % 16, y = threadIdx.x / 16;
    T sums[4][4];
    UNROLLED for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = start;
    ROLLED for (int base = 0; base < depth; base += 16) {
        UNROLLED for (int row = y; row < y + 64; row += 16) {
            a_tile[x][row] = a[(blockIdx.y * 64 + row) * depth + base + x];
            b_tile[x][row] = b[(blockIdx.x * 64 + row) * depth + base + x];
        }
        __syncthreads();
        UNROLLED for (int k = 0; k < 16; k++)
            UNROLLED for (int i = 0; i < 4; i++)
                UNROLLED for (int j = 0; j < 4; j++)
                    sums[i][j] = step(a_tile[k][y + 16 * i], b_tile[k][x + 16 * j], sums[i][j]);
        __syncthreads();
    }
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int j = 0; j < 4; j++)
            c[(blockIdx.y * 64 + y + 16 * i) * gridDim.x * 64 + blockIdx.x * 64 + x + 16 * j] = sums[i][j];
}

// Kernels that mostly move data: streams, stencils, reductions, scans and lookups.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

#include "common.cuh"

KERNEL(256) triad(const float4* __restrict__ a, const float4* __restrict__ b, float4* __restrict__ out, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const float4 x = a[i], y = b[i];
        out[i] = {x.x + 3 * y.x, x.y + 3 * y.y, x.z + 3 * y.z, x.w + 3 * y.w};
    }
}

KERNEL(256) transpose(const float* in, float* out, int side) {
    __shared__ float tile[32][33];
    const int x = threadIdx.x % 32, y = threadIdx.x / 32;
    UNROLLED for (int i = 0; i < 32; i += 8)
        tile[y + i][x] = in[(blockIdx.y * 32 + y + i) * side + blockIdx.x * 32 + x];
    __syncthreads();
    UNROLLED for (int i = 0; i < 32; i += 8)
        out[(blockIdx.x * 32 + y + i) * side + blockIdx.y * 32 + x] = tile[x][y + i];
}

// A 7 by 7 filter with the edges clamped; each thread makes four rows of a 32 by 32 tile.
KERNEL(256) convolution(const float* __restrict__ in, const float* __restrict__ weights, float* out, int side) {
    __shared__ float tile[38][38];
    for (int i = threadIdx.x; i < 38 * 38; i += 256) {
        const int row = blockIdx.y * 32 + i / 38 - 3, column = blockIdx.x * 32 + i % 38 - 3;
        tile[i / 38][i % 38] = in[min(max(row, 0), side - 1) * side + min(max(column, 0), side - 1)];
    }
    __syncthreads();
    const int x = threadIdx.x % 32, y = threadIdx.x / 32 * 4;
    float sums[4] = {};
    UNROLLED for (int k = 0; k < 49; k++)
        UNROLLED for (int i = 0; i < 4; i++) sums[i] += weights[k] * tile[y + i + k / 7][x + k % 7];
    UNROLLED for (int i = 0; i < 4; i++) out[(blockIdx.y * 32 + y + i) * side + blockIdx.x * 32 + x] = sums[i];
}

// Seven points; a thread marches up one column and keeps its vertical neighbours in registers.
KERNEL(256) stencil3d(const double* __restrict__ in, double* __restrict__ out, int side, int height) {
    const int x = thread_index() % side, y = thread_index() / side, plane = side * side;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1) return;
    int at = thread_index() + plane;
    double below = in[at - plane], here = in[at];
    for (int z = 1; z < height - 1; z++, at += plane) {
        const double above = in[at + plane];
        out[at] = 0.4 * here + 0.1 * (below + above + in[at - 1] + in[at + 1] + in[at - side] + in[at + side]);
        below = here, here = above;
    }
}

// Many steps of the wave equation on a ring, in two shared buffers.
KERNEL(256) wave_ring(const float* in, float* out, int steps) {
    __shared__ float ring[2][1024];
    float now[4], before[4];
    load_state(now, in), load_state(before, in);
    ROLLED for (int step = 0; step < steps; step++) {
        float* cells = ring[step % 2];
        UNROLLED for (int i = 0; i < 4; i++) cells[threadIdx.x + 256 * i] = now[i];
        __syncthreads();
        UNROLLED for (int i = 0; i < 4; i++) {
            const unsigned at = threadIdx.x + 256 * i;
            const float next = 1.5f * now[i] - before[i] + 0.25f * (cells[(at + 1) % 1024] + cells[(at - 1) % 1024]);
            before[i] = now[i], now[i] = next;
        }
    }
    store_state(out, now);
}

KERNEL(256) row_sums(const float* __restrict__ in, float* out, int width) {
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += 256) sum += in[blockIdx.x * width + i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// An inclusive scan of each row: shuffles in a warp, shared memory between warps.
KERNEL(256) row_scans(const uint32_t* in, uint32_t* out, int width) {
    __shared__ uint32_t totals[8];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint32_t carried = 0;
    for (int at = blockIdx.x * width + threadIdx.x; at < (blockIdx.x + 1) * width; at += 256) {
        uint32_t sum = in[at];
        UNROLLED for (int distance = 1; distance < 32; distance *= 2) {
            const uint32_t earlier = __shfl_up_sync(ALL_LANES, sum, distance);
            if (lane >= distance) sum += earlier;
        }
        if (lane == 31) totals[warp] = sum;
        __syncthreads();
        sum += carried;
        UNROLLED for (int i = 0; i < 8; i++) sum += i < warp ? totals[i] : 0, carried += totals[i];
        out[at] = sum;
        __syncthreads();
    }
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 530
// Rows of 4,096 halves.
KERNEL(256) rms_norm(const half2* __restrict__ in, const half2* __restrict__ gains, half2* __restrict__ out) {
    float2 x[8];
    float squares = 0;
    UNROLLED for (int i = 0; i < 8; i++) {
        x[i] = __half22float2(in[blockIdx.x * 2048 + i * 256 + threadIdx.x]);
        squares += x[i].x * x[i].x + x[i].y * x[i].y;
    }
    const float scale = rsqrtf(block_sum(squares) / 4096 + 1e-5f);
    UNROLLED for (int i = 0; i < 8; i++)
        out[blockIdx.x * 2048 + i * 256 + threadIdx.x] =
            __floats2half2_rn(x[i].x * scale, x[i].y * scale) * gains[i * 256 + threadIdx.x];
}
#endif

// Each row times a vector, with the row streamed through three stages of cp.async.
KERNEL(256) async_matrix_vector(const float4* matrix, const float4* __restrict__ vector, float* out, int chunks) {
    __shared__ float4 stages[3][256];
    matrix += blockIdx.x * chunks * 256 + threadIdx.x;
    auto fetch = [&](int chunk) {
        if (chunk < chunks) __pipeline_memcpy_async(&stages[chunk % 3][threadIdx.x], matrix + chunk * 256, 16);
        __pipeline_commit();
    };
    fetch(0), fetch(1);
    float sum = 0;
    ROLLED for (int chunk = 0; chunk < chunks; chunk++) {
        __pipeline_wait_prior(1);
        __syncthreads();
        fetch(chunk + 2);
        const float4 a = stages[chunk % 3][255 - threadIdx.x], x = vector[chunk * 256 + 255 - threadIdx.x];
        sum += a.x * x.x + a.y * x.y + a.z * x.z + a.w * x.w;
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// Compressed sparse rows, a warp for each.
KERNEL(256) sparse_matrix_vector(const int* starts, const int* columns, const float* values, const float* x, float* y) {
    const int row = thread_index() / 32;
    float sum = 0;
    for (int i = starts[row] + threadIdx.x % 32; i < starts[row + 1]; i += 32) sum += values[i] * x[columns[i]];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) y[row] = sum;
}

KERNEL(256) binary_search(const uint32_t* sorted, int count, const uint32_t* keys, int* out) {
    const uint32_t key = keys[thread_index()];
    int low = 0, high = count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    out[thread_index()] = low;
}

KERNEL(256) crc32_table(const uint32_t* in, uint32_t* out, int steps) {
    __shared__ uint32_t table[256];
    uint32_t entry = threadIdx.x, crc[4];
    UNROLLED for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (entry & 1) * 0xedb88320;
    table[threadIdx.x] = entry;
    __syncthreads();
    load_state(crc, in);
    for (int step = 0; step < steps; step++)
        UNROLLED for (uint32_t& value : crc) value = value >> 8 ^ table[(value ^ step) & 255];
    store_state(out, crc);
}

// Each block sorts 512 keys.
KERNEL(256) bitonic_sort(const uint32_t* in, uint32_t* out) {
    __shared__ uint32_t keys[512];
    for (int i = threadIdx.x; i < 512; i += 256) keys[i] = in[blockIdx.x * 512 + i];
    for (int run = 2; run <= 512; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            __syncthreads();
            const int i = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
            const uint32_t a = keys[i], b = keys[i + gap];
            if ((a > b) == !(i & run)) keys[i] = b, keys[i + gap] = a;
        }
    __syncthreads();
    for (int i = threadIdx.x; i < 512; i += 256) out[blockIdx.x * 512 + i] = keys[i];
}

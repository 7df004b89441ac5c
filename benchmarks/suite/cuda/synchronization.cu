// Atomics, barriers and messages. Atomics are on integers and commute, so their order does not show.
// Every kernel can run again on the memory that it leaves, and every spin has a bound.
#include "common.cuh"

constexpr int MOST_SPINS = 1 << 20;

KERNEL(256) histogram(const uchar4* in, uint32_t* bins, int count) {
    __shared__ uint32_t local[256];
    local[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread_index(); i < count; i += thread_count()) {
        const uchar4 bytes = in[i];
        atomicAdd(&local[bytes.x], 1), atomicAdd(&local[bytes.y], 1);
        atomicAdd(&local[bytes.z], 1), atomicAdd(&local[bytes.w], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

// A database's GROUP BY over 16,384 groups: a sum, a maximum and a checksum.
KERNEL(256) group_by(const uint32_t* in, unsigned long long* sums, uint32_t* maxima, uint32_t* checksums) {
    const uint32_t value = in[thread_index()], group = value % 16384;
    atomicAdd(&sums[group], value);
    atomicMax(&maxima[group], value);
    atomicXor(&checksums[group], value * 2654435761u);
}

// Multiplication has no atomic of its own.
KERNEL(256) compare_and_swap(const uint32_t* in, uint32_t* products) {
    const uint32_t value = in[thread_index()];
    uint32_t *slot = products + value % 65536, expected = 1;
    for (int spin = 0; spin < MOST_SPINS; spin++) {
        const uint32_t found = atomicCAS(slot, expected, expected * (value >> 8 | 1));
        if (found == expected) break;
        expected = found;
    }
}

// The last block to finish adds up the others' sums.
KERNEL(256) last_block_sum(const float* in, volatile float* partial, uint32_t* finished, float* total, int count) {
    __shared__ bool last;
    float sum = 0;
    for (int i = thread_index(); i < count; i += thread_count()) sum += in[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!last) return;
    sum = 0;
    for (int i = threadIdx.x; i < gridDim.x; i += 256) sum += partial[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *total = sum;
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
// Each block adds its row to the running sums that the block before it published. Tickets give the order,
// so a block waits only for one that has started, and they number the launch, so flags need no clearing.
KERNEL(256) chained_scan(const uint32_t* in, uint32_t* out, uint32_t* flags, uint32_t* tickets) {
    __shared__ uint32_t ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
    __syncthreads();
    const uint32_t row = ticket % gridDim.x, launch = ticket / gridDim.x + 1, at = row * 256 + threadIdx.x;
    uint32_t sum = in[at];
    if (row > 0) {
        uint32_t seen = 0;
        for (int spin = 0; spin < MOST_SPINS && seen != launch; spin++)
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(flags + row - 1) : "memory");
        sum += out[at - 256];
    }
    out[at] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(flags + row), "r"(launch) : "memory");
}
#endif

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
// Two warps pass a value back and forth, lane by lane, with acquire and release at block scope.
KERNEL(64) mailbox(const uint32_t* in, uint32_t* out, int steps) {
    __shared__ uint32_t letters[32], turns[32];
    const int lane = threadIdx.x % 32;
    uint32_t x = in[thread_index()];
    if (threadIdx.x < 32) letters[lane] = turns[lane] = 0;
    __syncthreads();
    for (uint32_t turn = threadIdx.x / 32; turn < steps; turn += 2) {
        uint32_t seen = ~0u;
        for (int spin = 0; spin < MOST_SPINS && seen != turn; spin++)
            asm volatile("ld.acquire.cta.shared.u32 %0, [%1];"
                         : "=r"(seen) : "r"(shared_address(turns + lane)) : "memory");
        if (seen != turn) return;
        letters[lane] = x = x * 2654435761u + (letters[lane] >> 1);
        asm volatile("st.release.cta.shared.u32 [%0], %1;"
                     ::"r"(shared_address(turns + lane)), "r"(turn + 1) : "memory");
    }
    out[thread_index()] = x;
}
#endif

// Half of the block produces and half consumes, through named barriers: 1 says full, 2 says empty.
KERNEL(256) named_barriers(const float* in, float* out, int steps) {
    __shared__ float buffer[128];
    float x = in[thread_index()];
    for (int step = 0; step < steps; step++) {
        if (threadIdx.x < 128) {
            x = 1 - 1.9f * x * x;
            if (step > 0) asm volatile("bar.sync 2, 256;" ::: "memory");
            buffer[threadIdx.x] = x;
            asm volatile("bar.arrive 1, 256;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 256;" ::: "memory");
            x += buffer[255 - threadIdx.x];
            if (step < steps - 1) asm volatile("bar.arrive 2, 256;" ::: "memory");
        }
    }
    out[thread_index()] = x;
}

// Neighbouring lanes talk through shared memory, ordered by nothing but __syncwarp.
KERNEL(128) warp_exchange(const uint32_t* in, uint32_t* out, int steps) {
    __shared__ uint32_t cells[4][33];
    uint32_t *mine = &cells[threadIdx.x / 32][threadIdx.x % 32], x = in[thread_index()];
    if (threadIdx.x % 32 == 31) mine[1] = 1;
#pragma unroll 4
    for (int step = 0; step < steps; step++) {
        mine[0] = x;
        __syncwarp();
        x = x * 747796405u + (mine[1] >> 7);
        __syncwarp();
    }
    out[thread_index()] = x;
}

#if __CUDA_ARCH__ >= 900
__device__ void cluster_sync() { __cluster_barrier_arrive(), __cluster_barrier_wait(); }

// Each block reads its neighbour's shared memory. The cluster of four is given at launch.
KERNEL(256) cluster_ring(const uint32_t* in, uint32_t* out, int steps) {
    __shared__ uint32_t cells[2][256];
    auto* neighbour = static_cast<uint32_t*>(__cluster_map_shared_rank(cells, (__clusterRelativeBlockRank() + 1) % 4));
    uint32_t x = in[thread_index()];
    for (int step = 0; step < steps; step++) {
        cells[step % 2][threadIdx.x] = x;
        cluster_sync();
        x = x * 747796405u + (neighbour[step % 2 * 256 + 255 - threadIdx.x] >> 3);
    }
    cluster_sync();
    out[thread_index()] = x;
}

// 8,192 bins, spread over the shared memory of two blocks.
KERNEL(256) __cluster_dims__(2) cluster_histogram(const uint32_t* in, uint32_t* bins, int count) {
    __shared__ uint32_t local[4096];
    for (int i = threadIdx.x; i < 4096; i += 256) local[i] = 0;
    cluster_sync();
    for (int i = thread_index(); i < count; i += thread_count()) {
        const uint32_t bin = in[i] % 8192;
        atomicAdd(static_cast<uint32_t*>(__cluster_map_shared_rank(local, bin / 4096)) + bin % 4096, 1);
    }
    cluster_sync();
    for (int i = threadIdx.x; i < 4096; i += 256) atomicAdd(&bins[__clusterRelativeBlockRank() * 4096 + i], local[i]);
}
#endif

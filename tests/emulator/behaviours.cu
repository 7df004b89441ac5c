// Memory, atomics, barriers and divergence. Each kernel runs as 4 blocks of 64 threads on 4,096 words of input,
// and its results depend on no order of execution.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(const uint32_t* in, uint32_t* out)
#define ME (blockIdx.x * blockDim.x + threadIdx.x)
constexpr int THREADS = 256;
using u64 = unsigned long long;

template <class T> __device__ T get(const uint32_t* in, int row) { return reinterpret_cast<const T*>(in)[row * THREADS + ME]; }
template <class T> __device__ void put(uint32_t* out, int row, T value) { reinterpret_cast<T*>(out)[row * THREADS + ME] = value; }

// The compiler cannot tell which space the result points into.
template <class T> __device__ T* hidden(T* pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

// Each operation starts from the same value in the thread's own cell, and leaves what it found and what it made.
#define TRY(T, call) { T* p = reinterpret_cast<T*>(cell); T a = get<T>(in, 1), b = get<T>(in, 2); \
    *reinterpret_cast<u64*>(cell) = get<u64>(in, 0); *p = get<T>(in, 0); T found = call; \
    digest = (digest * 31 + *reinterpret_cast<volatile u64*>(cell)) * 31 + bits(found); (void)b; \
    put<uint32_t>(out, row++, digest ^ digest >> 32); digest = 0; }

// Older targets leave the rows of the operations that they lack empty.
#if __CUDA_ARCH__ >= 700
#define TRY_FROM_VOLTA TRY
#else
#define TRY_FROM_VOLTA(T, call) row++;
#endif

template <class T> __device__ u64 bits(T value) {
    u64 result = 0;
    memcpy(&result, &value, sizeof(T));
    return result;
}

__device__ __forceinline__ void try_atomics(const uint32_t* in, uint32_t* out, void* cell) {
    u64 digest = 0;
    int row = 2;
    TRY(int, atomicAdd(p, a)) TRY(int, atomicMin(p, a)) TRY(int, atomicMax(p, a))
    TRY(unsigned, atomicMin(p, a)) TRY(unsigned, atomicMax(p, a)) TRY(unsigned, atomicInc(p, a))
    TRY(unsigned, atomicDec(p, a)) TRY(unsigned, atomicAnd(p, a)) TRY(unsigned, atomicOr(p, a))
    TRY(unsigned, atomicXor(p, a)) TRY(unsigned, atomicExch(p, a)) TRY(unsigned, atomicCAS(p, a, b))
    TRY(u64, atomicAdd(p, a)) TRY(u64, atomicMin(p, a)) TRY(long long, atomicMax(p, a))
    TRY(u64, atomicXor(p, a)) TRY(u64, atomicExch(p, a)) TRY(u64, atomicCAS(p, ME % 2 ? *p : a, b))
    TRY(float, atomicAdd(p, a)) TRY_FROM_VOLTA(double, atomicAdd(p, a)) TRY_FROM_VOLTA(half2, atomicAdd(p, a))
    TRY_FROM_VOLTA(half, atomicAdd(p, a)) TRY_FROM_VOLTA(unsigned short, atomicCAS(p, ME % 2 ? *p : a, b))
    TRY(float, (atomicAdd(p, a), 0.f)) TRY_FROM_VOLTA(double, (atomicAdd(p, a), 0.))
}

KERNEL(global_atomics) { try_atomics(in, out, reinterpret_cast<u64*>(out) + ME); }

KERNEL(shared_atomics) {
    __shared__ u64 cells[64];
    try_atomics(in, out, cells + threadIdx.x);
}

KERNEL(generic_atomics) {
    __shared__ u64 cells[64];
    try_atomics(in, out, hidden(ME % 3 ? cells + threadIdx.x : reinterpret_cast<u64*>(out) + ME));
}

KERNEL(contended_atomics) {
    __shared__ uint32_t counts[5];
    if (threadIdx.x < 5) counts[threadIdx.x] = 0;
    __syncthreads();
    const uint32_t x = in[ME];
    out[512 + atomicAdd(out, 1)] = 1;  // every ticket is drawn once
    atomicMax(out + 1 + x % 3, x), atomicInc(out + 4, 100), atomicAdd(counts + x % 5, 1);
    __syncthreads();
    if (threadIdx.x < 5) atomicAdd(out + 8 + threadIdx.x, counts[threadIdx.x] * counts[threadIdx.x]);
}

#if __CUDA_ARCH__ >= 900
#define VECTOR(form) { uint4* p = reinterpret_cast<uint4*>(out) + row++ * THREADS + ME; *p = get<uint4>(in, 0); \
    uint4 a = get<uint4>(in, 1); asm volatile(form " [%0], {%1, %2, %3, %4};" ::"l"(p), "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w) : "memory"); }

KERNEL(vector_atomics) {
    int row = 0;
    VECTOR("red.global.add.v4.f32") VECTOR("red.global.add.noftz.v4.f16x2") VECTOR("red.global.add.noftz.v4.bf16x2")
    VECTOR("red.global.min.noftz.v4.f16x2") VECTOR("red.global.max.noftz.v4.bf16x2")
    struct alignas(16) Wide { u64 low, high; };
    Wide *p = reinterpret_cast<Wide*>(out) + row * THREADS + ME, first = get<Wide>(in, 0);
    atomicExch(p, first);
    p[THREADS] = atomicCAS(p, get<Wide>(in, ME % 2), get<Wide>(in, 2));
}
#endif

__constant__ int8_t small_constants[8] = {-128, -1, 0, 1, 127, -77, 5, 9};
__constant__ u64 wide_constants[3] = {1ull << 63, 0x123456789abcdef, 7};
__device__ uint32_t initialised[4] = {11, 22, 33, 44};
__device__ uint32_t* pointer_to_it = initialised + 1;

KERNEL(every_space) {
    __shared__ uint32_t shared[64][4];
    uint32_t local[4];
    const uint32_t x = in[ME];
    for (int i = 0; i < 4; i++) shared[threadIdx.x][i] = in[ME + i], local[i] = ~in[ME + i];
    uint32_t* any = hidden(ME % 3 == 0 ? shared[threadIdx.x] : ME % 3 == 1 ? local : out + 16 * THREADS + 4 * ME);
    reinterpret_cast<int8_t*>(any)[x % 16] = -5, reinterpret_cast<int16_t*>(any)[x / 16 % 8] = x;
    put(out, 0, int(reinterpret_cast<int8_t*>(any)[x / 3 % 16])), put(out, 1, int(reinterpret_cast<int16_t*>(any)[x / 5 % 8]));
    put(out, 2, unsigned(reinterpret_cast<uint8_t*>(any)[x / 7 % 16])), put(out, 3, any[x % 4]);
    put(out, 4, __isShared(any) + 2 * __isLocal(any) + 4 * __isGlobal(any));
    put(out, 5, int(small_constants[x % 8])), put(out, 3, wide_constants[x % 3]);
    put(out, 8, pointer_to_it[x % 3]), put(out, 9, int(hidden(small_constants)[x % 8]));
}

KERNEL(barrier_votes) {
    if (threadIdx.x >= 32 + 8 * blockIdx.x) return;  // one block loses a whole warp
    const uint32_t x = in[ME];
    put(out, 0, __syncthreads_count(x & 1));
    put(out, 1, __syncthreads_and(x % 97 != 5)), put(out, 2, __syncthreads_or(x % 97 == 5));
    put(out, 3, __syncthreads_and(x | 1)), put(out, 4, __syncthreads_or(x & ~x));
}

KERNEL(barriers_in_registers) {
    __shared__ uint32_t cells[32];
    const int barrier = 1 + blockIdx.x, threads = blockDim.x;
    if (threadIdx.x < 32) {
        cells[threadIdx.x] = in[ME];
        asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
    } else {
        asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
        put(out, 0, cells[63 - threadIdx.x]);
    }
}

// Lanes meet from different places in the code.
KERNEL(divergent_meetings) {
    __shared__ uint32_t cells[64];
    uint32_t x = in[ME];
    if (x & 1) x = 3 * __shfl_xor_sync(~0u, x + 1, 1);
    else x = 5 + __shfl_xor_sync(~0u, x >> 1, 1);
    put(out, 0, x);
    const unsigned tile = 0xffu << (threadIdx.x & 24);
    for (int i = 0; i < threadIdx.x % 32 / 8; i++) x += __shfl_sync(tile, x, i, 8) + __ballot_sync(tile, x & 4);
    put(out, 1, x);
    if (x & 2) {
        cells[threadIdx.x] = x;
        asm volatile("barrier.sync 0;" ::: "memory");
        put(out, 2, cells[63 - threadIdx.x]);
    } else {
        cells[threadIdx.x] = ~x;
        asm volatile("barrier.sync 0;" ::: "memory");
        put(out, 3, cells[threadIdx.x ^ 33]);
    }
}

__device__ __noinline__ uint32_t ackermann(uint32_t m, uint32_t n) {
    return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

KERNEL(breaks_and_calls) {
    uint32_t x = in[ME], sum = 0;
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < x % 7; j++) {
            if (in[(x + j) % 4096] % 11 == 0) goto done;
            if (in[j + i] % 2 == x % 2) continue;
            sum += ackermann(x % 3, j % 2);
            if (sum % 5 == 0) break;
        }
        x = x * 2654435761u >> 3;
    }
done:
    __syncwarp();
    put(out, 0, sum + __shfl_down_sync(~0u, sum, 1));
}

// Every thread of a block takes one lock in turn, so lanes of a warp wait for each other.
KERNEL(spin_lock) {
    __shared__ uint32_t lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    total += in[ME];
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    put(out, 0, total);
}

KERNEL(special_registers) {
    uint32_t value;
    asm("mov.u32 %0, %%laneid;" : "=r"(value)); put(out, 0, value);
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(value)); put(out, 1, value);
    asm("mov.u32 %0, %%lanemask_le;" : "=r"(value)); put(out, 2, value);
    asm("mov.u32 %0, %%lanemask_gt;" : "=r"(value)); put(out, 3, value);
    asm("mov.u32 %0, %%lanemask_ge;" : "=r"(value)); put(out, 4, value);
    asm("mov.u32 %0, %%lanemask_eq;" : "=r"(value)); put(out, 5, value);
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(value)); put(out, 6, value);
    const long long start = clock64();
    while (clock64() - start < 200) {}
    put(out, 7, gridDim.x << 16 | gridDim.y << 8 | blockDim.z);
}

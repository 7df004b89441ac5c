// Language features that add sections, symbols, relocations or attributes to a cubin.
// Compiled to be read, never run.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;
#define KERNEL extern "C" __global__ void

__constant__ float weights[8] = {1, 2, 3, 5, 8, 13, 21, 34};
__constant__ int set_by_host[64];
__device__ int counter = 7;
__device__ int zeroed[256];
__device__ int* pointer_to_global = &zeroed[3];
__managed__ float managed_total;

KERNEL globals(float* out, int index) {
    *pointer_to_global += counter;
    managed_total = weights[3] * weights[index & 7];
    out[threadIdx.x] = weights[threadIdx.x & 7] + set_by_host[threadIdx.x] + zeroed[index];
}

KERNEL textures(cudaTextureObject_t image, cudaTextureObject_t* many, float4* out, float y) {
    float x = threadIdx.x;
    out[threadIdx.x] = tex2D<float4>(image, x, y);
    out[threadIdx.x + 32] = tex2Dgather<float4>(image, x, y, 1);
    out[threadIdx.x + 64].x = tex1Dfetch<float>(many[threadIdx.x], 3) + tex3DLod<float>(image, x, y, y, 2);
}

KERNEL surfaces(cudaSurfaceObject_t from, cudaSurfaceObject_t to) {
    uchar4 pixel = surf2Dread<uchar4>(from, threadIdx.x * 4, blockIdx.x, cudaBoundaryModeClamp);
    surf2Dwrite(pixel, to, threadIdx.x * 4, blockIdx.x);
}

__device__ __noinline__ int ackermann(int m, int n) {
    if (m == 0) return n + 1;
    return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

KERNEL recursion(int* data) { data[threadIdx.x] = ackermann(2, data[threadIdx.x]); }

struct Wide {
    double values[12];
};
__device__ __noinline__ double sum(Wide wide, int n) { return wide.values[n] + wide.values[11]; }
__device__ __noinline__ double ratio(Wide wide, int n) { return wide.values[n] / wide.values[0]; }
__constant__ double (*reducers[2])(Wide, int) = {sum, ratio};

#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

KERNEL function_pointers(const __grid_constant__ Wide wide, double* out, int n) {
    auto chosen = n > 3 ? sum : ratio;
    out[threadIdx.x] = reducers[threadIdx.x & 1](wide, n) + chosen(wide, threadIdx.x % 12);
}

struct Shape {
    __device__ virtual float area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape {
    float side;
    __device__ explicit Square(float side) : side(side) {}
    __device__ float area() const override { return side * side; }
};
struct Disc : Shape {
    float radius;
    __device__ explicit Disc(float radius) : radius(radius) {}
    __device__ float area() const override { return 3.14159f * radius * radius; }
};

KERNEL make_shapes(Shape** shapes, float size) {
    shapes[threadIdx.x] = threadIdx.x & 1 ? static_cast<Shape*>(new Square(size)) : new Disc(size);
}

KERNEL virtual_calls(Shape** shapes, float* out) {
    out[threadIdx.x] = shapes[threadIdx.x]->area();
    delete shapes[threadIdx.x];
}

#define CASE(n) \
    case n: x = x * (n + 3) + data[n]; data[x & 63] = n; break;
#define CASES(n) CASE(n) CASE(n + 1) CASE(n + 2) CASE(n + 3) CASE(n + 4) CASE(n + 5) CASE(n + 6) CASE(n + 7)

KERNEL big_switch(int* data, const unsigned char* program, int length) {
    int x = threadIdx.x;
    for (int i = 0; i < length; i++) {
        switch (program[i + threadIdx.x]) { CASES(0) CASES(8) CASES(16) CASES(24) default: return; }
    }
    switch (length) { CASES(0) CASES(8) }  // the same in every thread
    data[threadIdx.x] = x;
}

KERNEL system_calls(int* data, int n) {
    assert(n > 0);
    int* buffer = static_cast<int*>(malloc(n * sizeof(int)));
    if (!buffer) __trap();
    memcpy(buffer, data, n * sizeof(int));
    printf("%s %d %f\n", "thread", buffer[threadIdx.x % n], n * 0.5);
    free(buffer);
}

#if __CUDA_ARCH__ >= 520
KERNEL stack(int* data, int n) {
    int fixed[40];
    int* grown = static_cast<int*>(alloca(n * sizeof(int)));
    for (int i = 0; i < n; i++) grown[i] = fixed[i % 40] = data[i];
    data[threadIdx.x] = grown[threadIdx.x % n] + fixed[data[0]];
}
#endif

KERNEL cooperative(int* data) {
    auto block = cg::this_thread_block();
    auto tile = cg::tiled_partition<8>(block);
    int x = cg::reduce(tile, data[threadIdx.x], cg::plus<int>());
    if (x & 1) {
        auto active = cg::coalesced_threads();
#if __CUDA_ARCH__ >= 700
        x = active.shfl(x, 0) + active.ballot(x > 9) + cg::labeled_partition(active, x).thread_rank();
#else
        x = active.shfl(x, 0) + active.ballot(x > 9);
#endif
    }
    block.sync();
    data[threadIdx.x] = x;
    cg::this_grid().sync();
    data[threadIdx.x + 32] = data[x];
}

#if __CUDA_ARCH__ >= 700
KERNEL narrow_atomics(unsigned short* words, __half* halves, __half2* pairs) {
    __shared__ unsigned short flags[32];
    __shared__ __half totals[32];
    words[threadIdx.x] = atomicCAS(&words[64 + threadIdx.x], 1, 2) + atomicCAS(&flags[threadIdx.x], 3, 4);
    halves[threadIdx.x] = atomicAdd(&halves[64], atomicAdd(&totals[threadIdx.x / 2], halves[threadIdx.x]));
    atomicAdd(&pairs[0], pairs[threadIdx.x + 1]);
}
#endif

KERNEL __launch_bounds__(1024, 2) spills(const float* in, float* out, int steps) {
    extern __shared__ float dynamic[];
    float live[40];
#pragma unroll
    for (int i = 0; i < 40; i++) live[i] = in[i * 1024 + threadIdx.x];
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
#pragma unroll
        for (int i = 0; i < 40; i++) live[i] = live[i] * live[(i + 7) % 40] + dynamic[step];
        asm volatile("bar.sync 5, 128;");
    }
#pragma unroll
    for (int i = 0; i < 40; i++) out[i * 1024 + threadIdx.x] = live[i];
}

KERNEL empty() {}

#if __CUDA_ARCH__ >= 800
KERNEL mbarriers(const int* in, int* out) {
    __shared__ unsigned long long barrier;
    __shared__ int tile[128];
    unsigned at = __cvta_generic_to_shared(&barrier), to = __cvta_generic_to_shared(&tile[threadIdx.x]);
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 128;" ::"r"(at) : "memory");
    __syncthreads();
    asm volatile(
        "{ .reg .b64 state; .reg .pred done;\n"
        "cp.async.ca.shared.global [%1], [%2], 4;\n"
        "cp.async.mbarrier.arrive.shared.b64 [%0];\n"
        "mbarrier.arrive.shared.b64 state, [%0];\n"
        "wait: mbarrier.test_wait.shared.b64 done, [%0], state;\n"
        "@!done bra wait;\n"
        "mbarrier.inval.shared.b64 [%0]; }" ::"r"(at), "r"(to), "l"(in + threadIdx.x)
        : "memory");
    out[threadIdx.x] = tile[127 - threadIdx.x];
}
#endif

#if __CUDA_ARCH__ >= 900
KERNEL __cluster_dims__(2, 1, 1) clusters(int* out) {
    __shared__ int mine[32];
    auto cluster = cg::this_cluster();
    mine[threadIdx.x] = cluster.block_rank();
    cluster.sync();
    int* theirs = cluster.map_shared_rank(mine, cluster.block_rank() ^ 1);
    out[threadIdx.x] = theirs[threadIdx.x] + atomicAdd(theirs, 1);
    cluster.sync();
}
#endif

#ifdef __CUDACC_RDC__
extern __device__ int elsewhere(int);
extern __device__ int calls_made;
extern __constant__ int offsets[4];

KERNEL external_symbols(int* data) { data[threadIdx.x] = elsewhere(data[0]) + calls_made + offsets[1]; }
#endif

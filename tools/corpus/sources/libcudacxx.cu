// libcu++'s atomics, barriers and pipelines. Compiled to be read, never run.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

namespace cg = cooperative_groups;

template <class T, cuda::thread_scope Scope>
__global__ void atomics(T* data) {
    cuda::atomic_ref<T, Scope> cell(data[threadIdx.x / 4]);
    T seen = cell.load(cuda::memory_order_acquire);
    while (!cell.compare_exchange_weak(seen, seen * 3, cuda::memory_order_acq_rel)) {}
    seen += cell.fetch_add(2, cuda::memory_order_relaxed);
    cell.store(seen + cell.exchange(seen), cuda::memory_order_release);
}
template __global__ void atomics<int, cuda::thread_scope_block>(int*);
template __global__ void atomics<float, cuda::thread_scope_device>(float*);
template __global__ void atomics<unsigned long long, cuda::thread_scope_system>(unsigned long long*);

__global__ void locked(cuda::binary_semaphore<cuda::thread_scope_device>* lock, int* total) {
    lock->acquire();
    *total += threadIdx.x;
    lock->release();
}

#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void barrier_copy(const float4* in, float* out) {
    __shared__ float4 tile[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> ready;
    auto block = cg::this_thread_block();
    if (block.thread_rank() == 0) init(&ready, block.size());
    block.sync();
    cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(sizeof tile), ready);
    ready.arrive_and_wait();
    out[threadIdx.x] = tile[255 - threadIdx.x].y;
}

__global__ void pipelined(const float* in, float* out, int tiles) {
    __shared__ float stages[2][256];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    float sum = 0;
    for (int tile = 0, fetched = 0; tile < tiles; tile++) {
        for (; fetched < tiles && fetched < tile + 2; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, stages[fetched % 2], in + fetched * 256, sizeof stages[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += stages[tile % 2][255 - threadIdx.x];
        pipeline.consumer_release();
    }
    out[threadIdx.x] = sum;
}

// CUB's block algorithms. A block of 256 threads takes 2,048 items.
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "common.cuh"

constexpr int THREADS = 256, ITEMS = 8;

template <class Algorithm, class T, class Work> __device__ void on_tile(const T* in, T* out, Work work) {
    using Load = cub::BlockLoad<T, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<T, THREADS, ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    __shared__ union {
        typename Load::TempStorage load;
        typename Algorithm::TempStorage algorithm;
        typename Store::TempStorage store;
    } storage;
    T items[ITEMS];
    Load(storage.load).Load(in + blockIdx.x * THREADS * ITEMS, items);
    __syncthreads();
    Algorithm algorithm(storage.algorithm);
    work(algorithm, items);
    __syncthreads();
    Store(storage.store).Store(out + blockIdx.x * THREADS * ITEMS, items);
}

KERNEL(THREADS) cub_radix_sort(const uint32_t* in, uint32_t* out) {
    on_tile<cub::BlockRadixSort<uint32_t, THREADS, ITEMS>>(in, out, [](auto& sort, auto& keys) { sort.Sort(keys); });
}

KERNEL(THREADS) cub_merge_sort(const float* in, float* out) {
    on_tile<cub::BlockMergeSort<float, THREADS, ITEMS>>(
        in, out, [](auto& sort, auto& keys) { sort.Sort(keys, [](float a, float b) { return a < b; }); });
}

KERNEL(THREADS) cub_scan(const double* in, double* out) {
    on_tile<cub::BlockScan<double, THREADS>>(in, out, [](auto& scan, auto& items) { scan.InclusiveSum(items, items); });
}

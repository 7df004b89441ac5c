// Host calls that make CUB and Thrust instantiate their kernels. Compiled to be read, never run.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

struct Positive {
    __device__ bool operator()(float x) const { return x > 0; }
};
struct Less {
    __device__ bool operator()(long long a, long long b) const { return a < b; }
};
struct Blend {
    __device__ float operator()(float a, float b) const { return 0.25f * a + 0.75f * b; }
};

void instantiate(void* space, size_t bytes, int n, int* ints, float* floats, double* doubles,
                 long long* longs, unsigned char* pixels) {
    cub::DeviceRadixSort::SortPairs(space, bytes, floats, floats + n, ints, ints + n, n);
    cub::DeviceMergeSort::SortKeys(space, bytes, longs, n, Less{});
    cub::DeviceScan::ExclusiveSum(space, bytes, ints, ints + n, n);
    cub::DeviceScan::InclusiveSum(space, bytes, doubles, doubles + n, n);
    cub::DeviceReduce::Sum(space, bytes, ints, ints + n, n);
    cub::DeviceReduce::Max(space, bytes, doubles, doubles + n, n);
    cub::DeviceSelect::If(space, bytes, floats, floats + n, ints, n, Positive{});
    cub::DeviceRunLengthEncode::Encode(space, bytes, pixels, pixels + n, ints, ints + n, n);
    cub::DeviceHistogram::HistogramEven(space, bytes, pixels, ints, 257, 0, 256, n);
    thrust::transform(thrust::device, floats, floats + n, floats + n, floats, Blend{});
}

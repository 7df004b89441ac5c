__global__ void saxpy(int count, float factor, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = fmaf(factor, x[i], y[i]);
}

extern "C" __global__ void __launch_bounds__(256) scale(const float* in, float* out, float factor) {
    out[threadIdx.x] = in[threadIdx.x] * factor + OFFSET;
}

struct Line { double slope; int offset, count; };

extern "C" __global__ void line(char flip, Line line, double* out) {
    if (threadIdx.x < line.count) out[threadIdx.x] = (flip ? -1 : 1) * line.slope * threadIdx.x + line.offset;
}

extern "C" __global__ void last_shared_word(int* out, int words) {
    extern __shared__ volatile int room[];
    room[words - 1] = words;
    *out = room[words - 1];
}

extern "C" __global__ void wait_cycles(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

extern "C" __global__ void traps() { __trap(); }

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void cluster_rank(unsigned* out) { out[blockIdx.x] = __clusterRelativeBlockRank(); }

struct alignas(64) TensorMap { char opaque[128]; };

extern "C" __global__ void store_box(const __grid_constant__ TensorMap map, int column, int row) {
    __shared__ alignas(128) float box[8];
    for (int i = 0; i < 8; i++) box[i] = i + 1;
    asm volatile(
        "fence.proxy.async.shared::cta;\n"
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
        "cp.async.bulk.commit_group;\n"
        "cp.async.bulk.wait_group 0;" ::"l"(&map), "r"(column), "r"(row),
        "r"((unsigned)__cvta_generic_to_shared(box))
        : "memory");
}
#endif

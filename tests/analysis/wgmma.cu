// Four products into one accumulator. With -DWAIT_EACH, each is waited for before the next starts;
// with -DTOUCH, ptxas adds those waits itself.

extern "C" __global__ void __launch_bounds__(128) products(float* out, unsigned long long a, unsigned long long b, int steps) {
    float d[4] = {};
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        asm volatile("wgmma.fence.sync.aligned;");
#pragma unroll
        for (int k = 0; k < 4; k++) {
            asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a + 2 * k), "l"(b + 2 * k));
#ifdef WAIT_EACH
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; wgmma.fence.sync.aligned;");
#elif defined TOUCH
            d[1] *= 1.5f;
#endif
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
    }
    for (int i = 0; i < 4; i++) out[i * 128 + threadIdx.x] = d[i];
}

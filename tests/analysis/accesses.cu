// Faults of addresses, and two loops whose trip counts only a profile shows.

extern "C" __global__ void accesses(const float* in, float* out, int cold_steps, int hot_steps) {
    __shared__ float tile[32][32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float x = in[threadIdx.x * 32];  // uncoalesced
    tile[lane][warp] = x;            // all lanes in one bank
    __syncthreads();
    x = tile[warp][lane];
#pragma unroll 1
    for (int step = 0; step < cold_steps; step++) x = x * 0.1 + 0.7 * x * x;
    int n = x;
#pragma unroll 1
    for (int step = 0; step < hot_steps; step++) n = n / 8 + step;
    out[threadIdx.x] = n;
}

extern "C" __global__ void staged(float* data, int outer, int inner) {
    __shared__ float tile[64];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    float* own = data + (blockIdx.y * gridDim.x + blockIdx.x) * 64 + thread;
    float x = *own;
#pragma unroll 1
    for (int i = 0; i < outer; i++) {
        tile[thread] = x;
        __syncthreads();
        x += tile[63 - thread];
        __syncthreads();
        for (int j = 0; j < 40; j++) x = x * 0.5f + 1;
        for (int j = 0; j < 80; j++) x = x * 0.25f + 2;
#pragma unroll 1
        for (int j = 0; j < inner * (1 + thread / 32); j++) x = x * 0.75f + 3;
    }
    *own = x;
}

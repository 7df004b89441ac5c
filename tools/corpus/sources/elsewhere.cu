// The other translation unit of features.cu: what it leaves for nvlink to resolve.
__device__ int calls_made;
__constant__ int offsets[4] = {2, 3, 5, 7};

__device__ int elsewhere(int x) {
    __shared__ int seen[32];
    seen[threadIdx.x & 31] = x;
    __syncthreads();
    return seen[x & 31] / offsets[x & 3] + atomicAdd(&calls_made, 1);
}

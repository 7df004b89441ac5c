// Odd and even lanes meet from different shuffles, and all then run the instruction of just one of them.
extern "C" __global__ void shuffles_meet(const int* in, int* out) {
    int at = blockIdx.x * blockDim.x + threadIdx.x, value;
    if (in[at] & 1) {
        int a = in[at + 4096], b = in[at + 8192], c = in[at + 12288];
        value = __shfl_xor_sync(~0u, a, 1) * 3 + b;
        value = __shfl_xor_sync(~0u, value, 2) ^ c;
    } else {
        value = __shfl_xor_sync(~0u, in[at + 16384], 1) - 7;
        value = __shfl_xor_sync(~0u, value, 2) * in[at + 20480];
    }
    out[at] = value;
}

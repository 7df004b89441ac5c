// The threads' rows start `shift` elements into `in`, and `pitch` apart. The last row ends the array.
#define KERNEL(name, Type) extern "C" __global__ void name(const Type* in, Type* out, int shift, int pitch, int count)
#define LOOP _Pragma("unroll 1") for

KERNEL(rows, float) {
    float sum = 0;
    LOOP (int i = 0; i < count; i++) sum = sum * 0.5f + in[shift + threadIdx.x * pitch + i] * in[i];
    out[threadIdx.x] = sum;
}

KERNEL(rows_backwards, float) {
    float sum = 0;
    const float* row = in + shift + threadIdx.x * pitch;
    LOOP (const float* at = row + count; at != row; ) sum = sum * 0.5f + __ldg(--at);
    out[threadIdx.x] = sum;
}

KERNEL(rows_of_doubles, double) {
    double sum = 0;
    LOOP (int i = 0; i < count; i++) sum = sum * 0.5 + in[shift + (int)threadIdx.x * pitch + i];
    out[threadIdx.x] = sum;
}

// With a pitch of 0, each load needs the store before it.
KERNEL(in_place, float) {
    float sum = in[0];
    float* at = out + threadIdx.x;
    LOOP (int i = 0; i < count; i++, at += 32 * pitch) *at = sum = sum * 0.5f + *at;
}

// A sine's slow path has a loop of its own, and a huge angle takes it.
KERNEL(sines, float) {
    float sum = 0;
    LOOP (int i = 0; i < count; i++) sum += sinf(__ldg(in + i) * (i == pitch ? 1e9f : shift + threadIdx.x));
    out[threadIdx.x] = sum;
}

// A division within an arm. The threads that skip it would have divided by zero, and others may divide a denormal.
KERNEL(skips_itself, float) {
    float sum = 0;
    LOOP (int i = 0; i < count; i++)
        if (i != threadIdx.x) sum += __ldg(in + i) * (i == pitch ? 1e-40f : 1) / (i - (float)threadIdx.x);
    out[threadIdx.x] = sum;
}

// The sum is stored in every iteration, and ptxas gives a load a wait that no register explains.
KERNEL(accumulates, float) {
    LOOP (int i = 0; i < count; i++) out[threadIdx.x] += in[shift + i * pitch] * in[i];
}

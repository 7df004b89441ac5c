// Floating-point arithmetic. No address or branch here depends on a computed value, which is why these
// kernels use the intrinsics: `/`, sqrtf and sinf branch to a slow path.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "common.cuh"

KERNEL(128) nbody(const float4* bodies, float4* accelerations, int sources) {
    __shared__ float4 tile[128];
    const float4 self = bodies[thread_index()];
    float4 sum = {};
    ROLLED for (int base = 0; base < sources; base += 128) {
        tile[threadIdx.x] = bodies[base + threadIdx.x];
        __syncthreads();
#pragma unroll 16
        for (int i = 0; i < 128; i++) {
            const float x = tile[i].x - self.x, y = tile[i].y - self.y, z = tile[i].z - self.z;
            const float inverse = rsqrtf(x * x + y * y + z * z + 0.01f);
            const float pull = tile[i].w * inverse * inverse * inverse;
            sum.x += x * pull, sum.y += y * pull, sum.z += z * pull, sum.w -= tile[i].w * inverse;
        }
        __syncthreads();
    }
    accelerations[thread_index()] = sum;
}

__device__ float logistic_normal(float x) {
    return __fdividef(1, 1 + __expf(-x * (1.5976f + 0.0706f * x * x)));
}

// The price and delta of a call, summed over a ladder of expiries.
KERNEL(256) black_scholes(const float* in, float* out, int steps) {
    float option[4], sums[4] = {};
    load_state(option, in);
    const float spot = 100 + 30 * option[0], strike = 100 + 30 * option[1];
    const float rate = 0.03f + 0.02f * option[2], volatility = 0.3f + 0.2f * option[3];
#pragma unroll 2
    for (int step = 1; step <= steps; step++) {
        const float years = 0.004f * step, deviation = volatility * years * rsqrtf(years);
        const float high = __fdividef(__logf(__fdividef(spot, strike)) + rate * years, deviation) + deviation / 2;
        const float delta = logistic_normal(high), exercised = logistic_normal(high - deviation);
        const float discounted = strike * __expf(-rate * years);
        sums[0] += spot * delta - discounted * exercised;
        sums[1] += delta, sums[2] += exercised, sums[3] += discounted;
    }
    store_state(out, sums);
}

struct Coefficients { float value[32]; };

// Clenshaw's recurrence, with the coefficients read from the constant bank.
KERNEL(128) chebyshev(const float* in, float* out, int steps, Coefficients series) {
    float x[4];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 4; i++) {
            float last = 0, before = 0;
            UNROLLED for (int k = 31; k > 0; k--) {
                const float next = 2 * x[i] * last - before + series.value[k];
                before = last, last = next;
            }
            x[i] = 2 * __saturatef(0.5f + 0.06f * (x[i] * last - before + series.value[0])) - 1;
        }
    store_state(out, x);
}

// A circular filter of 16 taps, applied again and again to 32 samples.
KERNEL(256) fir_filter(const float* in, float* out, int steps, Coefficients taps) {
    float samples[32];
    load_state(samples, in);
    ROLLED for (int step = 0; step < steps; step++) {
        float filtered[32] = {};
        UNROLLED for (int i = 0; i < 32; i++)
            UNROLLED for (int k = 0; k < 16; k++) filtered[i] += taps.value[k] * samples[(i + k) % 32];
        UNROLLED for (int i = 0; i < 32; i++) samples[i] += filtered[i] * 0.002f;
    }
    store_state(out, samples);
}

// A unitary 16-point transform in registers, from decimation in frequency.
KERNEL(128) fft16(const float2* in, float2* out, int steps) {
    constexpr float COSINE[8] = {1, .92387953f, .70710678f, .38268343f, 0, -.38268343f, -.70710678f, -.92387953f};
    constexpr float SINE[8] = {0, .38268343f, .70710678f, .92387953f, 1, .92387953f, .70710678f, .38268343f};
    float2 z[16];
    load_state(z, in);
    ROLLED for (int step = 0; step < steps; step++) {
        UNROLLED for (int half = 8; half; half /= 2)
            UNROLLED for (int i = 0; i < 16; i++) {
                if (i & half) continue;
                const float2 a = z[i], b = z[i + half];
                const float c = COSINE[i % half * 8 / half], s = SINE[i % half * 8 / half];
                z[i] = {a.x + b.x, a.y + b.y};
                z[i + half] = {(a.x - b.x) * c + (a.y - b.y) * s, (a.y - b.y) * c - (a.x - b.x) * s};
            }
        UNROLLED for (int i = 0; i < 16; i++) z[i].x *= 0.25f, z[i].y *= 0.25f;
    }
    store_state(out, z);
}

// A unitary 256-point Walsh-Hadamard transform for each warp, with a twist between rounds.
KERNEL(256) hadamard_shuffle(const float* in, float* out, int steps) {
    float x[8];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++) {
        UNROLLED for (int half = 1; half < 8; half *= 2)
            UNROLLED for (int i = 0; i < 8; i++)
                if (!(i & half)) {
                    const float a = x[i], b = x[i + half];
                    x[i] = a + b, x[i + half] = a - b;
                }
        UNROLLED for (int half = 1; half < 32; half *= 2)
            UNROLLED for (int i = 0; i < 8; i++)
                x[i] = fmaf(x[i], threadIdx.x & half ? -1.f : 1.f, __shfl_xor_sync(ALL_LANES, x[i], half));
        UNROLLED for (int i = 0; i < 8; i++) x[i] *= i % 3 ? 0.0625f : -0.0625f;
    }
    store_state(out, x);
}

__device__ float3 lorenz(float3 p) { return {10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 2.6667f * p.z}; }
__device__ float3 moved(float3 p, float3 slope, float time) {
    return {p.x + time * slope.x, p.y + time * slope.y, p.z + time * slope.z};
}

KERNEL(128) lorenz_rk4(const float3* in, float3* out, int steps) {
    constexpr float DT = 0.005f;
    float3 points[2];
    load_state(points, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (float3& p : points) {
            const float3 a = lorenz(p), b = lorenz(moved(p, a, DT / 2));
            const float3 c = lorenz(moved(p, b, DT / 2)), d = lorenz(moved(p, c, DT));
            p = moved(moved(moved(moved(p, a, DT / 6), b, DT / 3), c, DT / 3), d, DT / 6);
        }
    store_state(out, points);
}

__device__ float4 compose(float4 a, float4 b) {
    return {a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y, a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
            a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w, a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z};
}

KERNEL(128) quaternion_chain(const float4* in, float4* out, int steps) {
    float4 q[6];
    load_state(q, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 6; i++) {
            const float4 p = compose(q[i], q[(i + 3) % 6]);
            const float scale = rsqrtf(p.x * p.x + p.y * p.y + p.z * p.z + p.w * p.w);
            q[i] = {p.x * scale, p.y * scale, p.z * scale, p.w * scale};
        }
    store_state(out, q);
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 750
// A recurrent layer of 16 units, with its weights broadcast from shared memory.
KERNEL(256) tanh_network(const float* in, float* out, int steps) {
    __shared__ float4 weights[16][4];
    reinterpret_cast<float*>(weights)[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    float units[16];
    load_state(units, in);
    ROLLED for (int step = 0; step < steps; step++) {
        float sums[16] = {};
        UNROLLED for (int i = 0; i < 16; i++)
            UNROLLED for (int k = 0; k < 4; k++) {
                const float4 w = weights[(i + step) % 16][k];
                sums[i] += w.x * units[4 * k] + w.y * units[4 * k + 1] +
                           w.z * units[4 * k + 2] + w.w * units[4 * k + 3];
            }
        UNROLLED for (int i = 0; i < 16; i++) asm("tanh.approx.f32 %0, %1;" : "=f"(units[i]) : "f"(sums[i]));
    }
    store_state(out, units);
}
#endif

// Eight pendulums in a ring, each pulled by its neighbour.
KERNEL(128) pendulums(const float2* in, float2* out, int steps) {
    float2 p[8];
    load_state(p, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 8; i++) {
            p[i].y += 0.05f * (0.3f * __cosf(p[(i + 1) % 8].x - p[i].x) - __sinf(p[i].x));
            p[i].x += 0.05f * p[i].y;
        }
    store_state(out, p);
}

// The nearest of `count` centres for each point, by selects.
KERNEL(256) nearest_centre(const float* in, float2* out, int count) {
    float point[8], best = 1e30f;
    int nearest = 0;
    load_state(point, in);
#pragma unroll 4
    for (int centre = 0; centre < count; centre++) {
        float distance = 0;
        UNROLLED for (int i = 0; i < 8; i++) {
            const float gap = point[i] - __ldg(in + centre * 8 + i);
            distance += gap * gap;
        }
        nearest = distance < best ? centre : nearest;
        best = fminf(best, distance);
    }
    out[thread_index()] = {best, float(nearest)};
}

// Quantisation with error feedback, through int, half and bfloat16 in turn.
KERNEL(256) requantize(const float* in, float* out, int steps) {
    float x[8], error[8] = {};
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 8; i++) {
            const float wanted = x[i] + error[i];
            const float coarse = max(-127, min(127, __float2int_rn(wanted * 100))) * 0.01f;
            const float stored = __bfloat162float(__float2bfloat16(__half2float(__float2half(coarse))));
            error[i] = wanted - stored;
            x[i] += 0.001f * error[i];
        }
    store_state(out, x);
}

template <class Pair> __device__ void lattice_filter(const Pair* in, Pair* out, int steps, Pair cosine, Pair sine) {
    Pair x[16];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 32; i++) {
            Pair &a = x[i % 16], &b = x[(i + 5) % 16];
            const Pair turned = __hfma2(a, cosine, __hmul2(b, sine));
            b = __hfma2(b, cosine, __hneg2(__hmul2(a, sine)));
            a = i % 8 ? turned : __lowhigh2highlow(turned);
        }
    store_state(out, x);
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 530
KERNEL(128) half2_lattice(const half2* in, half2* out, int steps) {
    lattice_filter(in, out, steps, __float2half2_rn(0.8f), __float2half2_rn(0.6f));
}
#endif

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
KERNEL(256) bfloat2_lattice(const nv_bfloat162* in, nv_bfloat162* out, int steps) {
    lattice_filter(in, out, steps, __float2bfloat162_rn(0.796875f), __float2bfloat162_rn(0.60546875f));
}
#endif

// The chaotic map x -> 1.8 - x * x in double-double arithmetic.
KERNEL(128) double_double(const double* in, double* out, int steps) {
    double high[4], low[4] = {};
    load_state(high, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 4; i++) {
            const double square = __dmul_rn(high[i], high[i]);
            const double rest = fma(2 * high[i], low[i], fma(high[i], high[i], -square));
            const double sum = __dadd_rn(1.8, -square), tail = ((1.8 - sum) - square) - rest;
            high[i] = sum + tail;
            low[i] = tail - (high[i] - sum);
        }
    store_state(out, high);
}

KERNEL(256) dgemm(const double* a, const double* b, double* c, int depth) {
    tiled_product(a, b, c, depth, 0.0, [](double x, double y, double sum) { return fma(x, y, sum); });
}

// One round of all-pairs shortest paths.
KERNEL(256) min_plus(const float* a, const float* b, float* c, int depth) {
    tiled_product(a, b, c, depth, 1e30f, [](float x, float y, float best) { return fminf(best, x + y); });
}

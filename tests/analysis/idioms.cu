// One line a kernel. Its name starts with the rule that it breaks, or with `fine`.

#define KERNEL(name, type, result) \
    extern "C" __global__ void name(type* data, type n) { type x = data[threadIdx.x]; data[threadIdx.x] = result; }

KERNEL(signed_division_by_2, int, x / 2)
KERNEL(signed_division_by_3, int, x / 3)
KERNEL(signed_division_by_7, int, x / 7)
KERNEL(signed_division_by_10, int, x / 10)
KERNEL(signed_division_by_n, int, x / n)
KERNEL(signed_division_remainder, int, x % 32)
KERNEL(signed_division_wide, long long, x / 16)
KERNEL(fine_unsigned_by_7, unsigned, x / 7)
KERNEL(fine_unsigned_by_n, unsigned, x / n)
KERNEL(fine_shift, int, x >> 3)
KERNEL(fine_rotate, unsigned, (x << 5 | x >> 27) + n)
KERNEL(fine_sign_extension, int, data[x + n])
KERNEL(accidental_fp64_product, float, x * 0.1 + n)
KERNEL(accidental_fp64_quotient, float, x / 3.1)
KERNEL(accidental_fp64_comparison, float, x > 0.1 ? x : n)
KERNEL(accidental_fp64_function, float, exp(x * 0.3))
KERNEL(fine_float_literal, float, x * 0.1f + n)
KERNEL(fine_doubles, double, x * 0.1 + n)
KERNEL(fine_exact_product, float, (double)x * n + x)

extern "C" __global__ void fine_double_sum(float* data, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += data[i] * 0.1;
    data[threadIdx.x] = sum;
}

extern "C" __global__ void fine_double_parameter(float* data, double scale) { data[threadIdx.x] *= scale + 0.1; }

// Hashes, ciphers and other integer arithmetic. No address or branch depends on a computed value.
#include "common.cuh"

__device__ uint32_t rotate(uint32_t x, int left) { return __funnelshift_l(x, x, left); }
__device__ uint64_t rotate(uint64_t x, int left) { return x << left | x >> (64 - left); }

// SHA-256's compression function, chained; the round constants are a Weyl sequence.
KERNEL(128) sha256_rounds(const uint32_t* in, uint32_t* out, int steps) {
    uint32_t w[16], h[8];
    load_state(w, in);
    UNROLLED for (int i = 0; i < 8; i++) h[i] = w[i] ^ w[i + 8];
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int t = 0; t < 32; t++) {
            auto at = [&](int i) -> uint32_t& { return h[(i - t + 32) % 8]; };
            const uint32_t a = at(0), e = at(4), early = w[(t + 1) % 16], late = w[(t + 14) % 16];
            const uint32_t sum = at(7) + (rotate(e, 26) ^ rotate(e, 21) ^ rotate(e, 7)) + (e & at(5) ^ ~e & at(6)) +
                                 0x9e3779b9u * (t + 1) + w[t % 16];
            at(3) += sum;
            at(7) = sum + (rotate(a, 30) ^ rotate(a, 19) ^ rotate(a, 10)) + (a & at(1) ^ a & at(2) ^ at(1) & at(2));
            w[t % 16] += (rotate(early, 25) ^ rotate(early, 14) ^ early >> 3) + w[(t + 9) % 16] +
                         (rotate(late, 15) ^ rotate(late, 13) ^ late >> 10);
        }
    UNROLLED for (int i = 0; i < 8; i++) w[i] += h[i];
    store_state(out, w);
}

__device__ void quarter_round(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
    a += b, d = rotate(d ^ a, 16), c += d, b = rotate(b ^ c, 12);
    a += b, d = rotate(d ^ a, 8), c += d, b = rotate(b ^ c, 7);
}

KERNEL(256) chacha(const uint32_t* in, uint32_t* out, int steps) {
    uint32_t x[16];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int slant = 0; slant < 2; slant++)
            UNROLLED for (int i = 0; i < 4; i++)
                quarter_round(x[i], x[4 + (i + slant) % 4], x[8 + (i + 2 * slant) % 4], x[12 + (i + 3 * slant) % 4]);
    store_state(out, x);
}

KERNEL(128) philox(const uint4* in, uint4* out, int steps) {
    uint4 counters[2];
    load_state(counters, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (uint4& c : counters)
            UNROLLED for (uint32_t round = 0; round < 10; round++) {
                const uint64_t p = uint64_t(c.x) * 0xd2511f53u, q = uint64_t(c.z) * 0xcd9e8d57u;
                c = {uint32_t(q >> 32) ^ c.y ^ (step + round * 0x9e3779b9u), uint32_t(q),
                     uint32_t(p >> 32) ^ c.w ^ round * 0xbb67ae85u, uint32_t(p)};
            }
    store_state(out, counters);
}

KERNEL(256) multiply_shift_hash(const uint64_t* in, uint64_t* out, int steps) {
    uint64_t x[6];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (uint64_t& z : x) {
            z += 0x9e3779b97f4a7c15;
            z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
            z = (z ^ z >> 27) * 0x94d049bb133111eb;
            z ^= z >> 31;
        }
    store_state(out, x);
}

KERNEL(128) sip_rounds(const uint64_t* in, uint64_t* out, int steps) {
    uint64_t v[4];
    load_state(v, in);
#pragma unroll 4
    for (int step = 0; step < steps; step++) {
        v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
        v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
    }
    store_state(out, v);
}

// The Keccak permutation's round, with its 25 lanes of 64 bits in registers.
KERNEL(128) keccak_rounds(const uint64_t* in, uint64_t* out, int steps) {
    uint64_t a[25];
    load_state(a, in);
    ROLLED for (int step = 0; step < steps; step++) {
        uint64_t parity[5] = {}, b[25];
        UNROLLED for (int i = 0; i < 25; i++) parity[i % 5] ^= a[i];
        UNROLLED for (int i = 0; i < 25; i++) a[i] ^= parity[(i + 4) % 5] ^ rotate(parity[(i + 1) % 5], 1);
        b[0] = a[0];
        UNROLLED for (int t = 0, x = 1, y = 0; t < 24; t++) {
            const int next = (2 * x + 3 * y) % 5;
            b[y + 5 * next] = rotate(a[x + 5 * y], (t + 1) * (t + 2) / 2 % 64);
            x = y, y = next;
        }
        UNROLLED for (int i = 0; i < 25; i++) a[i] = b[i] ^ ~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5];
        a[0] ^= step;
    }
    store_state(out, a);
}

// A 256 by 256 bit product, folded back to 256 bits as for the prime 2^255 - 19.
KERNEL(128) big_multiply(const uint64_t* in, uint64_t* out, int steps) {
    using Wide = unsigned __int128;
    uint64_t x[8];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++) {
        uint64_t product[8] = {};
        UNROLLED for (int i = 0; i < 4; i++) {
            Wide carry = 0;
            UNROLLED for (int j = 0; j < 4; j++) {
                carry = Wide(x[i]) * x[4 + j] + product[i + j] + (carry >> 64);
                product[i + j] = carry;
            }
            product[i + 4] = carry >> 64;
        }
        Wide carry = 0;
        UNROLLED for (int i = 0; i < 4; i++) x[i] = carry = Wide(product[i + 4]) * 38 + product[i] + (carry >> 64);
        x[0] += 38 * uint64_t(carry >> 64);
    }
    store_state(out, x);
}

// The butterflies of a number-theoretic transform, with Montgomery's reduction.
KERNEL(256) ntt_butterflies(const uint32_t* in, uint32_t* out, int steps) {
    constexpr uint32_t PRIME = 998244353, NEGATED_INVERSE = 998244351;
    auto reduced = [](uint32_t x) { return min(x, x - PRIME); };
    uint32_t x[16];
    load_state(x, in);
    UNROLLED for (uint32_t& value : x) value %= PRIME;
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int half = 8; half; half /= 2)
            UNROLLED for (int i = 0; i < 16; i++) {
                if (i & half) continue;
                const uint64_t wide = uint64_t(x[i + half]) * (15311432u * (i + half) + 3);
                const uint32_t turned = reduced((wide + uint64_t(uint32_t(wide) * NEGATED_INVERSE) * PRIME) >> 32);
                x[i + half] = reduced(x[i] + PRIME - turned);
                x[i] = reduced(x[i] + turned);
            }
    store_state(out, x);
}

#if __CUDACC_VER_MAJOR__ < 12
__device__ int __viaddmax_s32_relu(int a, int b, int c) { return max(max(a + b, c), 0); }
#endif

// The best local alignment of 16 symbols against a generated stream, on Hopper's min and max instructions.
KERNEL(128) smith_waterman(const int* in, int* out, int steps) {
    int query[16], row[16] = {}, total[16] = {};
    load_state(query, in);
    uint32_t stream = query[0];
    ROLLED for (int step = 0; step < steps; step++) {
        stream = stream * 1664525 + 1013904223;
        int diagonal = 0, left = 0;
        UNROLLED for (int i = 0; i < 16; i++) {
            const int score = (query[i] & 3) == stream >> 30 ? 3 : -2;
            left = __viaddmax_s32_relu(diagonal, score, max(left, row[i]) - 2);
            diagonal = row[i], row[i] = left, total[i] += left;
        }
    }
    store_state(out, total);
}

// A bitonic network over 16 keys, which are scrambled again after each sort.
KERNEL(256) sorting_network(const uint32_t* in, uint32_t* out, int steps) {
    uint32_t keys[16];
    load_state(keys, in);
    ROLLED for (int step = 0; step < steps; step++) {
        UNROLLED for (uint32_t& key : keys) key = key * 2654435761u + step;
        UNROLLED for (int level = 1; level <= 4; level++)
            UNROLLED for (int bit = 3; bit >= 0; bit--)
                UNROLLED for (int i = 0; i < 16; i++) {
                    const int other = i ^ 1 << bit;
                    if (bit >= level || other < i) continue;
                    const uint32_t low = min(keys[i], keys[other]), high = max(keys[i], keys[other]);
                    keys[i] = i >> level & 1 ? high : low;
                    keys[other] = i >> level & 1 ? low : high;
                }
    }
    store_state(out, keys);
}

KERNEL(128) bit_permutations(const uint32_t* in, uint32_t* out, int steps) {
    uint32_t x[8];
    load_state(x, in);
    ROLLED for (int step = 0; step < steps; step++)
        UNROLLED for (int i = 0; i < 8; i++) {
            const uint32_t other = x[(i + 3) % 8];
            const uint32_t mixed = __byte_perm(__brev(other), other, 0x6143) + __clz(other) + __popc(other >> 3);
            x[i] = __funnelshift_l(x[i], x[i], other) + mixed;
        }
    store_state(out, x);
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 610
KERNEL(256) dp4a_product(const int* a, const int* b, int* c, int depth) {
    tiled_product(a, b, c, depth, 0, [](int x, int y, int sum) { return __dp4a(x, y, sum); });
}
#endif

KERNEL(256) hamming_distances(const int* a, const int* b, int* c, int depth) {
    tiled_product(a, b, c, depth, 0, [](int x, int y, int sum) { return sum + __popc(x ^ y); });
}

KERNEL(256) absolute_differences(const int* a, const int* b, int* c, int depth) {
    tiled_product(a, b, c, depth, 0, [](int x, int y, int sum) { return sum + int(__vsadu4(x, y)); });
}

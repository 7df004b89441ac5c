// The asynchronous units of sm_90a: wgmma, the bulk copy engine (TMA) and mbarriers.
#include "common.cuh"

struct alignas(64) TensorMap { char opaque[128]; };

struct Barrier {
    uint64_t state;

    __device__ void start(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    __device__ void expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     ::"r"(shared_address(this)), "r"(bytes) : "memory");
    }
    // A phase that never ends is a crash and not a hang.
    __device__ void wait(int parity) {
        uint32_t done = 0;
        ROLLED for (int spin = 0; !done; spin++) {
            if (spin == 1 << 18) __trap();
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(shared_address(this)), "r"(parity)
                         : "memory");
        }
    }
};

__device__ void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ void load_box(void* to, const TensorMap& map, int column, int row, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(to)), "l"(&map), "r"(column), "r"(row), "r"(shared_address(&barrier))
                 : "memory");
}

// 64 by 64 boxes in and out through tensor maps.
KERNEL(256) tma_transpose(const __grid_constant__ TensorMap in, const __grid_constant__ TensorMap out) {
    __shared__ alignas(128) float before[64][64], after[64][64];
    __shared__ Barrier full;
    if (threadIdx.x == 0) {
        full.start(1), fence_async_proxy();
        full.expect(sizeof before);
        load_box(before, in, blockIdx.x * 64, blockIdx.y * 64, full);
    }
    __syncthreads();
    full.wait(0);
    // Walking along diagonals keeps both the load and the store free of bank conflicts.
    UNROLLED for (int i = 0; i < 16; i++) {
        const int x = threadIdx.x % 64, y = (x + threadIdx.x / 64 + 4 * i) % 64;
        after[x][y] = before[y][x];
    }
    fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
                     "cp.async.bulk.commit_group;\n"
                     "cp.async.bulk.wait_group 0;"
                     ::"l"(&out), "r"(blockIdx.y * 64), "r"(blockIdx.x * 64), "r"(shared_address(after))
                     : "memory");
}

// Each block sums the squares of `chunks` pieces of 4 KB, which plain bulk copies bring three ahead.
KERNEL(256) bulk_copy_norms(const float4* in, float* out, int chunks) {
    __shared__ alignas(128) float4 stages[4][256];
    __shared__ Barrier full[4];
    auto fetch = [&](int chunk) {
        if (threadIdx.x != 0 || chunk >= chunks) return;
        full[chunk % 4].expect(4096);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 4096, [%2];"
                     ::"r"(shared_address(stages[chunk % 4])), "l"(in + (blockIdx.x * chunks + chunk) * 256),
                     "r"(shared_address(&full[chunk % 4]))
                     : "memory");
    };
    if (threadIdx.x < 4) full[threadIdx.x].start(1), fence_async_proxy();
    __syncthreads();
    fetch(0), fetch(1), fetch(2);
    float sum = 0;
    ROLLED for (int chunk = 0; chunk < chunks; chunk++) {
        fetch(chunk + 3);
        full[chunk % 4].wait(chunk / 4 % 2);
        const float4 x = stages[chunk % 4][threadIdx.x];
        sum += x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
        __syncthreads();
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// Rows of 128 bytes with the 128-byte swizzle, so groups of eight rows are 1,024 bytes apart.
__device__ uint64_t describe(const void* tile) {
    return shared_address(tile) >> 4 & 0x3fff | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS(d) FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12), FOUR(d, 16), FOUR(d, 20), FOUR(d, 24), FOUR(d, 28)
#define WGMMA(form)                                                                       \
    "wgmma.mma_async.sync.aligned." form " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13," \
    "%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "

__device__ void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> __device__ void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}
// Keeps the compiler from touching the sums on the wrong side of a wait.
__device__ void pin(float (&sums)[32]) { asm volatile("" : SUMS(sums)::"memory"); }

// One warpgroup's 64 by 64 sums.
__device__ void store_sums(float* c, int width, const float (&sums)[32]) {
    const int lane = threadIdx.x % 32;
    c += (threadIdx.x / 32 % 4 * 16 + lane / 4) * width + lane % 4 * 2;
    UNROLLED for (int i = 0; i < 32; i += 2)
        *reinterpret_cast<float2*>(c + i / 2 % 2 * 8 * width + i / 4 * 8) = {sums[i], sums[i + 1]};
}

// c = a * transpose(b) for halves, with a's fragments in registers and b swizzled by ordinary stores.
KERNEL(128) wgmma_registers(const uint32_t* a, const uint4* b, float* c, int depth) {
    __shared__ alignas(1024) uint4 tile[64][8];
    const int lane = threadIdx.x % 32;
    a += (blockIdx.y * 64 + threadIdx.x / 32 * 16 + lane / 4) * (depth / 2) + lane % 4;
    float sums[32] = {};
    ROLLED for (int base = 0; base < depth; base += 64) {
        uint32_t x[4][4];
        UNROLLED for (int i = 0; i < 16; i++) x[i / 4][i % 4] = a[i % 2 * 4 * depth + base / 2 + i / 2 * 4];
        UNROLLED for (int i = 0; i < 4; i++) {
            const int row = threadIdx.x / 8 + 16 * i, piece = threadIdx.x % 8;
            tile[row][piece ^ row % 8] = b[((blockIdx.x * 64 + row) * depth + base) / 8 + piece];
        }
        fence_async_proxy();
        __syncthreads();
        pin(sums), wgmma_begin();
        UNROLLED for (int k = 0; k < 4; k++)
            asm volatile(WGMMA("m64n64k16.f32.f16.f16") "{%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
                         : SUMS(sums)
                         : "r"(x[k][0]), "r"(x[k][1]), "r"(x[k][2]), "r"(x[k][3]), "l"(describe(tile) + 2 * k));
        wgmma_commit(), wgmma_wait<0>(), pin(sums);
        __syncthreads();
    }
    store_sums(c + blockIdx.y * 64 * gridDim.x * 64 + blockIdx.x * 64, gridDim.x * 64, sums);
}

// A ring of stages, each 128 rows of 128 bytes from a and from b. Warpgroup 0 fills it and two others empty it.
struct Ring {
    static constexpr int STAGES = 4;
    char a[STAGES][128][128], b[STAGES][128][128];
    Barrier full[STAGES], empty[STAGES];

    __device__ static Ring& start() {
        extern __shared__ __align__(1024) char dynamic_shared[];
        Ring& ring = *reinterpret_cast<Ring*>(dynamic_shared);
        if (threadIdx.x < STAGES) ring.full[threadIdx.x].start(1), ring.empty[threadIdx.x].start(256);
        fence_async_proxy();
        __syncthreads();
        return ring;
    }

    __device__ void produce(const TensorMap& a_map, const TensorMap& b_map, int depth, int stage_depth) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x != 0) return;
        ROLLED for (int step = 0; step < depth / stage_depth; step++) {
            const int stage = step % STAGES;
            empty[stage].wait((step / STAGES + 1) % 2);
            full[stage].expect(sizeof a[0] + sizeof b[0]);
            load_box(a[stage], a_map, step * stage_depth, blockIdx.y * 128, full[stage]);
            load_box(b[stage], b_map, step * stage_depth, blockIdx.x * 128, full[stage]);
        }
    }
};

__device__ void store_tile(float* c, const float (&sums)[2][32]) {
    const int width = gridDim.x * 128;
    c += (blockIdx.y * 128 + (threadIdx.x / 128 - 1) * 64) * width + blockIdx.x * 128;
    store_sums(c, width, sums[0]), store_sums(c + 64, width, sums[1]);
}

#define SPECIALIZED extern "C" __global__ void __launch_bounds__(384, 1)

// One group of wgmmas is always in flight, across the loop's back edge.
SPECIALIZED wgmma_specialized(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                              float* c, int depth) {
    Ring& ring = Ring::start();
    if (threadIdx.x < 128) {
        ring.produce(a, b, depth, 64);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        float sums[2][32] = {};
        pin(sums[0]), pin(sums[1]);
        ROLLED for (int step = 0; step < depth / 64; step++) {
            const int stage = step % Ring::STAGES;
            ring.full[stage].wait(step / Ring::STAGES % 2);
            wgmma_begin();
            UNROLLED for (int i = 0; i < 8; i++)
                asm volatile(WGMMA("m64n64k16.f32.f16.f16") "%32, %33, 1, 1, 1, 0, 0;"
                             : SUMS(sums[i % 2])
                             : "l"(describe(ring.a[stage][(threadIdx.x / 128 - 1) * 64]) + i / 2 * 2),
                               "l"(describe(ring.b[stage][i % 2 * 64]) + i / 2 * 2));
            wgmma_commit(), wgmma_wait<1>();
            if (step > 0) ring.empty[(step - 1) % Ring::STAGES].arrive();
        }
        wgmma_wait<0>(), pin(sums[0]), pin(sums[1]);
        store_tile(c, sums);
    }
}

// FP8 with a scale for every 128 of the depth, which FFMAs apply between the wgmmas.
SPECIALIZED wgmma_fp8_scaled(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                             float* c, int depth, const float* scales) {
    Ring& ring = Ring::start();
    if (threadIdx.x < 128) {
        ring.produce(a, b, depth, 128);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        float sums[2][32] = {}, part[2][32] = {};
        ROLLED for (int step = 0; step < depth / 128; step++) {
            const int stage = step % Ring::STAGES;
            const float scale = scales[step];
            ring.full[stage].wait(step / Ring::STAGES % 2);
            pin(part[0]), pin(part[1]), wgmma_begin();
            UNROLLED for (int i = 0; i < 8; i++)
                asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %34, 0;\n"
                             WGMMA("m64n64k32.f32.e4m3.e4m3") "%32, %33, adds, 1, 1; }"
                             : SUMS(part[i % 2])
                             : "l"(describe(ring.a[stage][(threadIdx.x / 128 - 1) * 64]) + i / 2 * 2),
                               "l"(describe(ring.b[stage][i % 2 * 64]) + i / 2 * 2), "r"(i / 2));
            wgmma_commit(), wgmma_wait<0>(), pin(part[0]), pin(part[1]);
            ring.empty[stage].arrive();
            UNROLLED for (int i = 0; i < 64; i++) sums[i / 32][i % 32] += scale * part[i / 32][i % 32];
        }
        store_tile(c, sums);
    }
}

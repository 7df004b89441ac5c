// Loads and stores of tensor memory, with the waits that PTX asks for and without them.
#define ASM(text) asm volatile(text ::: "memory");
#define LOAD(v, at) asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0,%1,%2,%3}, [%4];" \
    : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]) : "r"(at) : "memory");
#define STORE(at, v) asm volatile("tcgen05.st.sync.aligned.32x32b.x4.b32 [%4], {%0,%1,%2,%3};" \
    :: "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3]), "r"(at) : "memory");
#define ARRIVE asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(barrier) : "memory");
#define MULTIPLY asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; " \
    "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %0, p; }" :: "r"(t), "l"(tile) : "memory");
#define LOADED ASM("tcgen05.wait::ld.sync.aligned;")
#define STORED ASM("tcgen05.wait::st.sync.aligned;")
#define KERNEL(name, body) \
    extern "C" __global__ void name(uint4* out, unsigned t, unsigned barrier, unsigned long long tile) { \
        unsigned v[4] = {t, barrier, threadIdx.x, 1}, w[4] = {2, 3, t, threadIdx.x}; \
        body; \
        out[threadIdx.x] = {v[0] + w[0], v[1] + w[1], v[2] + w[2], v[3] + w[3]}; \
    }

KERNEL(loads_then_arrival, LOAD(v, t) LOAD(w, t + 4) LOADED ARRIVE)
KERNEL(load_then_barrier, LOAD(v, t) LOADED __syncthreads())
KERNEL(load_then_store, LOAD(v, t) LOADED STORE(t, w) STORED)
KERNEL(load_then_product, LOAD(v, t) LOADED MULTIPLY)
KERNEL(store_then_arrival, STORE(t, v) STORED ARRIVE)
KERNEL(store_then_load, STORE(t, w) STORED LOAD(v, t) LOADED)
KERNEL(store_then_product, STORE(t, v) STORED MULTIPLY)
KERNEL(store_then_new_values, STORE(t, v) STORED __syncthreads(); v[0] = v[2] = clock(); STORE(t, v) STORED)
KERNEL(other_columns, LOAD(v, t) STORE(t + 4, w) STORED LOADED)

KERNEL(early_arrival_after_load, LOAD(v, t) ARRIVE LOADED)
KERNEL(early_arrival_after_store, STORE(t, v) ARRIVE STORED)
KERNEL(early_store, LOAD(v, t) STORE(t + 2, w) STORED LOADED)
KERNEL(early_load, STORE(t, w) LOAD(v, t) STORED LOADED)
KERNEL(early_product, STORE(t, v) MULTIPLY)

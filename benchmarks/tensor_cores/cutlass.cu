// CUTLASS's matrix products. Build it with -DPRODUCT=NAME; `describe` gives the parameters and the shape of a launch.
#include <cstring>
#include <cute/tensor.hpp>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cutlass;
using Row = layout::RowMajor;
using Column = layout::ColumnMajor;

struct Description {
    const char* kernel;
    int grid[3], block, cluster, shared_memory, size;
    alignas(64) char parameters[4096];
};

template <class Parameters>
void fill(Description& to, const void* kernel, dim3 grid, int block, int cluster, int shared, const Parameters& from) {
    to = {nullptr, {int(grid.x), int(grid.y), int(grid.z)}, block, cluster, shared, sizeof from, {}};
    cudaFuncGetName(&to.kernel, kernel);
    std::memcpy(to.parameters, &from, sizeof from);
}

template <class Element, int M, int N, int K, class Schedule, class EpilogueSchedule>
void hopper(Description& to, void* a, void* b, void* c, int side, int depth) {
    using Tile = cute::Shape<cute::Int<M>, cute::Int<N>, cute::Int<K>>;
    using Pair = cute::Shape<cute::_2, cute::_1, cute::_1>;
    constexpr int ALIGNMENT = 16 / sizeof(Element);
    using Epilogue = typename epilogue::collective::CollectiveBuilder<
        arch::Sm90, arch::OpClassTensorOp, Tile, Pair, epilogue::collective::EpilogueTileAuto, float, float, void, Row,
        8, half_t, Row, 8, EpilogueSchedule>::CollectiveOp;
    using MainLoop = typename gemm::collective::CollectiveBuilder<
        arch::Sm90, arch::OpClassTensorOp, Element, Row, ALIGNMENT, Element, Column, ALIGNMENT, float, Tile, Pair,
        gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>, Schedule>::CollectiveOp;
    using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, MainLoop, Epilogue>;
    const auto rows_of = [](int64_t width) { return cute::make_stride(width, cute::_1{}, int64_t{0}); };
    typename Kernel::Arguments arguments{
        gemm::GemmUniversalMode::kGemm,
        {side, side, depth},
        {static_cast<Element*>(a), rows_of(depth), static_cast<Element*>(b), rows_of(depth)},
        {{1, 0}, nullptr, rows_of(side), static_cast<half_t*>(c), rows_of(side)}};
    arguments.hw_info.sm_count = KernelHardwareInfo::query_device_multiprocessor_count();
    const auto parameters = Kernel::to_underlying_arguments(arguments, nullptr);
    fill(to, reinterpret_cast<const void*>(device_kernel<Kernel>), Kernel::get_grid_shape(parameters),
         Kernel::MaxThreadsPerBlock, 2, Kernel::SharedStorageSize, parameters);
}

template <class Element, int K, int STEP>
void ampere(Description& to, void* a, void* b, void* c, int side, int depth) {
    using Kernel = typename gemm::device::Gemm<Element, Row, Element, Column, float, Row, float, arch::OpClassTensorOp,
                                               arch::Sm80, gemm::GemmShape<128, 128, K>, gemm::GemmShape<64, 64, K>,
                                               gemm::GemmShape<16, 8, STEP>>::GemmKernel;
    const TensorRef<float, Row> result(static_cast<float*>(c), side);
    const typename Kernel::Params parameters({side, side, depth}, {side / 128, side / 128, 1},
                                             {static_cast<Element*>(a), depth}, {static_cast<Element*>(b), depth},
                                             result, result, {1, 0});
    fill(to, reinterpret_cast<const void*>(cutlass::Kernel<Kernel>), dim3(side / 128, side / 128),
         Kernel::kThreadCount, 0, sizeof(typename Kernel::SharedStorage), parameters);
}

#define COOPERATIVE gemm::KernelTmaWarpSpecializedCooperative, epilogue::TmaWarpSpecializedCooperative
#define PINGPONG gemm::KernelTmaWarpSpecializedPingpong, epilogue::TmaWarpSpecialized

#define PRODUCT_cooperative hopper<half_t, 128, 256, 64, COOPERATIVE>
#define PRODUCT_fp8 hopper<float_e4m3_t, 128, 128, 128, COOPERATIVE>
#define PRODUCT_square hopper<half_t, 128, 128, 64, COOPERATIVE>
#define PRODUCT_pingpong hopper<half_t, 64, 256, 64, PINGPONG>
#define PRODUCT_mma_half ampere<half_t, 32, 16>
#define PRODUCT_mma_tf32 ampere<tfloat32_t, 16, 8>
#define PRODUCT_mma_deep ampere<half_t, 64, 16>
#define JOIN(a, b) a##b
#define NAMED(name) JOIN(PRODUCT_, name)

extern "C" void describe(Description* to, void* a, void* b, void* c, int side, int depth) {
    NAMED(PRODUCT)(*to, a, b, c, side, depth);
}

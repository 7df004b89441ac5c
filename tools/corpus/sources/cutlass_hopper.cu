// A warp-specialised CUTLASS product: TMA loads multicast over a cluster, wgmma and setmaxnreg.
// Compiled to be read, never run.
#include <cute/tensor.hpp>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cutlass;
using Row = layout::RowMajor;
using BlockTile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using BlockPair = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, BlockTile, BlockPair, epilogue::collective::EpilogueTileAuto, float, float,
    half_t, Row, 8, half_t, Row, 8, epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using MainLoop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, half_t, Row, 8, half_t, layout::ColumnMajor, 8, float, BlockTile, BlockPair,
    gemm::collective::StageCount<4>, gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using HopperGemm = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, MainLoop, Epilogue>;

const void* instantiate() { return reinterpret_cast<const void*>(device_kernel<HopperGemm>); }

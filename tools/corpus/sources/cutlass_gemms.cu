// CUTLASS's matrix products for Turing, Ampere and Ada. Compiled to be read, never run.
#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using Row = layout::RowMajor;
using Column = layout::ColumnMajor;
template <int M, int N, int K>
using Shape = gemm::GemmShape<M, N, K>;

template <class Element, class Sum, class Arch, int Depth, class Instruction>
using TensorGemm = gemm::device::Gemm<Element, Row, Element, Column, Sum, Row, Sum, arch::OpClassTensorOp, Arch,
                                      Shape<128, 128, Depth>, Shape<64, 64, Depth>, Instruction>;

#define INSTANTIATE(...) \
    template __global__ void cutlass::Kernel<__VA_ARGS__::GemmKernel>(__VA_ARGS__::GemmKernel::Params)

INSTANTIATE(gemm::device::Gemm<float, Row, float, Row, float, Row>);
#if __CUDA_ARCH__ < 800
INSTANTIATE(TensorGemm<half_t, float, arch::Sm75, 32, Shape<16, 8, 8>>);
INSTANTIATE(TensorGemm<int8_t, int, arch::Sm75, 64, Shape<8, 8, 16>>);
#else
INSTANTIATE(TensorGemm<half_t, float, arch::Sm80, 32, Shape<16, 8, 16>>);
INSTANTIATE(TensorGemm<int8_t, int, arch::Sm80, 64, Shape<16, 8, 32>>);
INSTANTIATE(TensorGemm<tfloat32_t, float, arch::Sm80, 16, Shape<16, 8, 8>>);
#endif
#if __CUDA_ARCH__ >= 890
INSTANTIATE(TensorGemm<float_e4m3_t, float, arch::Sm89, 64, Shape<16, 8, 32>>);
#endif

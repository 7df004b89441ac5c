"""`sassmith.kernels.sgemm`."""

from __future__ import annotations

import sys
from numbers import Real
from typing import Any, TypeVar

from sassmith.diagnostics import SassmithError
from sassmith.kernels.gemm.calls import multiply

Array = TypeVar("Array")
_NUMBER = (int, float, Real)  # the first two are much quicker to test


def sgemm(
    a: Array,
    b: Array,
    out: Array | None = None,
    alpha: float = 1,
    beta: float = 0,
    *,
    tensor_cores: bool = False,
) -> Array:
    """`alpha * a @ b + beta * out` with FP32's accuracy, on the current stream of PyTorch or CuPy.

    The arrays are matrices or batches of them, with any strides. With a `beta` of zero, `out` is not read.
    `tensor_cores` lets them take the work for which they are both faster and as accurate.
    """
    if not (isinstance(alpha, _NUMBER) and isinstance(beta, _NUMBER)):
        raise SassmithError(f"alpha and beta are real numbers, not {alpha!r} and {beta!r}")
    if out is None and beta:
        raise SassmithError(f"beta is {beta}, but there is no out for it to scale")
    compute = multiply
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(a, torch.Tensor) and _is_watched(torch, a, b, out):
        from sassmith.kernels.gemm import torch_operator

        compute = torch_operator.record
    product: Array = compute(a, b, out, float(alpha), float(beta), bool(tensor_cores))
    return product


def _is_watched(torch: Any, a: Any, b: Any, out: Any) -> bool:
    """Whether PyTorch must see the product. Its dispatcher takes longer than all the rest of a call."""
    if torch.compiler.is_compiling():
        return True
    if torch.autograd.forward_ad._current_level >= 0:
        raise SassmithError("sgemm has no forward-mode derivative; call it outside dual_level and jvp")
    is_tracked = a.requires_grad or getattr(b, "requires_grad", False) or getattr(out, "requires_grad", False)
    if is_tracked and torch.is_grad_enabled():
        return True
    # A mode of the dispatcher, such as that of fake tensors, and the JIT's tracer each record operators.
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())

"""`torch.ops.sassmith.sgemm`, through which autograd and `torch.compile` see the product.

Importing this module imports PyTorch and registers the operator.
"""

from __future__ import annotations

from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

from sassmith.diagnostics import SassmithError
from sassmith.kernels.gemm import calls
from sassmith.kernels.gemm.layouts import shape_of_product

_SCHEMA = (
    "(Tensor a, Tensor b, Tensor? c=None, float alpha=1., float beta=0., bool tensor_cores=False) -> Tensor"
)


def record(a: Any, b: Any, out: Any, alpha: float, beta: float, tensor_cores: bool) -> Any:
    """`sgemm` as PyTorch's own operations. The operator changes no tensor, so `out` takes a copy."""
    for what, array in (("b", b), ("out", a if out is None else out)):
        if not isinstance(array, torch.Tensor):
            raise SassmithError(f"a is of PyTorch and {what} is not; pass arrays of one kind")
    product = torch.ops.sassmith.sgemm(a, b, out if beta else None, alpha, beta, tensor_cores)
    if out is None:
        return product
    if out.shape != product.shape or out.dtype != product.dtype or out.device != product.device:
        raise SassmithError(
            f"the product is float32 of shape {tuple(product.shape)} on {product.device}, "
            f"and out {out.dtype} of shape {tuple(out.shape)} on {out.device}"
        )
    return out.copy_(product)


def _compute(
    a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 0, tensor_cores: bool = False
) -> Any:
    if c is None:
        return calls.multiply(a, b, None, alpha, 0.0, tensor_cores)
    return calls.multiply(a, b, c.clone(memory_format=torch.contiguous_format), alpha, beta, tensor_cores)


def _describe(a: Any, b: Any, *_: object, **__: object) -> Any:
    return a.new_empty(shape_of_product(tuple(a.shape), tuple(b.shape)))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, c, ctx.alpha, ctx.beta, ctx.tensor_cores = inputs
    ctx.shapes, ctx.adds = (a.shape, b.shape), c is not None and c.requires_grad
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def _differentiate(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    def product(x: Any, y: Any, shape: Any) -> Any:
        if gradient.dim() == 3 and (len(shape) == 2 or shape[0] != gradient.shape[0]):
            # The operand was shared by a batch. The sum over that batch is part of the product's depth.
            x, y = x.transpose(0, 1).flatten(1), y.flatten(0, 1)
        return torch.ops.sassmith.sgemm(x, y, None, ctx.alpha, 0.0, ctx.tensor_cores).reshape(shape)

    def batched(operand: Any) -> Any:
        return operand.expand(*gradient.shape[:-2], *operand.shape[-2:]).mT

    a, b = ctx.saved_tensors
    return (
        None if b is None else product(gradient, batched(b), ctx.shapes[0]),
        None if a is None else product(batched(a), gradient, ctx.shapes[1]),
        ctx.beta * gradient if ctx.adds else None,
        None,
        None,
        None,
    )


_operator = torch.library.custom_op("sassmith::sgemm", _compute, mutates_args=(), schema=_SCHEMA)
_operator.register_fake(_describe)
_operator.register_autograd(_differentiate, setup_context=_save)

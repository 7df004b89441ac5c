"""The PyTorch operator. PyTorch's own product stands in for the launches, so no GPU is needed."""

import pytest

import sassmith
from sassmith.kernels import sgemm
from sassmith.kernels.gemm import calls

torch = pytest.importorskip("torch")
SHAPES = [
    ((3, 4), (4, 5)),
    ((2, 3, 4), (2, 4, 5)),
    ((2, 3, 4), (4, 5)),
    ((1, 3, 4), (2, 4, 5)),
    ((3, 4), (1, 4, 5)),
]


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    seen = []

    def multiply(a, b, out, alpha, beta, tensor_cores):
        seen.append(tensor_cores)
        return alpha * (a @ b) if out is None else out.mul_(beta).add_(a @ b, alpha=alpha)

    monkeypatch.setattr(calls, "multiply", multiply)
    torch.manual_seed(0)
    return seen


def operands(shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("shapes", SHAPES)
def test_first_and_second_derivatives_agree_with_differences(shapes):
    a, b = operands(shapes)
    inputs = a, b, *operands([(a @ b).shape])

    def product(a, b, c):
        return sgemm(a, b, c.clone(), 2, -3)

    assert torch.autograd.gradcheck(product, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(product, inputs, fast_mode=True)


def test_backward_makes_only_the_products_that_it_needs_and_on_the_same_cores(launches):
    a, b = operands(SHAPES[0])
    sgemm(a.detach(), b, tensor_cores=True).sum().backward()
    assert launches == [True, True]


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_compiles_as_one_graph(dynamic):
    def layers(a, b, out):
        return sgemm(sgemm(a, b, tensor_cores=True).relu(), b.mT, out, 2, 0.5).sum()

    a, b = operands(SHAPES[2])
    out = torch.ones_like(a)
    expected = 2 * (a @ b).relu() @ b.mT + 0.5
    loss = torch.compile(layers, backend="aot_eager", fullgraph=True, dynamic=dynamic)(a, b, out)
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, (a, b)), torch.autograd.grad(expected.sum(), (a, b)))


def test_a_tracer_records_the_operator():
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda a, b: sgemm(a, b), tracing_mode="fake")(torch.ones(3, 4), torch.ones(4, 5))
    assert "sassmith.sgemm" in graph.code


def test_a_tangent_is_not_dropped_silently():
    with pytest.raises(sassmith.SassmithError, match="forward-mode"):
        torch.func.jvp(lambda a: sgemm(a, a), (torch.ones(2, 2),), (torch.ones(2, 2),))


def test_an_out_is_not_broadcast_to():
    with pytest.raises(sassmith.SassmithError, match=r"shape \(3, 5\).*shape \(2, 3, 5\)"):
        sgemm(*operands(SHAPES[0]), torch.ones(2, 3, 5, dtype=torch.float64))

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sassmith
from sassmith import gpu, kernels
from sassmith.gpu.context import primary_context, using_context

pytestmark = pytest.mark.gpu
ROOT = Path(__file__).parents[2]


@pytest.fixture
def torch():
    if gpu.current_device().target != "sm_90":
        pytest.skip("needs sm_90")
    return pytest.importorskip("torch")


def test_cupy_arrays_of_any_strides_on_their_own_stream(torch):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a, b = (cupy.arange(300 * 400, dtype="float32").reshape(300, 400) % n for n in (7, 5))
        for x, y in ((a, b.T), (a[::-2, ::3].T, b[:150]), (cupy.broadcast_to(a[0], (90, 400)), b.T)):
            result = kernels.sgemm(x, y)
            assert type(result) is cupy.ndarray
            assert (result == x.astype("float64") @ y).all()


def test_it_runs_after_earlier_work_on_the_callers_stream(torch):
    a, out = torch.zeros(512, 512, device="cuda"), torch.ones(512, 512, device="cuda")
    kernels.sgemm(a, a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        a += 1
        assert kernels.sgemm(a, a, out, alpha=2, beta=3) is out
        assert (out == 1027).all()


def test_the_bits_repeat_and_the_result_may_replace_an_operand(torch):
    a = torch.randn(1100, 1100, device="cuda")
    first = kernels.sgemm(a, a)
    assert all(torch.equal(first, kernels.sgemm(a, a)) for _ in range(5))
    assert torch.allclose(kernels.sgemm(a, a, a), first, atol=1e-3)


def test_infinities_come_through_a_split(torch):
    for rows in (2, 200):
        a = torch.ones(rows, 4000, device="cuda")
        a[0, 0] = float("inf")
        result = kernels.sgemm(a, torch.ones(4000, rows, device="cuda"))
        assert result[0].isinf().all()
        assert (result[1:] == 4000).all()


def test_what_is_not_a_product_of_fp32_matrices_is_refused(torch):
    a = torch.ones(4, 5, device="cuda")
    for arguments, message in (
        ((a.double(), a.T), "not float32"),
        ((a.cpu(), a.T), "device cpu"),
        ((a, a), "needs a b with 5 rows"),
        ((a[0], a.T), "two axes"),
        ((a, a.T, a), r"shape \(4, 4\)"),
        ((a, a.T, a[:1, :4].expand(4, 4)), "share their memory"),
        ((a, a.T, None, 1, 1), "no out"),
    ):
        with pytest.raises(sassmith.SassmithError, match=message):
            kernels.sgemm(*arguments)


@pytest.mark.parametrize("tensor_cores", [False, True])
@pytest.mark.parametrize("sanitizer", [None, "memcheck", "synccheck"])
def test_random_shapes_are_accurate_and_stay_within_their_arrays(torch, monkeypatch, sanitizer, tensor_cores):
    if sanitizer and not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    options = ["compute-sanitizer", "--tool", sanitizer, "--report-api-errors", "no", "--error-exitcode", "1"]
    names = ("sgemm_[0-9]", "finish_", "pack$", "transpose$", "dot$", "clear$", "measure$", "halve$")
    ours = [f"--kernel-name=regex=^{name}" for name in names]
    command = [sys.executable, "-m", f"benchmarks.sgemm_{'tensor_' * tensor_cores}accuracy"]
    few = (
        ["--cases", "1", "--sides", "1100", "1500", "--deepest", "1500"]
        if tensor_cores
        else ["--shapes", "30", "--longest", "700"]
    )
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"), prepend=os.pathsep)
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
    done = subprocess.run(
        [*options, *ours, *command, *few] if sanitizer else command,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr


def integers(torch, *shape):
    """Every plan gives their products exactly."""
    return torch.randint(-4, 5, shape, device="cuda").float()


SIZES = [
    (40, 50, 60),
    (64, 64, 30_000),
    (1500, 1400, 1300),
    (5, 300, 200, 260),
    (9, 640, 768, 1024),
    (128, 9000, 3000),
]


@pytest.mark.parametrize("tensor_cores", [False, True])
@pytest.mark.parametrize("shape", SIZES)
def test_a_plan_follows_its_arrays_scales_and_streams(torch, shape, tensor_cores):
    *batch, m, n, k = shape
    calls = [(integers(torch, *batch, m, k), integers(torch, *batch, k, n), alpha) for alpha in (1, 2, 3, 4)]
    streams, results = [torch.cuda.Stream() for _ in calls], []
    torch.cuda.synchronize()
    for stream, (a, b, alpha) in list(zip(streams, calls, strict=True)) * 2:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1_000_000)
            results.append(kernels.sgemm(a, b, alpha=alpha, tensor_cores=tensor_cores))
    torch.cuda.synchronize()
    assert all(
        torch.equal(result, alpha * a @ b) for result, (a, b, alpha) in zip(results, calls * 2, strict=True)
    )


def test_threads_share_a_plan(torch):
    def work(alpha):
        a, b = integers(torch, 64, 3000), integers(torch, 3000, 64)
        return all(
            torch.equal(each, alpha * a @ b)
            for each in [kernels.sgemm(a, b, alpha=alpha) for _ in range(200)]
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 5)))


def test_batches_with_shared_and_interleaved_matrices(torch):
    a, b, heads = integers(torch, 40_000, 9, 7), integers(torch, 40_000, 7, 11), integers(torch, 300, 6, 128)
    for x, y in (
        (a, b),
        (a, b[0]),
        (a[:1], b),
        (a[0].expand(9, 9, 7), b[:9]),
        (heads.transpose(0, 1), heads.permute(1, 2, 0)),
    ):
        assert torch.equal(kernels.sgemm(x, y), x @ y)


@pytest.mark.parametrize("shape", SIZES)
def test_a_graph_captures_even_the_first_call(torch, shape):
    *batch, m, n, k = shape
    a, b, graph = integers(torch, *batch, m + 1, k), integers(torch, *batch, k, n), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = kernels.sgemm(a, b, tensor_cores=True)
    for value in (3, float("inf"), 1):
        a[..., 0, 0] = value
        graph.replay()
        torch.testing.assert_close(result, a @ b, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_are_those_of_matmul(torch, compiles):
    a, b = integers(torch, 3, 700, 1100).requires_grad_(), integers(torch, 1100, 1200).requires_grad_()
    weights = integers(torch, 3, 700, 1200)

    def product(a, b):
        return kernels.sgemm(a, b, alpha=2, tensor_cores=True).relu()

    ours = (torch.compile(product, fullgraph=True) if compiles else product)(a, b)
    results = [(each, *torch.autograd.grad(each, (a, b), weights)) for each in (ours, (2 * a @ b).relu())]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_backward_fails_if_it_needs_what_out_held(torch):
    weight, out = torch.ones(8, 8, device="cuda", requires_grad=True), torch.ones(8, 8, device="cuda")
    loss, a = (weight * out).sum(), torch.ones_like(out)
    kernels.sgemm(a, a, out)
    assert a._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_the_callers_context_stays_current(torch, request, framework):
    a = pytest.importorskip(framework).asarray(torch.ones(8, 8, device="cuda"))
    is_current = request.getfixturevalue("own_context")
    product = kernels.sgemm(a, a)
    assert is_current()
    with using_context(primary_context(gpu.current_device().index)):
        assert (product == 8).all()

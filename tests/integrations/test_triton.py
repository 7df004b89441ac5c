"""With a stand-in for the driver, Triton compiles and "launches" with no GPU."""

import itertools
import sys
from types import SimpleNamespace

import pytest

import sassmith
from sassmith import SassmithError
from sassmith.gpu.geometry import make_geometry
from sassmith.integrations.builds import identify
from sassmith.integrations.triton import install, trace, tune
from sassmith.integrations.triton.launches import _arrays_in, observe
from sassmith.optimizer.winners import Winner, read_winners, save_winners
from sassmith.optimizer.workers import Workers
from sassmith.tuning.kernel import build_entrants
from sassmith.tuning.search import Deadline

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

YIELDING = ["set_yields(every=1)"]


def axpy(x, y, stride, BLOCK: tl.constexpr = 128):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at * stride) * tl.load(y + at) + 1.5)


def fill(x, y, value, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), value)


def square_tiles(tiles, ROWS: tl.constexpr):
    at = [tl.program_id(0) * ROWS, 0]
    tile = tiles.load(at)
    tiles.store(at, tile * tile + 1.5)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


class Storage:
    def __init__(self, content=0):
        self.content = content

    def clone(self):
        return Storage(self.content)

    def copy_(self, other):
        self.content = other.content

    def data_ptr(self):
        return 4096

    def nbytes(self):
        return 1024


class Tensor:
    dtype = tl.float32

    def __init__(self):
        self.storage = Storage()

    def data_ptr(self):
        return 4096 + 16

    def element_size(self):
        return 4

    def untyped_storage(self):
        return self.storage


@pytest.fixture
def launches(monkeypatch):
    """What reaches Triton's launcher. A handle is the cubin, and a launch writes to its first tensor."""
    from triton.backends.compiler import GPUTarget

    launches = []

    def launch(x, y, z, stream, function, _packed, _metadata, _enter, _exit, *values):
        launches.append(SimpleNamespace(grid=(x, y, z), stream=stream, function=function, values=values))
        values[0].storage.content += 1

    stand_in = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        launcher_cls=lambda *_: launch,
        utils=SimpleNamespace(
            get_device_properties=lambda _: {"max_shared_mem": 1 << 17},
            load_binary=lambda _name, cubin, *_: (None, cubin, 32, 0, 1024),
        ),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", stand_in)
    return launches


@pytest.fixture
def launched(launches):
    def launched(kernel=None, **constants):
        """The cubin that ran. A new kernel has nothing in memory, as in a new process."""
        (kernel or triton.jit(axpy))[(1,)](Tensor(), Tensor(), 3, **constants)
        return launches[-1].function

    return launched


@pytest.fixture
def counted_pass(tmp_path):
    """A pass in a file, and a function that tells how often it ran."""
    path, log = tmp_path / "mine.py", tmp_path / "log"
    log.touch()
    path.write_text(
        "from sassmith.passes import set_yields\n"
        "def transform(kernel):\n"
        f"    with open({str(log)!r}, 'a') as log: log.write('.')\n"
        "    return set_yields(every=1)(kernel)\n"
    )
    return path, lambda: len(log.read_text())


def yields(cubin):
    return all(":Y:" in line for line in sassmith.load(cubin).to_text().splitlines() if "  [B" in line)


def test_neither_cache_mixes_hooked_code_with_plain(launched, counted_pass):
    path, runs = counted_pass
    kernel = triton.jit(axpy)
    plain = launched(kernel)
    with install(passes=[str(path)]):
        changed = launched(kernel)
    assert (yields(plain), yields(changed)) == (False, True)
    assert launched(kernel) == launched() == plain

    with install(passes=[str(path)]):
        assert launched(kernel) == launched() == changed
    assert runs() == 1

    path.write_text(path.read_text().replace("every=1", "every=2"))
    with install(passes=[str(path)]):
        assert launched(kernel) not in (plain, changed)


def test_hooks_nest_and_one_variable_turns_them_off(launched, monkeypatch):
    outer = install(passes=[sassmith.passes.set_yields(every=1)])
    try:
        with install(optimize=False):
            assert not yields(launched())
        assert yields(launched())
        install(passes=YIELDING)
    finally:
        outer.remove()
    assert not yields(launched())
    monkeypatch.setenv("SASSMITH_DISABLE", "1")
    with install(passes=YIELDING):
        assert not yields(launched())


def test_an_edit_is_for_one_choice_of_constants_and_one_source(launched, tmp_path, edit_dump, capsys):
    for directory in ("first", "dumps"):  # the second finds the cache warm
        with install(optimize=False, dump=tmp_path / directory):
            launched()
    edit = edit_dump(tmp_path / "dumps", tmp_path / "edits")
    with install(edits=edit.parent):
        assert launched() == sassmith.load(edit).to_cubin()
        assert ", 1.5 ;" in sassmith.load(launched(BLOCK=256)).to_text()
        newer = triton.jit(axpy)
        newer._unsafe_update_src(newer.src.replace("1.5", "3.5"))
        with pytest.raises(SassmithError, match="older build of axpy-"):
            launched(newer)
    assert not capsys.readouterr().err
    with install(edits=edit.parent):
        launched(BLOCK=512)
    assert "which has other types, constants or launch options" in capsys.readouterr().err


def test_a_pattern_is_named_at_the_end_if_no_kernel_matched_it(launched, capsys):
    for block in (256, 512):  # the second time, the kernel that matches comes from the cache
        with install(kernel="axpy"):
            launched(triton.jit(fill), BLOCK=block)
            launched()
        with install(kernel="absent"):
            launched()
        said = capsys.readouterr().err
        assert said.count("warning") == said.count("no kernel matches absent") == 1


def test_an_installation_that_is_never_removed_warns_at_exit(run, tmp_path):
    (tmp_path / "main.py").write_text(
        "import triton, triton.language as tl\n"
        "from sassmith.integrations.triton import install\n"
        "install(kernel='absent')\n"
        "@triton.jit\n"
        "def one(x):\n"
        "    tl.store(x, 1)\n"
        "target = triton.backends.compiler.GPUTarget('cuda', 90, 32)\n"
        "triton.compile(triton.compiler.ASTSource(one, {'x': '*i32'}), target=target)\n"
    )
    assert "no kernel matches absent" in run(sys.executable, "main.py", TRITON_CACHE_DIR=tmp_path).stderr


def test_every_saved_winner_gives_the_code_that_was_timed(launched, tmp_path):
    plain, saved = launched(), tmp_path / "tuned.json"
    launch = make_geometry(1000, 128, None, 0), 132
    entrants = build_entrants(sassmith.load(plain), "axpy", *launch, Workers(), Deadline.after(600))
    assert len(entrants) > 1
    for variant, cubin in {None: plain, **entrants}.items():
        save_winners(saved, {identify(plain, "").digest: Winner("axpy", "sm_90a", variant, 1.1)})
        with install(tuned=saved, passes=YIELDING):
            assert launched() == cubin


def test_tuning_repeats_the_launch_that_the_autotuner_chose(launches):
    times = itertools.count(9, -1)
    configs = [triton.Config({"BLOCK": size}) for size in (128, 256)]
    kernel = triton.autotune(configs, [], do_bench=lambda run, **_: [run(), next(times)][1:])(
        triton.jit(axpy)
    )
    x, y = Tensor(), Tensor()
    with install(passes=YIELDING):
        launch = observe(kernel, lambda named: (1024 // named["BLOCK"],), (x,), {"stride": 3, "y": y})
    real = launches[-1]
    assert (len(launches), x.storage.content, yields(real.function)) == (3, 0, False)
    launch.start(77, 5)
    assert launches[-1] == SimpleNamespace(grid=(4, 1, 1), stream=5, function=77, values=(x, y, 3, 256))
    assert (real.grid, real.values) == (launches[-1].grid, launches[-1].values)


def test_tuning_saves_all_the_memory_behind_a_descriptor():
    arrays = _arrays_in([3, None, (SimpleNamespace(base=Tensor()),)])
    assert {address: array.nbytes for address, array in arrays.items()} == {4096: 1024}


def test_tuning_refuses_what_is_not_a_kernel():
    with pytest.raises(SassmithError, match=r"with no \[grid\]"):
        tune(triton.jit(axpy)[(1,)], grid=(1,))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.gpu
def test_a_kernel_gives_the_same_bits_and_an_edit_runs_cold_and_warm(
    torch, tmp_path, counted_pass, edit_dump
):
    path, runs = counted_pass
    x, start = torch.randn(2, 4096, device="cuda")

    def results(**settings):
        y = start.clone()
        with install(**settings):
            compiled = triton.jit(axpy)[(32,)](x, y, 1)
        return y, compiled.kernel

    plain, cubin = results(optimize=False, dump=tmp_path / "dumps")
    assert not yields(cubin)
    torch.testing.assert_close(plain, x * start + 1.5)
    edit_dump(tmp_path / "dumps", tmp_path / "edits")
    for _cache in ("cold", "warm"):
        same, cubin = results(passes=[str(path)])
        assert torch.equal(same.view(torch.int32), plain.view(torch.int32))
        assert yields(cubin)
        assert runs() == 1
        torch.testing.assert_close(results(edits=tmp_path / "edits")[0], x * start + 2.5)


@pytest.mark.gpu
def test_tuning_a_launch_with_a_tensor_descriptor(torch, tmp_path):
    from triton.tools.tensor_descriptor import TensorDescriptor

    whole = torch.rand(16384, 128, device="cuda")
    before = whole.clone()
    # The kernel works in place, on a view that is neither contiguous nor passed by itself.
    tiles = TensorDescriptor.from_tensor(whole[:, 64:], [16, 64])
    kernel, saved = triton.jit(square_tiles), tmp_path / "tuned.json"
    tuning = tune(kernel, tiles, ROWS=16, grid=lambda named: (16384 // named["ROWS"],), save=saved, rounds=5)
    print(tuning.original, tuning.winner, *tuning.trials, sep="\n")
    assert torch.equal(whole, before)
    assert len(tuning.trials) > 1
    assert all(trial.speedup > 0 for trial in tuning.trials)
    ((digest, winner),) = read_winners(saved).items()
    assert (winner.kernel, winner.variant) == ("square_tiles", tuning.winner)

    def results():
        whole.copy_(before)
        return kernel[(1024,)](tiles, ROWS=16).kernel, whole.clone()

    plain, expected = results()
    torch.testing.assert_close(expected[:, 64:], before[:, 64:] ** 2 + 1.5)
    with install(tuned=saved):
        assert results()[0] == tuning.module.to_cubin()
    # ptxas may well have won, so one of the others is tried too.
    save_winners(saved, {digest: Winner(winner.kernel, winner.target, tuning.trials[-1].variant, 1)})
    with install(tuned=saved):
        cubin, found = results()
    assert cubin != plain
    assert torch.equal(found, expected)


@pytest.mark.gpu
def test_tracing_attention_by_source_line(torch):
    from benchmarks.suite.triton_kernels import triton_attention

    queries, keys, values = torch.randn(3, 8, 2048, 128, device="cuda", dtype=torch.float16)
    out, first = torch.zeros_like(queries), triton_attention.fn.__code__.co_firstlineno
    regions = [f"scores=lines:{first + 18}-{first + 19}", f"softmax=lines:{first + 20}-{first + 23}"]
    regions += [f"mixing=lines:{first + 24}", "loop:0"]
    launch = {"LENGTH": 2048, "WIDTH": 128, "TILE": 128, "STEP": 64, "num_warps": 8, "grid": (16, 8)}
    result = trace(triton_attention, queries, keys, values, out, regions=regions, **launch)
    print(result.to_text())
    *parts, loop = result.regions
    assert len(loop.cycles) == 16 * 8 * 8 * 2048 // 64
    assert all(each.cycles.sum() > 0.1 * loop.cycles.sum() for each in parts)
    assert not out.any()


@pytest.mark.gpu
def test_tracing_a_kernel_of_a_compiled_function(torch):
    x = torch.randn(256, 1 << 16, device="cuda")
    result = trace(torch.compile(lambda x: x.sin().sum(1)), x, kernel="triton_red_*")
    assert result.share(result.regions[0]) > 0.5

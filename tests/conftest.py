"""Fixtures and markers that the whole suite shares."""

from __future__ import annotations

import fcntl
import functools
import gc
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from sassmith import gpu
from sassmith.binary.dialect import target_of
from sassmith.binary.elf import read_elf
from tools import toolkits

CASES = Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def built_once(tmp_path_factory) -> Callable[..., bytes]:
    """`built_once(build, *arguments)`: `build(*arguments)`, called once among all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    store = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "built"
    store.mkdir(exist_ok=True)

    @functools.cache
    def built_once(build, *arguments):
        key = repr((build.__module__, build.__qualname__, arguments))
        path = store / hashlib.sha256(key.encode()).hexdigest()
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                path.write_bytes(build(*arguments))
            return path.read_bytes()

    return built_once


@pytest.fixture(scope="session")
def compile_case(built_once) -> Callable[..., bytes]:
    """`compile_case("calls.cu", "sm_90", "-lineinfo")`: a cubin, compiled once a session.

    A name with no suffix means the `.cu` or `.ptx` file of that name in tests/cases.
    """

    def compile_case(name: str | Path, target: str, *options: str) -> bytes:
        source = CASES / name if Path(name).suffix else next(CASES.glob(f"{name}.*"))
        return built_once(toolkits.compile_file, source, target, options)

    return compile_case


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """No test sees the results of another, or the user's record of `selftest`."""
    monkeypatch.delenv("SASSMITH_CACHE_SIZE", raising=False)
    # `mktemp` would list every earlier test's folder to number this one.
    monkeypatch.setenv(
        "SASSMITH_CACHE_DIR", tempfile.mkdtemp(prefix="cache-", dir=tmp_path_factory.getbasetemp())
    )


@pytest.fixture(scope="session")
def inspect(tmp_path_factory) -> Callable[..., str]:
    """`inspect(cubin, "nvdisasm", "-c")`: what the tool prints, provided that it does not complain."""
    path = tmp_path_factory.mktemp("inspect") / "inspected.cubin"

    @functools.lru_cache(maxsize=16)  # nvdisasm takes half a second to start
    def inspect(cubin, tool, *options):
        path.write_bytes(cubin)
        program = toolkits.find_tool(tool, target_of(read_elf(cubin)))
        done = subprocess.run([program, *options, path], capture_output=True, text=True, check=True)
        assert not done.stderr
        return done.stdout

    return inspect


@pytest.fixture
def own_context() -> Iterator[Callable[[], bool]]:
    """Makes a CUDA context that is not the primary one current, and gives a check that it still is."""
    from sassmith import gpu
    from sassmith.gpu import driver

    # CUDA 12's bindings have the call under the longer name, and CUDA 13's under the shorter.
    create = "cuCtxCreate_v4" if hasattr(driver.bindings(), "cuCtxCreate_v4") else "cuCtxCreate"
    context = driver.call(create, None, 0, gpu.current_device().index)
    yield lambda: int(driver.call("cuCtxGetCurrent")) == int(context)
    driver.call("cuCtxDestroy", context)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu(target): needs an NVIDIA GPU, of that target if one is named")
    # A third of nvcc's time on a small file goes to parsing <cmath>'s Bessel functions and their like, which
    # no test uses. This is their header's include guard.
    os.environ.setdefault("NVCC_APPEND_FLAGS", "-D_GLIBCXX_BITS_SPECFUN_H")


def pytest_collection_finish() -> None:
    """Keeps the garbage collector from going through the tests and the caches again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if marker := item.get_closest_marker("gpu"):
        if not _has_gpu():
            pytest.skip("no GPU")
        if marker.args and gpu.current_device().target not in marker.args:
            pytest.skip(f"needs {marker.args[0]}")
    for target, needed in toolkits.TOOLKIT_OF.items():
        if target in item.name and not needed.exists():
            pytest.skip(f"needs `make {needed.name}`")


@functools.cache
def _has_gpu() -> bool:
    try:
        from cuda.bindings import driver

        return driver.cuInit(0)[0] == driver.CUresult.CUDA_SUCCESS
    except (ImportError, RuntimeError):
        return False


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_page(browser, tmp_path):
    """The page may ask for nothing but itself, and may log, throw and pop up nothing."""
    page = browser.new_context(offline=True, viewport={"width": 1400, "height": 800}).new_page()
    path, trouble = tmp_path / "report.html", []
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(str(what)))

    def open_page(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.context.close()
    assert trouble == []

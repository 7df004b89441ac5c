import json
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError, tracing
from sassmith.gpu.geometry import make_geometry
from sassmith.tracing.probes import HEADER_WORDS, UNTOUCHED, Probe, Rings
from sassmith.tracing.regions import TracedRegion
from sassmith.tracing.running import Tracer
from sassmith.tracing.timeline import Records

SOURCE = Path(__file__).with_name("staged.cu")
SHAPE = {"grid": (2, 2), "block": (16, 4)}


def arguments(outer=3, inner=2):
    return np.linspace(0, 1, 256, dtype=np.float32), np.int32(outer), np.int32(inner)


@pytest.fixture(scope="module")
def staged(compile_case):
    return sassmith.load(compile_case(SOURCE, "sm_90", "-lineinfo"))


@pytest.fixture(scope="module")
def by_lines(staged, emulated):
    regions = ["loop:0", "exchange=lines:8-11", "short=lines:12", "<b>long=staged.cu:13", "inner=lines:15"]
    return emulated(staged, arguments(), regions, **SHAPE)


@pytest.mark.parametrize("target", ["sm_70", "sm_75", "sm_86", "sm_90", "sm_120"])
def test_each_iteration_of_each_warp_is_a_span(compile_case, emulated, target):
    trace = emulated(sassmith.load(compile_case(SOURCE, target, "-lineinfo")), arguments(), **SHAPE)
    outer, inner = trace.regions
    assert np.bincount(outer.warps).tolist() == [3] * 8
    assert np.bincount(inner.warps).tolist() == [6, 12] * 4
    assert 0 < trace.share(inner) < trace.share(outer) < 1


def test_lines_divide_a_loop_among_them(by_lines):
    loop, *parts = by_lines.regions
    assert by_lines.region("short").instructions in range(34, 45)
    assert by_lines.region("<b>long").mean == pytest.approx(2 * by_lines.region("short").mean, rel=0.3)
    assert sum(each.cycles.sum() for each in parts) == pytest.approx(loop.cycles.sum(), rel=0.05)
    assert by_lines.by_warp(loop) == pytest.approx([loop.mean] * 2, rel=0.2)


def test_only_the_first_blocks_are_traced(staged, emulated):
    trace = emulated(staged, arguments(), ["loop:0"], blocks=1, **SHAPE)
    assert (trace.blocks, trace.grid_blocks, len(trace.regions[0].cycles)) == (1, 4, 6)


def test_a_ring_that_wraps_round_is_noticed(staged, emulated):
    assert emulated(staged, arguments(), words=16, **SHAPE) is None


def test_labels_name_a_region_and_the_kernels_own_code_stays(emulated):
    text = (Path(__file__).parents[2] / "examples" / "saxpy.sass").read_text()
    module = sassmith.parse(
        text.replace("    load.", "loads:\n    load.", 1).replace("    store.", "done:\n    store.")
    )
    module, geometry = module.completed(), make_geometry(1, 32, None, 0)
    tracer = Tracer(module, module.kernels[0].name, geometry, ["loads..done"])
    (before,), (after,) = module.kernels, tracer.traced_module(Rings(1 << 20, 64, 1)).kernels
    remaining = ((each.operation, each.control) for each in after.instructions)
    assert all((each.operation, each.control) in remaining for each in before.instructions[1:])
    labels = before.label_positions()
    assert tracer.regions[0].positions == set(range(labels["loads"], labels["done"]))


def test_a_clock_that_wraps_round_is_followed():
    start, probes = (1 << 32) - 150, [Probe(5, frozenset([0])), Probe(9, frozenset())]
    rings = np.zeros((2, 8), np.uint32)
    for warp, delay in enumerate((200, 0)):
        rings[warp, :HEADER_WORDS] = UNTOUCHED, 7, (start + delay) % 2**32
        times = ((10, 1), (110, 1), (400, 2))
        rings[warp, HEADER_WORDS:6] = [((start + delay + time) << 2 | tag) % 2**32 for time, tag in times]
    spans = Records(rings, probes).spans(0, TracedRegion("loop", frozenset(range(5, 9)), header=5))
    assert [each.tolist() for each in spans] == [[0, 0, 1, 1], [210, 310, 10, 110], [100, 290] * 2]


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("loop:2", "its loops are 0 to 1"),
        ("lines:90-99", "its code is from lines 1 to 18"),
        ("other.cu:3", "its file is staged.cu"),
        ("here..there", "has no label here"),
        ("0x28..0x40", "no instruction at 0x28"),
        ("0x40..0x40", "is empty"),
        ("softmax", "names no region"),
    ],
)
def test_a_wrong_region_is_explained(staged, region, message):
    with pytest.raises(SassmithError, match=message):
        Tracer(staged, "staged", make_geometry(1, 64, None, 0), [region])


def test_the_table_states_the_cost_and_each_warp(by_lines):
    text = by_lines.to_text()
    assert "probes (+1.0%); 4 of 4 blocks were traced" in text
    assert "warp 1" in text
    assert json.loads(json.dumps(by_lines.to_json()))["regions"][0]["spans_per_warp"] == 3


def test_perfettos_slices_nest(by_lines):
    slices = [each for each in by_lines.to_perfetto()["traceEvents"] if each["ph"] == "X"]
    assert sum(each["name"] == "loop 0" for each in slices) == 24
    for thread in {each["tid"] for each in slices}:
        ends = []
        for each in (each for each in slices if each["tid"] == thread):
            start, end = round(1000 * each["ts"]), round(1000 * (each["ts"] + each["dur"]))
            ends = [other for other in ends if other > start]
            assert all(end <= other for other in ends)
            ends.append(end)


@pytest.mark.gpu
def test_on_the_card_a_longer_region_takes_longer(staged):
    trace = tracing.trace(staged, *arguments(outer=300), regions=["loop:0", "lines:12", "lines:13"], **SHAPE)
    loop, short, long = trace.regions
    assert len(loop.cycles) == 8 * 300
    assert (short.mean, long.mean) == pytest.approx((4 * 40, 4 * 80), abs=60)


def test_the_page_shows_the_table_and_names_the_span_under_the_pointer(by_lines, open_page):
    page = open_page(by_lines.to_html())
    assert page.locator("#table tr").count() == 1 + len(by_lines.regions)
    assert "<b>long" in page.inner_text("#table")
    page.click("#whole")
    box = page.locator("#spans").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    assert page.inner_text("#pointed").startswith("loop 0: ")

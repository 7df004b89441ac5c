import os

import pytest

import sassmith
from sassmith import passes
from tools.fuzz.packing import fatbin_of

TEXT = b".target sm_90\n.kernel one\nNOP ;\nEXIT ;\n.kernel two\nNOP ;\nEXIT ;\n"
YIELDING = [passes.set_yields(every=1)]


@pytest.fixture(params=["text", "cubin", "fatbin"])
def data(request):
    if request.param == "text":
        return TEXT
    cubin = sassmith.load(TEXT).to_cubin()
    return cubin if request.param == "cubin" else fatbin_of({"sm_90": cubin})


@pytest.mark.parametrize("as_text", [False, True])
def test_a_pipe_gives_what_its_bytes_do(data, as_text):
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(data)
        result = sassmith.optimize_file(f"/dev/fd/{reader}", as_text=as_text, passes=YIELDING)
    assert result == sassmith.optimize_file(data, as_text=as_text, passes=YIELDING)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_pattern_may_start_with_the_number_of_its_cubin(data, as_text):
    summaries = []
    sassmith.optimize_file(data, as_text=as_text, kernel="1:tw*", report=summaries.append)
    assert [each.name for each in summaries] == ["two"]

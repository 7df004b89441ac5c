import contextlib
import hashlib
import random
import re
from pathlib import Path

import pytest

import sassmith
from sassmith import SassmithError

CONTROL = "[B------:R-:W-:-:S01]"
SMALL = f".target sm_90\n.kernel k\n.param u64 data\ntop:\n  {CONTROL} @P0 BRA `(top) ;\n  {CONTROL} EXIT ;\n"


def errors_of(text):
    with pytest.raises(SassmithError) as caught:
        sassmith.parse(text, "k.sass").to_cubin()
    return caught.value.diagnostics


def pointed_at(diagnostic):
    place = diagnostic.location
    return place.text[place.column - 1 :][: place.length]


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + SMALL,
        SMALL.replace("\n", "\r\n"),
        SMALL.replace(" ", "\t"),
        SMALL.rstrip(),
        SMALL.replace("\n", ' // "a ; /* b\n'),
        SMALL.replace("EXIT", "/* a */ EXIT").replace("top:", "/* one\n// two */ top:"),
        SMALL.replace("top:\n", "top:"),
        ".format 1\n" + SMALL,
    ],
)
def test_the_way_that_a_file_is_laid_out_does_not_change_its_cubin(variant):
    assert sassmith.load(variant.encode()).to_cubin() == sassmith.parse(SMALL).to_cubin()


def test_all_errors_come_in_one_run_each_pointing_at_its_cause():
    lines = [
        ".target sm_90",
        ".kernel k",
        ".param u65 data",
        ".sharde 16",
        "top:",
        f"{CONTROL} FADDD R0, R1, R2 ;",
        "[B------:R-:W-:-:S99] NOP ;",
        f"{CONTROL} BRA `(tpo) ;",
        "top:",
        f"{CONTROL} LDC R0, param[nothing] ;",
        f"{CONTROL} MOV R0, R300 ;",
        f"{CONTROL} EXIT ; .sycall",
    ]
    errors = errors_of("\n".join(lines))
    assert [(error.location.line, pointed_at(error)) for error in errors] == [
        (3, "u65"),
        (4, ".sharde"),
        (6, "FADDD"),
        (7, "[B------:R-:W-:-:S99]"),
        (8, "`(tpo)"),
        (9, "top"),
        (10, "nothing"),
        (11, "R300"),
        (12, ".sycall"),
    ]
    assert str(errors[1]).startswith("k.sass:4:1: error: ")
    assert "did you mean .shared?" in str(errors[1])


def test_a_line_with_no_control_code_parses_to_none():
    (kernel,) = sassmith.parse(".target sm_90\n.kernel k\nEXIT ;").kernels
    assert kernel.instructions[0].control is None
    assert str(kernel.locate(kernel.instructions[0])) == "<text>:3:1"


def test_labels_belong_to_their_kernel():
    other = f".kernel other\n  {CONTROL} @P0 BRA `(top) ;\n"
    assert [error.message for error in errors_of(SMALL + other)] == ["the label top is not defined"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL.replace(".target sm_90", ""), "no target"),
        (SMALL.replace("sm_90", "sm_30"), "no instruction table for sm_30"),
        (".format 2\n" + SMALL, "format 2"),
        (SMALL + "/* open", "comment has no end"),
        (SMALL + ".kernel k\n" + CONTROL + " EXIT;", "k is defined twice"),
        (SMALL + ".kernel empty", "has no instructions"),
        (SMALL + ".raw 0x1234", "32 hexadecimal digits"),
        (SMALL + ".registers 256", "from 0 to 255"),
        (SMALL + ".param u32 late", "comes after an instruction"),
        (SMALL + ".parameter_base 0x400", "comes after an instruction"),
        (SMALL + ".constants\n.address top kernel=other", "there is no kernel other"),
        (SMALL.replace("EXIT ;", "EXIT ; NOP ;"), "only marks"),
        (SMALL.replace("u64", "b8[40000]"), "bytes of parameters"),
        (SMALL + f"{CONTROL} MOV R0, 32@lo(top) ;", "only an offset"),
    ],
)
def test_a_mistake_is_named(text, message):
    (error,) = errors_of(text)
    assert message in error.message


def test_a_damaged_text_gives_an_error_or_a_cubin_but_never_a_crash(compile_case):
    text = sassmith.load(compile_case("calls.cu", "sm_90", "-lineinfo")).select("jump_table").to_text()
    words = list(re.finditer(r"[\w.$]+|\S", text))
    generator = random.Random(1)
    assembled = 0
    for _ in range(150):
        word = generator.choice(words)
        other = generator.choice(["", "-1", "0xffffffffffff", "\n", generator.choice(words)[0]])
        with contextlib.suppress(SassmithError):
            assembled += bool(sassmith.parse(text[: word.start()] + other + text[word.end() :]).to_cubin())
    assert 0 < assembled < 150


def test_a_file_of_the_first_format_still_gives_the_same_cubin():
    cubin = sassmith.load(Path(__file__).with_name("format_1.sass")).to_cubin()
    assert hashlib.sha256(cubin).hexdigest().startswith("71386e8bd50c5545")


@pytest.mark.parametrize(
    ("declaration", "has", "lacks"),
    [(".ureg u pin=UR79", "sm_120", "sm_90"), (".reg x bank=3", "sm_52", "sm_90")],
)
def test_pins_and_banks_are_the_targets(declaration, has, lacks):
    text = f".kernel k\n{declaration}\nEXIT ;"
    assert sassmith.parse(text, arch=has).kernels[0].variables
    with pytest.raises(SassmithError, match=":2:"):
        sassmith.parse(text, arch=lacks)

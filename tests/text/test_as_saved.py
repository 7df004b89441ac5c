import random
import re

import pytest

import sassmith
from sassmith import SassmithError
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS
from sassmith.text.case import UNUSUAL, in_usual_case
from sassmith.text.names import Names
from tests.isa.test_against_nvdisasm import random_word


def instructions(change):
    """Applied to each instruction, up to a label or symbol, whose case matters."""
    return lambda text: re.sub(r"(?m)^    \[[^;`]*", lambda found: change(found[0]), text).encode()


WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "tabs": instructions(lambda line: re.sub(" +", "\t", line)),
    "no-break spaces": instructions(lambda line: line.replace(" ", "\xa0")),
    "small mnemonics": instructions(
        lambda line: re.sub(r"(?<=\]  )[\w.]+", lambda name: name[0].lower(), line)
    ),
    "small letters": instructions(str.lower),
    "capitals": instructions(str.upper),
    "comments": lambda text: text.replace(";\n", '; // 寄存器 "größe /* \u2028 регистр\n').encode(),
    "comments in GBK": lambda text: text.replace(";\n", "; /* 寄存器癨 */\n").encode("gbk"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", ["encodings.cu", "load_mma.cu"])
def test_a_file_as_editors_save_it_gives_the_same_cubin(compile_case, case, way):
    cubin = compile_case(case, "sm_90")
    assert sassmith.load(WAYS[way](sassmith.load(cubin).to_text())).to_cubin() == cubin


def kernel(*lines):
    return sassmith.parse("\n".join([".target sm_90a", ".kernel k", ".param u64 Data", *lines, "EXIT ;"]))


@pytest.mark.parametrize(
    "line",
    [
        "@!P0 HGMMA.64x8x16.F32 R24, gdesc[UR4].tnspB, R24, gsb0 ;",
        "S2UR UR4, SR_CgaCtaId ;",
        "FADD R0, -|R1|.reuse, 1.5e-05 ;",
        "FSETP.GT.AND P0, PT, R0, -INF, PT ;",
        "TEX.LL RZ, R6, R4, R11, UR4, 0x0, 2D, 0x1 ;",
    ],
)
def test_modifiers_and_keywords_are_read_in_either_case(line):
    assert kernel(line.lower()) == kernel(line.upper()) == kernel(line)


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_every_modifier_of_a_table_is_read_in_either_case(target):
    names = {
        ".".join((form.mnemonic, *modifiers))
        for form in load_target(target).table.forms()
        for choice in form.choices
        for modifiers in choice.spellings.values()
    }

    def read(text):
        return in_usual_case(text, ()) if UNUSUAL.search(text) else text

    assert [name for name in names if {read(name), read(name.lower()), read(name.upper())} != {name}] == []


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_every_form_is_read_as_it_is_printed(target):
    generator = random.Random(target)
    lines = [
        str(form.decode(random_word(form, generator)))
        for form in load_target(target).table.forms()
        if "label" not in form.shape
    ]
    read = [
        Names().numbered(in_usual_case(line, ()), None, "sm_90")[0] for line in lines if UNUSUAL.search(line)
    ]
    assert sorted(set(read) - set(lines)) == []


def test_names_keep_their_case():
    declarations = (".reg x, X", ".reg.64 p0")
    usual = ("S2R x, SR_TID.X ;", "LDC.64 p0, param[Data] ;", "IADD3 X, x, p0.hi, RZ ;")
    small = ("s2r x, sr_tid.x ;", "ldc.64 p0, param[Data] ;", "iadd3 X, x, p0.hi, rz ;")
    assert kernel(*declarations, *small) == kernel(*declarations, *usual)


def test_a_parameter_in_capitals_is_looked_up_in_each_kernel():
    load = "LDC R0, PARAM[n] ;"
    module = kernel(".param u32 n", load, "EXIT ;", ".kernel other", ".param u32 n", load)
    assert [str(each.instructions[0].operation) for each in module.kernels] == [
        "LDC R0, c[0x0][0x218]",
        "LDC R0, c[0x0][0x210]",
    ]


def test_an_undeclared_name_is_not_taken_for_a_physical_register():
    with pytest.raises(SassmithError, match="the register r2 is not declared"):
        kernel(".reg r1", "mov r1, r2 ;")


def test_utf_16_needs_its_byte_order_mark():
    with pytest.raises(SassmithError, match="UTF-16 with a byte-order mark"):
        sassmith.load(".target sm_90".encode("utf-16-le"))


def test_an_ideographic_space_may_precede_a_comment():
    assert kernel(".shared 16\u3000// 共享") == kernel(".shared 16")

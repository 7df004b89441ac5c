import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError
from sassmith.builder import (
    PT,
    RZ,
    SB,
    UP,
    UR,
    URZ,
    B,
    Builder,
    P,
    R,
    Struct,
    Value,
    build,
    const,
    desc,
    gdesc,
)
from sassmith.builder.memory import SpacePrefix
from sassmith.builder.values import Address
from sassmith.isa.operands import Memory, Register, Relative
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS


@pytest.fixture
def k():
    return Builder("kernel", "sm_90a")


def written(builder):
    return [str(each.operation) for each in build(builder).kernels[0].instructions]


def this_line():
    return sys._getframe(1).f_lineno


def underlined(error):
    place = error.diagnostics[0].location
    return place.text[place.column - 1 :][: place.length]


def test_three_ffmas_and_exit_are_all_that_is_assembled(k, inspect):
    r = k.reg("r", 4, consecutive=True)
    for i in range(3):
        k.FFMA(r[i + 1], r[i], r[i], r[0])
    k.EXIT()
    listing = inspect(build(k).to_cubin(), "nvdisasm", "-c")
    assert re.findall(r"\*/\s+(\w+)", listing) == ["FFMA"] * 3 + ["EXIT", "BRA"] + ["NOP"] * 11
    first, *others = map(
        int, [*re.findall(r"FFMA R\d+, R(\d+)", listing)[:1], *re.findall(r"FFMA R(\d+)", listing)]
    )
    assert others == [first + 1, first + 2, first + 3]


def test_operands_are_spelled_as_the_text_spells_them(k):
    k.FFMA.FTZ(R[0], -R[1], R[2].reuse, 1.5, guard=~P[0])
    k.FADD(R[0], -abs(-R[1]), np.float32(-0.0))
    k.HADD2.F32(R[0], -RZ, R[2].H1_H1)
    k.IADD3.X(R[0], ~R[1], np.int64(-4), RZ, P[1], ~PT)
    k.LDG.E[128](R[4:8], desc[UR[4:6]][np.int32(16) + R[2:4]])
    k["LDS.64"](R[4:6], [R[1] + UR[4] - 8])
    k.LDC(R[0], const[3][R[1] + 4])
    k.ULDC(UR[4], const[UR[6:8]][8])
    k.HGMMA["64x8x16"].F32(R[24:28], gdesc[UR[4:8]].tnspA, RZ, "gsb0")
    k.DEPBAR.LE(SB[0], 1)
    k.IMAD.MOV.U32(R[0], RZ, RZ, R[1], guard=PT)
    k.UMOV(UR[4], URZ, guard=UP[1])
    k.STAS([R[2:4]], R[0])
    assert written(k) == [
        "@!P0 FFMA.FTZ R0, -R1, R2.reuse, 1.5",
        "FADD R0, -|R1|, -0.0",
        "HADD2.F32 R0, -RZ, R2.H1_H1",
        "IADD3.X R0, ~R1, -0x4, RZ, P1, !PT",
        "LDG.E.128 R4, desc[UR4][R2.64+0x10]",
        "LDS.64 R4, [R1+UR4+-0x8]",
        "LDC R0, c[0x3][R1+0x4]",
        "ULDC UR4, cx[UR6][0x8]",
        "HGMMA.64x8x16.F32 R24, gdesc[UR4].tnspA, RZ, gsb0",
        "DEPBAR.LE SB0, 0x1",
        "IMAD.MOV.U32 R0, RZ, RZ, R1",
        "@UP1 UMOV UR4, URZ",
        "STAS [R2.64], R0",
    ]


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_every_form_of_the_table_is_callable(target):
    table = load_target(target).table
    k = Builder("all", target)
    here = k.place(k.label())

    def value(register, position, accesses):
        ends = [a.index + a.width for a in accesses if a.operand == position and a.file is register.file]
        width = max(max(ends, default=0) - register.index, 1) if register.index >= 0 else 1
        return Value(register.file, register.index, (width,), style=register.style)

    def argument(operand, position, accesses):
        if isinstance(operand, Register):
            return value(operand, position, accesses)
        if not isinstance(operand, Memory):
            return here if isinstance(operand, Relative) else str(operand)
        registers = [value(each, position, accesses) for each in (operand.base, operand.uniform) if each]
        address, selector = sum(registers, Address() + operand.offset), operand.selector
        if isinstance(selector, Register):
            selector = value(selector, position, accesses)
        space = SpacePrefix(operand.space)
        return replace(space[address] if selector is None else space[selector][address], style=operand.style)

    expected = []
    for form in table.forms():
        word = form.default | form.encode_guard(None) | sum(next(iter(c.spellings)) for c in form.choices)
        for slot in form.slots:
            word |= next(iter(slot.patterns))
        if operation := form.decode(word):
            accesses = table.accesses(operation)
            k[operation.name](*(argument(each, n, accesses) for n, each in enumerate(operation.operands)))
            expected.append(re.sub(r"`\(.*\)", "`(label)", str(operation)))
    assert written(k) == expected
    assert len(expected) > 0.8 * len(list(table.forms()))


def test_an_array_is_indexed_as_numpy_indexes_one(k):
    sums = k.reg("sums", 2, 4, 4)
    picked = (
        sums[1],
        sums[1, 2],
        sums[-1][-1][1:3],
        sums[0, 1, np.int64(3)],
        sums.reshape(16, 2)[3],
        -sums[1:],
    )
    assert list(map(repr, picked)) == [
        "sums[16:32]",
        "sums[24:28]",
        "sums[29:31]",
        "sums[7]",
        "sums[6:8]",
        "-sums[16:32]",
    ]
    assert [row.shape for row in sums] == [(4, 4), (4, 4)]


def test_pins_banks_and_written_control_codes_are_kept(k):
    pair, odd, flag = k.reg("pair", 2, pin=R[10]), k.reg("odd", bank=1), k.pred("flag", pin=P[3])
    k.CS2R(pair, "SRZ", control="[B------:R-:W-:Y:S15]")
    k.IADD3(odd, flag, pair[0], pair[1], R[0])
    k.EXIT()
    first, second, *_ = sassmith.load(build(k).to_cubin()).kernels[0].instructions
    assert (str(first.operation), first.control.stall) == ("CS2R R10, SRZ", 15)
    assert re.fullmatch(r"IADD3 R\d*[13579], P3, R10, R11, R0", str(second.operation))


def test_loops_labels_and_guards_become_branches_and_predicates(k):
    done = k.label("done")
    k.BSSY(B[0], done)
    with k.loop(while_=~P[0]) as top, k.guard(P[1]):
        k.BRA(top)
        k.BRA(done)
    k.place(done)
    k.EXIT()
    assert written(k) == [
        "BSSY B0, `(done)",
        "@P1 BRA `(loop)",
        "@P1 BRA `(done)",
        "@!P0 BRA `(loop)",
        "EXIT",
    ]
    assert build(k).kernels[0].label_positions() == {"kernel": 0, "loop": 1, "done": 4}


@pytest.mark.parametrize(
    ("target", "places"), [("sm_80", [0x160, 0x16C, 0x188]), ("sm_90", [0x210, 0x21C, 0x248])]
)
def test_parameters_are_where_the_target_puts_them(target, places):
    k = Builder("kernel", target)
    flag, pointer, record = k.parameters(flag="u8", pointer="u64", record=Struct(128, align=64))
    for parameter in (flag, pointer[1], record + 8):
        k.LDC(R[0], parameter)
    assert written(k) == [f"LDC R0, c[0x0][{place:#x}]" for place in places]
    assert record.offset == places[2] - 8 - places[0]


@pytest.mark.parametrize(("target", "places"), [("sm_80", [0, 128, 1024]), ("sm_90", [1024, 1152, 2048])])
def test_shared_memory_is_laid_out_after_what_the_target_reserves(target, places):
    k = Builder("kernel", target)
    assert [k.shared(4), k.shared(8, align=128), k.shared(None, align=1024)] == places
    assert build(k).kernels[0].shared == 1024


def test_two_builders_take_turns_and_share_a_module():
    first, second = Builder("first", "sm_86"), Builder("second", "sm_86")
    for k in (first, second, first):
        k.MOV(k.reg("x"), 1)
    for k in (first, second):
        k.EXIT()
    module = sassmith.load(build(first, second).to_cubin())
    assert {k.name: sum(i.operation.mnemonic == "MOV" for i in k.instructions) for k in module.kernels} == {
        "first": 2,
        "second": 1,
    }


def test_the_text_assembles_to_the_same_cubin_whatever_the_names(k):
    for name in ("R1", "x", "x", "x_1", "desc", "c", "PT", "kernel"):
        k.place(k.label(name))
        k.LDC(k.reg(name), k.constant(name.encode()))
    k.FMUL(R[0], R[0], 0.1)
    k.EXIT()
    module = build(k)
    assert sassmith.parse(module.to_text()).to_cubin() == module.to_cubin()


def test_the_cubin_knows_each_instructions_line_of_python(k, inspect):
    line = this_line()
    with k.loop(while_=P[0]):
        k.NOP()
    k.EXIT()
    listing = inspect(build(k).to_cubin(), "nvdisasm", "-c", "-g")
    found = re.findall(r'"test_kernel.py", line (\d+)\s+/\*\w+\*/\s+(?:@P0\s+)?(\w+)', listing)
    assert [(int(number) - line, name) for number, name in found] == [(2, "NOP"), (1, "BRA"), (3, "EXIT")]


def test_a_hazard_is_reported_at_the_operand_in_the_python(k):
    k.FADD(R[0], RZ, RZ, control="[B------:R-:W-:-:S01]")
    k.FADD(R[1], RZ, R[0], control="[B------:R-:W-:-:S01]")
    k.EXIT()
    with pytest.raises(sassmith.HazardError) as caught:
        build(k).to_cubin()
    assert "k.FADD(R[1], RZ, R[0]" in caught.value.diagnostics[0].location.text
    assert underlined(caught.value) == "R[0]"


def test_too_many_live_registers_are_reported_in_the_python():
    k = Builder("kernel", "sm_90", max_registers=24)
    values = k.reg("values", 32)
    for value in values:
        k.MOV(value, 1)
    for value in values:
        k.STS([RZ], value)
    k.EXIT()
    with pytest.raises(SassmithError, match="values") as caught:
        build(k).to_cubin()
    assert caught.value.diagnostics[0].location.file == __file__


MISTAKES = [
    (lambda k: k.FMA(R[0]), "no instruction FMA", None),
    (lambda k: k.FADD.FZT(R[0], R[1], R[2]), "no modifier .FZT", None),
    (lambda k: k.LDS[128](k.reg("v", 8)[0:2], [RZ]), r"uses 4 registers here, and v\[0:2\] has 2", None),
    (lambda k: k.FADD(R[0], k.reg("v", 2), RZ), "uses 1 register here, and v has 2", 'k.reg("v", 2)'),
    (lambda k: k.LDG.E(R[0], [R[2]]), "uses 2 registers here, and R2 has 1", "[R[2]]"),
    (lambda k: k.MOV(R[0], -k.reg("x")), "cannot be -x", '-k.reg("x")'),
    (lambda k: k.FMUL(R[0], R[1], 0x3F800000), "as a float", "0x3F800000"),
    (lambda k: k.FMUL(R[0], R[1], float("nan")), "which NaN", 'float("nan")'),
    (lambda k: k.MOV(R[0], 1 << 32), "does not fit", "1 << 32"),
    (lambda k: k.MOV(R[0], None), "None is not an operand", "None"),
    (lambda k: k.MOV(R[0], True), "PT for true", "True"),
    (lambda k: k.MOV(R[0], R[1] + 1), "only as an address", "R[1] + 1"),
    (lambda k: k.S2R(R[0], "SR_TIDX"), "did you mean SR_TID.X", '"SR_TIDX"'),
    (lambda k: k.MOV(Builder("other", "sm_90").reg("x"), 1), "another kernel", None),
    (lambda k: k.BRA(Builder("other", "sm_90").label()), "not a label of kernel", None),
    (lambda k: k.STS[64]([RZ], [R[0], R[1]]), "list of one sum", None),
    (lambda k: k.NOP(guard=R[0]), "a guard is one predicate", None),
    (lambda k: k.NOP(control="S04"), "not a control code", None),
    (lambda k: (k.BRA(k.label("away")), build(k)), "away is never placed", None),
    (lambda k: k.place(k.place(k.label())), "placed twice", None),
    (lambda k: k.reg("v", 4)[4], r"has no \[4\]", None),
    (lambda k: k.reg("v", 4)[2:6], r"has no \[2:6\]", None),
    (lambda k: k.reg("v", 4)[::2], "not consecutive", None),
    (lambda k: k.reg("v", 4, 4)[:, 0], "not consecutive", None),
    (lambda k: k.reg("v")[0], "not an array", None),
    (lambda k: k.reg("v", 0), "a length is 1 to", None),
    (lambda k: k.reg("a b"), "not a name", None),
    (lambda k: k.reg("v", 4, pin=R[253]), "cannot be pinned", None),
    (lambda k: R[0] + R[1], "makes addresses and no instructions", None),
    (lambda k: not P[0], "Python cannot test it", None),
    (lambda k: k.parameters(x="float"), "no type float", None),
    (lambda k: k.parameters(x="u64")[0][2], "byte 8 is outside", None),
    (lambda k: (k.shared(None), k.shared(4)), "follows all the static", None),
    (lambda k: k.constant(bytes(1 << 17)), "bytes in all", None),
    (lambda k: Builder("k", "sm_30"), "no instruction table for sm_30", None),
    (lambda k: build(k, Builder("other", "sm_80")), "one target", None),
]  # fmt: skip


@pytest.mark.parametrize(("mistake", "message", "operand"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_is_reported_at_its_line_of_python(k, mistake, message, operand):
    with pytest.raises(SassmithError, match=message) as caught:
        mistake(k)
    place = caught.value.diagnostics[0].location
    assert (place.file, place.line) == (__file__, mistake.__code__.co_firstlineno)
    assert operand in (None, underlined(caught.value))


def test_a_second_guard_is_refused(k):
    with k.guard(P[0]), pytest.raises(SassmithError, match="P0 is in force"):
        k.NOP(guard=P[1])
    k.NOP()
    assert written(k) == ["NOP"]

from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError, emulator

TEXTS = Path(__file__).parents[1] / "cases" / "texts"
CODED = ["bracket_fragment.txt", "pasted_triton_style.txt"]
UNCODED = ["pasted_explorer_style.txt", "pasted_ncu_source.csv", "pasted_no_words.txt"]


def load(name):
    return sassmith.load(TEXTS / name, arch="sm_90")


def operations(module):
    return [[str(each.operation) for each in kernel.instructions] for kernel in module.kernels]


def bare(text, arch="sm_90"):
    return sassmith.parse(text, arch=arch)


@pytest.mark.parametrize("name", CODED + UNCODED)
def test_each_tools_text_is_the_same_kernel_and_adds(name):
    module = sassmith.load((TEXTS / name).read_text().encode("utf-16"), arch="sm_90")
    assert operations(module) == operations(load(CODED[0]))
    a, b = np.arange(32, dtype=np.float32), np.full(32, 0.5, np.float32)
    emulator.load(module).kernel().launch(a, b, grid=1, block=32)
    assert a.tolist() == [n + 0.5 for n in range(32)]


@pytest.mark.parametrize("name", UNCODED)
def test_computed_codes_are_called_so_and_prove_nothing(name):
    module, coded = load(name), load(CODED[0])
    for text in (module.to_text(), sassmith.analyze(module), sassmith.diff(coded, module)):
        assert "has no control codes" in str(text)
    assert "W0" in module.to_text()
    assert [each.rule for each in sassmith.check(module)] == ["unchecked"]


@pytest.mark.parametrize(
    ("name", "wait", "none"), [(CODED[0], "B--2---", "B------"), (CODED[1], "04:", "--:")]
)
def test_written_codes_are_checked(name, wait, none):
    assert (sassmith.check(load(name)), load(name).notes) == ([], ())
    found = sassmith.check(bare((TEXTS / name).read_text().replace(wait, none)))
    assert {each.rule for each in found} == {"missing-wait"}


def test_tritons_masks_are_decimal_and_its_labels_bare():
    (kernel,) = bare("Function:k\nLBB0:\n12:-:-:Y:d\t@P0 BRA LBB0;\n--:-:-:-:5\tEXIT;").kernels
    branch = kernel.instructions[0]
    assert str(branch.control) == "[B--23--:R-:W-:Y:S13]"
    assert kernel.label_positions()[branch.operation.operands[0].name] == 0


def test_a_forums_prose_is_passed_over_and_what_it_mentions_is_noted():
    module = bare(
        "Why is\nthe FADD R1, R2, R3 slow?\n> MOV R2, R4;\n> FADD R1, R2, R3  <-- here\n...\n> EXIT"
    )
    assert operations(module) == [["MOV R2, R4", "FADD R1, R2, R3"], ["EXIT"]]
    assert "line 2 was not read" in module.notes[-1].message


def test_a_branch_to_an_unknown_place_is_not_guessed():
    module = bare("FADD R1, R2, R3\n@P0 BRA 0x10\nFADD R1, R2, R3")
    assert any("leads is not known" in each.message for each in sassmith.check(module))
    assert sassmith.analyze(module).kernels


def test_a_label_outside_an_excerpt_is_not_taken_for_one_within():
    module = bare(".L_x_7:\n@P1 BRA `(.L_x_0)\n@P0 BRA `(.L_x_7)\nEXIT")
    assert operations(module) == [["@P1 BRA `(.L_outside_0)", "@P0 BRA `(.L_x_0)", "EXIT"]]


@pytest.mark.parametrize(
    "head", ['" Kernel Name ","add(float *, int)"', "Kernel Name;add", "add,Kernel Name"]
)
def test_a_tables_columns_are_found_by_name(head):
    module = bare(f'{head}\nHits;Source;Address\n"1,5";FADD R1, R2, R3;0x7f0000001000')
    assert (module.kernels[0].name, operations(module)) == ("add", [["FADD R1, R2, R3"]])


def test_a_listing_may_be_quoted_by_a_spreadsheet():
    assert operations(bare('"  /*0000*/  FADD R1, R2, R3 ";""')) == [["FADD R1, R2, R3"]]


def test_a_long_instruction_wraps_in_ncus_table():
    ruler = f"{'-' * 14} {'-' * 12} ---"
    rows = [
        ruler,
        "Address        Source       Hit",
        ruler,
        "0x7f0000001000 FADD R1, R2,   7",
        f"{'':15} R13",
    ]
    assert operations(bare("\n".join(rows))) == [["FADD R1, R2, R13"]]


def test_the_emulator_refuses_a_nan_whose_bits_are_hidden():
    kernel = emulator.load(bare("FSEL R0, RZ, -QNAN, PT\nEXIT")).kernel()
    with pytest.raises(SassmithError, match="hides a NaN's bits"):
        kernel.launch(grid=1, block=1)


@pytest.mark.parametrize(("arch", "name"), [("sm_80", "F2FP.PACK_AB"), ("sm_90", "F2FP.F16.F32.PACK_AB")])
def test_a_packing_conversion_may_lack_its_types(arch, name):
    assert operations(bare("F2FP.PACK_AB R3, R3, R0", arch)) == [[f"{name} R3, R3, R0"]]


def test_arch_stands_for_the_target_line():
    assert bare(".kernel k\nEXIT ;", "sm_86").target == "sm_86"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("IADD R4.CC, R0, R1;", "Fermi"),
        ("__global__ void k() {}", r"(?s)CUDA C\+\+.*sassmith compile"),
        ('__device__ void f() { asm(R"(.sass {\n.reg t\nMOV t, RZ ;\n})"); }', r"CUDA C\+\+"),
        (".version 8.0\n.target sm_90\n", "PTX"),
        ("Dear all,\nmy kernel is slow.", "no line of it is a SASS instruction"),
        ("MOV R0, R1\nFADDD R0, R1, R2", ":2:.*FADDD"),
    ],
)
def test_what_is_not_read_gets_one_message(text, message):
    with pytest.raises(SassmithError, match=message) as raised:
        sassmith.load(text.encode(), arch="sm_90" if "FADDD" in text else None)
    assert len(raised.value.diagnostics) == 1


def test_a_turingas_source_assembles_and_runs():
    """The source leaves 6 cycles before its store, where ptxas leaves 8. That is a warning."""
    source = sassmith.load(TEXTS / "turingas_style.sass", arch="sm_75")
    assert [(each.rule, each.location.line) for each in sassmith.check(source)] == [("stall-uncertain", 11)]
    module = sassmith.load(source.to_cubin())
    lane = np.full(1, 7, np.int32)
    emulator.load(module).kernel("kern").launch(lane, grid=1, block=1)
    assert (module.target, lane[0]) == ("sm_75", 0)


HEAD = "<PARAMS>\nn, 4 # packed\np, 8\n</PARAMS>\n<regs>\n2-9 ~ a<0-1>x, t\n</regs>\n<smem>64</smem>\nTOP:\n"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("MOV a1x, p[1]", "MOV R3, c[0x0][0x168]"),
        ("MOV t, gridDim.y", "MOV R4, c[0x0][0x10]"),
        ("LDG.E.32 t, [a0x+8]", "LDG.E.SYS R4, [R2+0x8]"),
        ("STG.E.GPU.STRONG [a0x], t", "STG.E.STRONG.GPU [R2], R4"),
        ("SHF.L t, t, 2, RZ", "SHF.L.U32 R4, R4, 2, RZ"),
        ("CS2R t, SR_CLOCKLO", "CS2R.32 R4, SR_CLOCKLO"),
        ("IADD3.X t, t, RZ, RZ, P0", "IADD3.X R4, R4, RZ, RZ, P0, !PT"),
        ("@!P0 BRA TOP", "@!P0 BRA `(TOP)"),
    ],
)
def test_turingas_names_and_defaults(written, meant):
    (kernel,) = sassmith.parse(f"{HEAD}12:1:-:y:a  {written};").kernels
    (line,) = kernel.instructions
    assert (kernel.shared, str(line.control), str(line.operation)) == (64, "[B--23--:R1:W-:Y:S10]", meant)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<code>\nraise SystemExit\n</code>", "(?s)never runs.*ExpandCode"),
        ("--:-:-:-:1 MOV t, {1 + 1};", "never runs"),
        ("--:-:-:-:1 MOV t, p[2];", "p has 2 words"),
        ("--:-:-:-:1 MOV u, t;", "u is not declared"),
        ("--:-:-:-:1 BRA END;", "the label END is not defined"),
        ("64:-:-:-:1 EXIT;", "not a control code"),
        ("<regs>\n0-2 : x\n</regs>", "3 registers and 1 names"),
    ],
)
def test_a_faulty_turingas_source_is_refused(line, message):
    with pytest.raises(SassmithError, match=message):
        sassmith.parse(HEAD + line)

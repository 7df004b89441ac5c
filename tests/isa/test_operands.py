from sassmith.isa.operands import Quirk, Register, RegisterFile, Style, renumbered, with_reuse


def test_registers_that_are_equal_but_spelled_differently_stay_apart():
    usual = Register(RegisterFile.UNIFORM, 4, Style("-", absolute=True, suffix=".H0_H0"))
    quirky = Register(usual.file, 4, Style("-", True, ".H0_H0", quirks=Quirk.SUFFIX_INSIDE_BARS))
    assert [str(renumbered(each, 6)) for each in (usual, quirky)] == ["-|UR6|.H0_H0", "-|UR6.H0_H0|"]


def test_a_reuse_flag_comes_and_goes_alone():
    register = Register(RegisterFile.GENERAL, 4, Style("-", suffix=".H1_H1"))
    assert str(with_reuse(register, True)) == "-R4.reuse.H1_H1"
    assert with_reuse(with_reuse(register, True), False) == register

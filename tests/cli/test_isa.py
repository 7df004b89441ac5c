def test_isa_describes_a_mnemonic_or_lists_them(sassmith):
    assert sassmith("isa", "FFMA", "--arch", "sm_80", "--bits").stdout.count("## Bits of FFMA") > 4
    assert "FADD FCHK FFMA" in sassmith("isa").stdout
    assert "sm_30" in sassmith("isa", "FFMA", "--arch", "sm_30", status=2).stderr

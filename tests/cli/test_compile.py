SOURCE = 'extern "C" __global__ void NAME(int* out) { int unused; *out = 1; }\n'


def test_options_after_two_dashes_go_to_nvcc_and_warnings_are_shown(sassmith, tmp_path):
    (tmp_path / "a.cu").write_text(SOURCE)
    result = sassmith("compile", "a.cu", "--arch", "sm_86", "-o", "a.cubin", "--", "-DNAME=one", "-lineinfo")
    cubin = (tmp_path / "a.cubin").read_bytes()
    assert b".text.one" in cubin
    assert b".debug_line" in cubin
    assert "unused" in result.stderr


def test_a_compiler_error_leaves_the_output_as_it_was(sassmith, tmp_path):
    (tmp_path / "a.cu").write_text("\nint x = y;\n")
    (tmp_path / "a.cubin").write_text("old")
    result = sassmith("compile", "a.cu", "--arch", "sm_90", "-o", "a.cubin", status=2)
    assert result.stderr.startswith('a.cu:2: error: identifier "y" is undefined')
    assert (tmp_path / "a.cubin").read_text() == "old"


def test_an_unknown_suffix_is_refused(sassmith):
    result = sassmith("compile", "a.cu", "--arch", "sm_90", "-o", "a.o", status=2)
    assert result.stderr == "a.o: error: the suffix picks the format; use .cubin or .sass\n"


def test_a_sass_suffix_gives_text(sassmith, tmp_path):
    (tmp_path / "a.cu").write_text(SOURCE)
    sassmith("compile", "a.cu", "--arch", "sm_90", "-o", "a.sass")
    assert ".kernel NAME" in (tmp_path / "a.sass").read_text()

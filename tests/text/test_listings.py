import functools
import re

import pytest

import sassmith
from sassmith import SassmithError
from tools.fuzz.packing import fatbin_of, printed

TOOLS = {"cuobjdump": ("-sass",), "nvdisasm": ("-hex", "-g")}


@pytest.fixture(scope="module")
def listing(compile_case):
    return functools.cache(
        lambda tool, target="sm_90": printed(
            compile_case("calls.cu", target, "-lineinfo"), tool, *TOOLS[tool]
        )
    )


def code(kernel):
    """Labels are numbered as they are met, so only what they stand for is compared."""
    places = {name: str(position) for name, position in kernel.label_positions().items()}
    return [
        (
            each.control,
            each.operation.name,
            [places.get(getattr(part, "name", ""), part) for part in each.operation.operands],
        )
        for each in kernel.instructions
    ]


def lines_of(text, kernel):
    lines = text.split("\n")
    return lines[next(at for at, line in enumerate(lines) if line.endswith(f"Function : {kernel}")) + 2 :]


def errors(module):
    return [finding for finding in sassmith.check(module) if finding.severity == "error"]


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_whole_listing_gives_the_cubins_instructions_and_control_codes(compile_case, listing, tool, target):
    module = sassmith.parse(listing(tool, target))
    original = sassmith.load(compile_case("calls.cu", target, "-lineinfo"))
    assert module.target == target
    assert {each.name: code(each) for each in module.kernels} == {
        each.name: code(each) for each in original.kernels
    }
    assert errors(module) == []


@pytest.mark.parametrize("options", [(), ("-hex",)])
def test_nvdisasm_on_relocatable_code_gives_an_indirect_branchs_base(compile_case, options):
    text = printed(compile_case("calls.cu", "sm_90", "-rdc=true"), "nvdisasm", *options)
    assert re.search(r"BRX R\d+ `\(jump_table\)", sassmith.parse(text).select("jump_table").to_text())


def test_nvdisasm_also_gives_jump_targets_and_source_lines(listing):
    (kernel,) = sassmith.parse(listing("nvdisasm")).select("jump_table").kernels
    assert [len(each.targets) for each in kernel.instructions if each.targets] == [4]
    assert kernel.instructions[0].source.file.endswith("calls.cu")
    assert kernel.instructions[0].source.line == 17


def test_a_hazard_is_found_in_the_hex_words_and_shown_on_its_line(listing):
    lines = lines_of(listing("cuobjdump"), "many_exits")[:40]
    at = next(at for at, line in enumerate(lines) if "SHFL" in line)
    before, _, after = lines[at + 1].partition("0x")
    lines[at + 1] = f"{before}0x{int(after[:16], 16) & ~(0x3F << 52):016x} */"
    found = errors(sassmith.load("\n".join(lines).encode(), arch="sm_90"))
    assert (found[0].rule, found[0].location.line) == ("missing-wait", at + 1)


def test_any_part_of_a_listing_reads_without_false_errors(listing):
    lines = lines_of(listing("cuobjdump"), "divide")[:200]
    for start in range(0, 160, 7):
        quoted = ["Why is this slow?", "```", *(f"> {line}" for line in lines[start : start + 40]), "```"]
        module = sassmith.load("\r\n".join(quoted).encode(), arch="sm_90")
        assert sum(len(each.instructions) for each in module.kernels) == 20 - start % 2
        assert errors(module) == []


def test_lines_left_out_split_the_code(listing):
    lines = lines_of(listing("cuobjdump"), "divide")
    module = sassmith.load(
        "\n".join(["Function : k", *lines[:4], "...", *lines[20:26]]).encode(), arch="sm_90"
    )
    assert [(each.name, len(each.instructions)) for each in module.kernels] == [("k", 2), ("k.0xa0", 3)]


def test_a_listing_of_several_targets_needs_a_choice(compile_case):
    fatbin = fatbin_of({target: compile_case("three_fma.ptx", target) for target in ("sm_80", "sm_90a")})
    text = printed(fatbin, "cuobjdump", "-sass").encode()
    with pytest.raises(SassmithError, match=r"(?s)--arch sm_80\n.*--arch sm_90a"):
        sassmith.load(text)
    for target in ("sm_80", "sm_90a"):
        (ours,), (theirs,) = (sassmith.load(each, arch=target).kernels for each in (text, fatbin))
        assert code(ours) == code(theirs)


@pytest.mark.parametrize(
    ("spoil", "arch", "message"),
    [
        (lambda lines: lines, None, "does not say which GPU"),
        (lambda lines: [*lines[:2], "MOV R0, R1 ;", *lines[2:]], "sm_90", ":3:.*has no address"),
        (lambda lines: [lines[0].replace("0x28", "0x20")], "sm_90", "words of this line say `LDC R1"),
        (lambda lines: [lines[0].replace("R1", "R2"), *lines[1:]], "sm_90", "words of this line say `LDC R1"),
    ],
)
def test_what_cannot_be_known_is_asked_for(listing, spoil, arch, message):
    with pytest.raises(SassmithError, match=message):
        sassmith.load("\n".join(spoil(lines_of(listing("cuobjdump"), "divide")[:20])).encode(), arch=arch)


def test_a_listing_assembles_only_by_way_of_its_text(listing):
    module = sassmith.parse(listing("cuobjdump")).select("many_exits")
    with pytest.raises(SassmithError, match="a listing lacks the parameters"):
        module.to_cubin()
    assert code(sassmith.load(sassmith.parse(module.to_text()).to_cubin()).kernels[0]) == code(
        module.kernels[0]
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"(IMAD.WIDE.U32 R\d+, R\d+, )0x4", r"\g<1>0x8"),
        (r"(FFMA R\d+, )-", r"\1"),
        (r"@!P", "@P"),
        (r"\+0x80\]", "+0x84]"),
        (r"\.GE\.", ".LT."),
        (r"BRA 0x", "BRA 0x1"),
        (r"-QNAN", "+QNAN"),
    ],
)
def test_any_edit_that_disagrees_with_the_words_is_an_error(listing, old, new):
    text = listing("cuobjdump")
    edited = re.sub(old, new, text, count=1)
    assert edited != text
    with pytest.raises(SassmithError, match="the hexadecimal words of this line say"):
        sassmith.parse(edited)


def as_rows(text, layout):
    """A listing of cuobjdump's with no words, in the layout of another tool."""
    row = r"(?m)^\s*/\*(\w{4})\*/\s*([^;]*?) ?;.*\n.*"
    return re.sub(row, lambda found: layout(int(found[1], 16), found[2]), text)


BASE = 0x7F3A5B2D1000


def absolute(text):
    target = r"((?:BRA|BSSY|CALL.REL|RET.REL)\b.*)(0x\w+)$"
    return re.sub(target, lambda found: f"{found[1]}{BASE + int(found[2], 16):#x}", text)


LAYOUTS = {
    "addresses": lambda at, text: f"/*{at:04x}*/ {text} ;",
    "bare": lambda _, text: f"    {text};",
    "cuda-gdb": lambda at, text: f"{'  ' if at else '=>'} {BASE + at:#018x} <+{at}>:\t{text} ",
    "csv": lambda at, text: f'"{BASE + at:#x}","   {absolute(text)}","12"',
    "ncu": lambda at, text: f"{BASE + at:#x}     {absolute(text)}      12   0.5",
}


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_text_without_words_gives_the_same_operations(listing, layout, target):
    """On sm_80 that includes the descriptor, which the text hides."""
    text = "Function : divide\n" + "\n".join(lines_of(listing("cuobjdump", target), "divide"))
    text = text.partition("......")[0]
    (ours,), (theirs,) = (
        sassmith.parse(each, arch=target).kernels for each in (as_rows(text, LAYOUTS[layout]), text)
    )
    assert not any(each.control for each in ours.instructions)
    assert (ours.entry, ours.subroutines) == (True, theirs.subroutines)
    differing = [a for a, b in zip(code(ours), code(theirs), strict=True) if a[1:] != b[1:]]
    assert all("NotANumber" in str(each) for each in differing)


def test_compiler_explorers_labels_head_functions(listing):
    lines = re.findall(r"(?m)^(?!\.text|\.nv)\S+:$|(?<=\*/) +[@A-Z][^;\n]*", listing("nvdisasm"))
    ours, theirs = sassmith.parse("\n".join(lines), arch="sm_90"), sassmith.parse(listing("nvdisasm"))
    assert [(each.name, each.entry, len(each.instructions)) for each in ours.kernels] == [
        (each.name, each.entry, len(each.instructions)) for each in theirs.kernels
    ]

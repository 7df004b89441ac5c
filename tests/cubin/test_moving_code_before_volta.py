"""With a NOP before every instruction, the Nth instruction becomes number 2N + 1 and its label number 2N.

Control words lie between the instructions, so the addresses of both are read from nvdisasm's listing.
"""

import re
import subprocess
from dataclasses import dataclass, field

import pytest

import sassmith
from sassmith.binary.elf import read_elf
from sassmith.cubin.image import Image
from tools.toolkits import CUDA_11

FILLER = "    [B------:R-:W-:-:S01]  NOP ;\n"
BUILDS = [("sm_35",), ("sm_35", "-G"), ("sm_35", "-rdc=true"), ("sm_52",), ("sm_52", "-G")]


@dataclass
class Listing:
    instructions: list[str] = field(default_factory=list)
    addresses: list[int] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)

    def label_address(self, position):
        """A label has the address after the instruction before it, which may be a control word's."""
        return self.addresses[position - 1] + 8 if position else 0


def read_listings(text):
    listings = {}
    for name, body in re.findall(r"(?s)\.section\s+\.text\.([^,]+),(.*?)(?=\.section\s|\Z)", text):
        listing, source = listings.setdefault(name, Listing()), ""
        for line in re.sub(r'\(\*"[^"]*"\*\)|[{};]', "", body).splitlines():
            if instruction := re.match(r"\s+/\*([0-9a-f]+)\*/(.*)", line):
                listing.addresses.append(int(instruction[1], 16))
                listing.instructions.append(" ".join(instruction[2].split()))
                listing.sources.append(source)
            elif line.endswith(":"):
                listing.labels[line[:-1]] = len(listing.instructions)
            elif "//##" in line:
                source = line
    return listings


@pytest.fixture(scope="module", params=BUILDS, ids=" ".join)
def cubins(request, compile_case):
    cubin = compile_case("calls.cu", *request.param)
    text = re.sub(r"(?m)^(?=\s*\[B)", FILLER, sassmith.load(cubin).to_text())
    return cubin, sassmith.parse(text).to_cubin()


@pytest.fixture(scope="module")
def listings(cubins, tmp_path_factory):
    def listing(cubin):
        """nvdisasm warns of the jump tables that ptxas itself writes, so its warnings are let pass."""
        path = tmp_path_factory.mktemp("listed") / "k.cubin"
        path.write_bytes(cubin)
        command = [CUDA_11.find_tool("nvdisasm"), "-c", "-g", "-ndf", path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    before, after = (read_listings(listing(cubin)) for cubin in cubins)
    assert before.keys() == after.keys()
    return {name: (before[name], after[name]) for name in before}


def test_branches_pushes_symbols_and_source_lines_follow(listings):
    def with_positions(text, listing, scale):
        return re.sub(r"\.L_x_\d+", lambda label: f"<{scale * listing.labels[label[0]]}>", text)

    for old, new in listings.values():
        count = max(n for n, text in enumerate(old.instructions) if not re.match("NOP|BRA", text)) + 1
        assert set(new.instructions[: 2 * count : 2]) == {"NOP"}
        for n in range(count):
            from_start = rf"\1 -{new.addresses[2 * n + 1] + 8:#x}"
            expected = re.sub(r"(BRX R\d+) -0x\w+", from_start, with_positions(old.instructions[n], old, 2))
            assert with_positions(new.instructions[2 * n + 1], new, 1) == expected
            assert new.sources[2 * n + 1] == old.sources[n]
        symbols = [name for name in old.labels if not name.startswith(".L")]
        assert [new.labels[name] for name in symbols] == [2 * old.labels[name] for name in symbols]


def test_attributes_follow(cubins, listings, inspect):
    def offsets(cubin, name):
        info = inspect(cubin, "cuobjdump", "-elf").partition(f"\n.nv.info.{name}\n")[2].split("\n\n.")[0]
        lists = re.findall(r"(?s)EIATTR_\w+_OFFSETS\n(.*?)(?=<0x|\Z)", info)
        lists += re.findall(r"Indirect Branch: (0x\w+)", info)
        targets = re.findall(r"Targets: ([0-9a-fx ]+)", info)
        return [[int(n, 16) for n in re.findall(r"0x\w+", " ".join(each))] for each in (lists, targets)]

    assert len(offsets(cubins[0], "many_exits")[0]) > 1
    for name, (old, new) in listings.items():
        (instructions, targets), moved = (offsets(cubin, name) for cubin in cubins)
        labels = {
            old.label_address(n): new.label_address(2 * n)
            for n in old.labels.values()
            if targets and 2 * n < len(new.addresses)
        }
        assert moved[0] == [new.addresses[2 * old.addresses.index(each) + 1] for each in instructions]
        assert moved[1] == [labels[each] for each in targets]


def test_a_jump_table_follows(cubins, listings):
    before, after = (
        memoryview(image.sections[image.section_names.index(".nv.constant2.jump_table")].data).cast("I")[:4]
        for image in (Image(read_elf(cubin)) for cubin in cubins)
    )
    old, new = listings["jump_table"]
    positions = {old.label_address(n): n for n in range(len(old.addresses))}
    assert after.tolist() == [new.label_address(2 * positions[each]) for each in before]

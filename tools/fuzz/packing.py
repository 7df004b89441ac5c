"""Puts cubins in the forms that users have, with NVIDIA's and GNU's tools. The tests use these too."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from sassmith import toolkit
from sassmith.binary.dialect import target_of
from sassmith.binary.elf import Elf, ElfSection, SectionType, read_elf
from sassmith.binary.symbols import string_at
from sassmith.isa.codec import Codec
from sassmith.targets import load_target
from tools import toolkits

_COMPRESSION = {
    "raw": ("--compress=false",),
    "lz4": ("--compress-all", "--compress-mode=speed"),
    "zstd": ("--compress-all", "--compress-mode=size"),
}
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+[@A-Z{]")


def run(*command: str | Path, files: Mapping[str, bytes], output: str = "") -> bytes:
    """Run in a directory that has just these files. Returns the file `output`, or else what was printed."""
    with tempfile.TemporaryDirectory() as directory:
        for name, data in files.items():
            Path(directory, name).write_bytes(data)
            Path(directory, name).chmod(0o755)
        done = subprocess.run(command, cwd=directory, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
        return Path(directory, output).read_bytes() if output else done.stdout


def fatbin_of(images: Mapping[str, bytes], compression: str = "raw") -> bytes:
    """`images` go by names such as `sm_90` and `compute_90`."""
    options = [
        f"--image3=kind={'elf' if name.startswith('sm') else 'ptx'},sm={name.partition('_')[2]},file={name}"
        for name in images
    ]
    tool = toolkit.find_tool("nvcc").with_name("fatbinary")
    return run(tool, "-64", "--create=out", *_COMPRESSION[compression], *options, files=images, output="out")


def object_of(source: str, *options: str, name: str = "unit") -> bytes:
    command = (str(toolkit.find_tool("nvcc")), "-c", "-Xcompiler=-fPIC", *options, f"{name}.cu", "-o", "out")
    return run(*command, files={f"{name}.cu": source.encode()}, output="out")


def archive_of(members: Mapping[str, bytes]) -> bytes:
    return run("ar", "rcsD", "out", *members, files=members, output="out")


def printed(data: bytes, tool: toolkit.locate.Tool, *options: str, target: str = "sm_90") -> str:
    return run(toolkits.find_tool(tool, target), *options, "in", files={"in": data}).decode()


def cuasm_of(cubin: bytes) -> str:
    """In the .cuasm format: the ELF headers as directives, around what nvdisasm prints for each section."""
    elf = read_elf(cubin)
    target = target_of(elf)
    text = printed(cubin, "nvdisasm", target=target)
    parts = re.split(r"^\s*\.section\s+([^,]+),.*\n", text, flags=re.MULTILINE)
    shown = dict(zip(parts[1::2], parts[2::2], strict=True))
    names = [string_at(elf.sections[elf.header.names].data, each.name_offset) for each in elf.sections]
    lines = list(_header(elf))
    for name, section in zip(names, elf.sections, strict=True):
        lines += _section(
            name, section, "" if name.startswith(".note") else shown.get(name, ""), load_target(target).codec
        )
    for segment in elf.segments:
        lines += [f".__segment {segment.type}, {segment.flags}", f".__segment_align {segment.align}"]
        ends = {"start": segment.first, "end": segment.last}
        lines += [f'.__segment_{end}section "{names[number]}"' for end, number in ends.items() if number]
    return "\n".join([*lines, ""])


def _header(elf: Elf) -> Iterator[str]:
    header = elf.header
    fields = {"ident_osabi": header.os_abi, "ident_abiversion": header.abi_version, "type": "ET_EXEC"}
    fields |= {"version": header.version, "entry": 0, "flags": hex(header.flags), "shstrndx": header.names}
    return (f"\t.__elf_{name} {value}" for name, value in fields.items())


def _section(name: str, section: ElfSection, shown: str, codec: Codec) -> Iterator[str]:
    yield f'\t.section "{name}"'
    fields = {"name": section.name_offset, "type": section.type, "flags": section.flags, "link": section.link}
    fields |= {"info": section.info, "entsize": section.entry_size}
    yield from (f"\t.__section_{field} {value:#x}" for field, value in fields.items())
    yield f"\t.align {section.align}"
    encodings = codec.split(section.data) if name.startswith(".text.") else []
    for line in shown.splitlines():
        if instruction := _INSTRUCTION.match(line):
            word = int.from_bytes(encodings[codec.position_at(int(instruction[1], 16)) or 0], "little")
            control = codec.control_of(word)
            line = f"  {control} {re.sub('[-+]QNAN', f'0f{word >> 32 & 0xFFFFFFFF:08x}', line)}"
        yield line
    if not shown and section.type not in (SectionType.REL, SectionType.RELA):
        for start in range(0, len(section.data), 32):
            yield f"\t.byte {', '.join(map(hex, section.data[start : start + 32]))}"

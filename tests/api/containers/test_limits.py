import re
import resource
import struct
import subprocess
import sys
import tracemalloc

import pytest
import zstandard

import sassmith
from sassmith import SassmithError
from sassmith.binary import limits
from sassmith.binary.symbols import StringTable

ZSTD, LZ4 = 0x8011, 0x2011
LOAD_EACH = """
import sassmith, sys
for path in sys.argv[1:]:
    try:
        sassmith.load(path)
    except sassmith.SassmithError as error:
        print(error)
"""


def entry(payload, flags, size):
    return struct.pack("<HHIQI8xI8xQ8xQ", 2, 0x101, 64, len(payload), len(payload), 90, flags, size) + payload


def fatbin(entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bomb(start, size):
    compressor = zstandard.ZstdCompressor(level=1).compressobj(size)
    blocks = (compressor.compress(start.ljust(1 << 20, b"\0")) for _ in range(size >> 20))
    return b"".join(blocks) + compressor.flush()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fatbin(entry(b"12345678", ZSTD, 1 << 40)), "a cubin would have 1,099,511,627,776 bytes"),
        (lambda: fatbin(entry(b"12345678", ZSTD, 1 << 29) * 300), "its cubins would unpack to at least"),
        (lambda: fatbin(entry(b"12345678", LZ4, 1 << 28)), "its lz4 data is not a cubin"),
        (lambda: fatbin(entry(bomb(b"", 1 << 26), ZSTD, 4096)), "its zstd data is not a cubin"),
        (lambda: fatbin(b"") * (limits.ENTRIES.most + 1), "at least 100,001 fatbins or entries"),
        (
            lambda: b".target sm_90\n.kernel k\n.constants\n.zero 0x30000000\n",
            r":4:1: .*the limit is 536,870,912",
        ),
        (lambda: b".target sm_90\n.kernel k\nMOV " + b"c[" * 100_000, "more than 64 brackets"),
        (lambda: b"x" + b"\n" * (limits.TEXT_LINES.most + 1), "the text has 10,000,001 lines"),
    ],
)
def test_what_is_past_a_limit_is_refused_by_name(make, message):
    with pytest.raises(SassmithError, match=message):
        sassmith.load(make())


def test_refusals_come_under_a_memory_cap(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(limits.FILE_BYTES.most + 1)
    size = 400 << 20
    (tmp_path / "zeros").write_bytes(fatbin(entry(bomb(b"", size), ZSTD, size)))
    (tmp_path / "within").write_bytes(fatbin(entry(bomb(b"\x7fELF", size), ZSTD, size)))
    done = subprocess.run(
        [sys.executable, "-c", LOAD_EACH, *(tmp_path / name for name in ("huge", "zeros", "within"))],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (256 << 20,) * 2),
        capture_output=True,
        text=True,
        check=True,
    )
    huge, zeros, within = done.stdout.splitlines()
    assert "the file has 17,179,869,185 bytes" in huge
    assert "is not a cubin" in zeros
    assert "not enough memory" in within


def test_zeros_in_a_string_table_cost_no_more_than_their_bytes():
    tracemalloc.start()
    table = StringTable(b"\0name\0".ljust(1 << 22, b"\0"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table.find(""), table.find("name")) == (0, 1)
    assert peak < 3 << 22


@pytest.mark.parametrize("section", [".shstrtab", ".strtab", ".nv.constant0.k"])
def test_assembling_holds_a_section_once_beside_the_cubin(section):
    size = 1 << 24
    small = sassmith.load(sassmith.load(b".target sm_90\n.kernel k\nEXIT ;\n").to_cubin()).to_text()
    text = re.sub(rf"\.section {section} .*\n", rf"\g<0>.zero 1\n.zero {size}\n", small).encode()
    tracemalloc.start()
    cubin = sassmith.load(text).to_cubin()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size < len(cubin) < peak < 2.5 * size

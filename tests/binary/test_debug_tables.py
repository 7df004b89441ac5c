import random

import pytest

from sassmith.binary import frames, lines
from sassmith.binary.reader import Reader, leb128
from sassmith.program.container import LineUnit


@pytest.mark.parametrize("value", [0, 63, 64, 127, 128, 1 << 40, -1, -64, -65, -(1 << 40)])
def test_signed_numbers_are_read_as_they_were_written(value):
    assert Reader(leb128(value, signed=True), "a number").leb128(signed=True) == value


def test_line_rows_are_read_as_they_were_written():
    generator = random.Random(1)
    rows, address = [], 0
    for _ in range(500):
        line, context = generator.choice((10, 11, 15, 900)), generator.randrange(len(rows) + 1)
        rows.append(lines.Row(address, generator.randrange(1, 4), line, context, generator.choice((0, 300))))
        address += generator.choice((0, 16, 16, 80, 4096))
    settings = LineUnit().settings
    program = lines.write_sequence(rows, address, settings)
    assert lines.read_sequence(Reader(program, "a sequence"), settings) == (rows, address)


def test_frame_rows_may_go_back_and_end_in_a_zero_that_is_not_padding():
    define_frame_address = bytes.fromhex("0c8180802800")
    entry = frames.Description(0, 0x40, 0x200, [(0, b""), (0x30, b""), (0x10, define_frame_address)])
    assert list(frames.read_entries(frames.write_entry(entry))) == [(0, entry)]

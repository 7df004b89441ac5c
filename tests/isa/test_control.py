import pytest

from sassmith.isa.control import CONTROL_MASK, Control, decode_control, parse_control
from sassmith.isa.errors import InstructionError


def test_the_notation_names_each_field():
    assert parse_control("[B0-2---:R3:W1:Y:S12]") == Control(12, yields=True, write=1, read=3, wait=0b101)


def test_every_code_comes_back_through_its_text():
    lowest = CONTROL_MASK & -CONTROL_MASK
    for bits in range(0, CONTROL_MASK + 1, 37 * lowest):
        assert parse_control(str(decode_control(bits))).bits == bits


@pytest.mark.parametrize(
    "text", ["[B------:R-:W-:-:S16]", "[B1-----:R-:W-:-:S01]", "[B------:R7:W-:-:S01]", "[]"]
)
def test_a_malformed_code_is_refused(text):
    with pytest.raises(InstructionError, match="not a control code"):
        parse_control(text)

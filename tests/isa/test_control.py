import pytest

from sassmith.isa.control import Control, parse_control
from sassmith.isa.errors import InstructionError
from sassmith.targets import load_target


def test_the_notation_names_each_field():
    assert parse_control("[B0-2---:R3:W1:Y:S12]") == Control(12, yields=True, write=1, read=3, wait=0b101)


def test_every_code_comes_back_through_its_text():
    codec = load_target("sm_90").codec
    lowest = codec.control_mask & -codec.control_mask
    for bits in range(0, codec.control_mask + 1, 37 * lowest):
        assert codec.control_bits(parse_control(str(codec.control_of(bits)))) == bits


@pytest.mark.parametrize(
    "text", ["[B------:R-:W-:-:S16]", "[B1-----:R-:W-:-:S01]", "[B------:R7:W-:-:S01]", "[]"]
)
def test_a_malformed_code_is_refused(text):
    with pytest.raises(InstructionError, match="not a control code"):
        parse_control(text)

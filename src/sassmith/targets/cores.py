"""How each family of GPUs issues instructions, and the units of those before Volta.

No GPU before Volta was measured. Their intervals are from the CUDA Programming Guide's table of throughputs,
and the rest is ptxas's practice or is reported; docs/pre-volta-timing.md says which.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sassmith.isa.control import DRAINED, MAX_KEPLER_STALL, MAX_STALL, Control
from sassmith.isa.operation import Operation
from sassmith.targets.units import Pipe, Unit, unit_of

_TEXTURE_WAIT = 0x80
_CONVERSIONS = frozenset({"F2F", "F2I", "I2F"})
WIDE_TYPES = frozenset({"F64", "S64", "U64"})
_WIDE_CONVERSION = Unit("special_wide", Pipe.SPECIAL)


@dataclass(frozen=True, eq=False)
class Core:
    """The rules of a family's warp scheduler. The defaults are those from Volta on."""

    dual_issue: bool = False
    """Whether stall 0 without yield issues the next instruction in the same cycle."""
    pairs_span_words: bool = True
    """Whether two instructions may issue together though a control word stands between them."""
    is_interlocked: bool = False
    """Whether the hardware waits for operands by itself, so that a control code is only a stall."""
    longest_stall: int = MAX_STALL
    long_pauses: Mapping[int, int] = field(default_factory=dict)
    """The stalls above 11 that are legal without yield, each with the cycles that ptxas counts it as."""
    transfer_cycles: int = 0
    """The least stall of a transfer of control or a barrier, where one is known."""
    barrier_spacing: int = 0
    """The cycles that ptxas leaves before a barrier, from the start or from the end of the last's stall."""
    buffers_operands: bool = True
    """Whether an instruction has some cycles to fetch its operands, which hides most bank conflicts."""
    has_reuse_cache: bool = True
    has_bypasses: bool = True
    """Whether a result reaches its own pipe sooner than another."""
    slowest_read: int = 7
    """The cycles after which any instruction with no scoreboard has read its operands."""
    always_shared: tuple[str, ...] = ()
    """The units that some later chips give each scheduler, but no chip of this family does."""
    light_cycles: int = 2
    """The cycles that ordinary arithmetic holds the lighter half of the cores. It holds the other for two."""
    units: Mapping[str, Unit] | None = None
    """The unit of each mnemonic, if they are not Volta's. Any other mnemonic is a unit by itself."""
    intervals: Mapping[str, int] = field(default_factory=dict)
    """By unit, the cycles for which an instruction holds it, where ptxas's stalls do not show that."""

    @property
    def arithmetic_rate(self) -> float:
        """How many ordinary instructions the two halves of a scheduler's cores take in a cycle."""
        return 1 / 2 + 1 / self.light_cycles

    def cycles(self, control: Control) -> int:
        """The fewest cycles from the issue of an instruction with this code to that of the next."""
        if control.byte is not None and control.byte >= _TEXTURE_WAIT:
            return 4 * (control.byte >> 4 & 7) or 1  # as ptxas counts 0x92, 0xa2, 0xb2 and 0xc2
        if control.yields or not self.dual_issue:
            return control.stall or DRAINED
        return self.long_pauses.get(control.stall, control.stall)

    def unit_of(self, operation: Operation) -> Unit:
        if self.units is None:
            return unit_of(operation)
        mnemonic = operation.mnemonic
        if mnemonic in _CONVERSIONS and not WIDE_TYPES.isdisjoint(operation.modifiers):
            return _WIDE_CONVERSION
        return self.units.get(mnemonic) or Unit(mnemonic, Pipe.MEMORY)


def _units(alone: Mapping[Pipe, str], **groups: tuple[Pipe, str]) -> dict[str, Unit]:
    """Each of the `groups` is a unit with its pipe and mnemonics. Those in `alone` are each their own."""
    units = {mnemonic: Unit(mnemonic, pipe) for pipe, some in alone.items() for mnemonic in some.split()}
    units[_WIDE_CONVERSION.name] = _WIDE_CONVERSION
    return units | {each: Unit(name, pipe) for name, (pipe, some) in groups.items() for each in some.split()}


_FP32 = Pipe.FMA, "FADD FADD32I FFMA FFMA32I FMUL FMUL32I"
_FP64 = Pipe.DOUBLE, "DADD DFMA DMNMX DMUL DSET DSETP"
_BRANCHES = Pipe.CONTROL, "BRA BRK CONT SYNC"
_CONTROL = "BAR BPT BRX CAL DEPBAR EXIT JCAL JMP JMX KIL NOP PBK PCNT PRET RAM RET SAM SSY TEXDEPBAR"
_VIDEO = (
    "VABSDIFF VABSDIFF2 VABSDIFF4 VADD VADD2 VADD4 VMAD VMNMX VMNMX2 VMNMX4 VSET VSET2 VSET4 VSETP VSHL VSHR"
)

VOLTA = Core()
MAXWELL = Core(
    dual_issue=True,
    slowest_read=6,
    always_shared=("double",),
    long_pauses={13: 6, 14: 8, 15: 15},
    transfer_cycles=5,
    barrier_spacing=49,
    buffers_operands=False,
    has_bypasses=False,
    units=_units(
        {Pipe.ALU: f"CS2R CSET CSETP FCHK FSWZADD IDP P2R R2P RRO VOTE {_VIDEO}", Pipe.CONTROL: _CONTROL},
        fma=_FP32,
        alu=(Pipe.ALU, "IADD IADD3 IADD32I LOP LOP3 LOP32I MOV MOV32I SEL XMAD"),
        shift=(Pipe.ALU, "BFE BFI ISCADD ISCADD32I LEA PRMT SHF SHL SHR"),
        compare=(Pipe.ALU, "FCMP FMNMX FSET FSETP ICMP IMNMX ISET ISETP PSET PSETP"),
        half=(Pipe.HALF, "HADD2 HADD2_32I HFMA2 HFMA2_32I HMUL2 HMUL2_32I HSET2 HSETP2"),
        double=_FP64,
        special=(Pipe.SPECIAL, "F2F F2I FLO I2F I2I MUFU POPC"),
        imad=(Pipe.SPECIAL, "IMAD IMAD32I IMADSP IMUL IMUL32I"),
        shared=(Pipe.MEMORY, "ATOMS LDS STS"),
        global_load=(Pipe.MEMORY, "LDG LDL"),
        global_store=(Pipe.MEMORY, "RED STG STL"),
        generic_load=(Pipe.MEMORY, "LD"),
        generic_store=(Pipe.MEMORY, "ST"),
        texture=(Pipe.MEMORY, "TEX TEXS TLD TLD4 TLD4S TLDS TMML TXA TXD TXQ"),
        surface=(Pipe.MEMORY, "SUATOM SULD SURED SUST"),
        branch=_BRANCHES,
    ),
    intervals={"shift": 2, "compare": 2, "double": 32, "special": 4, "special_wide": 32, "imad": 4},
)
PASCAL = replace(MAXWELL, always_shared=())
KEPLER = Core(
    dual_issue=True,
    pairs_span_words=False,
    is_interlocked=True,
    longest_stall=MAX_KEPLER_STALL,
    buffers_operands=False,
    has_bypasses=False,
    has_reuse_cache=False,
    light_cycles=1,
    units=_units(
        {Pipe.ALU: f"CSET CSETP FCHK P2R R2P RRO SUBFM SUCLAMP SUEAU VOTE {_VIDEO}", Pipe.CONTROL: _CONTROL},
        fma=_FP32,
        alu=(Pipe.ALU, "IADD IADD32I ISUB LOP LOP32I MOV MOV32I SEL"),
        shift=(Pipe.ALU, "BFE BFI ISCADD ISCADD32I PRMT SHF SHL SHR"),
        compare=(Pipe.ALU, "FCMP FMNMX FSET FSETP ICMP IMNMX ISET ISETP PSET PSETP"),
        imad=(Pipe.ALU, "IMAD IMAD32I IMADSP IMUL IMUL32I ISAD"),
        double=_FP64,
        special=(Pipe.SPECIAL, "F2F F2I FLO I2F I2I MUFU POPC"),
        shared=(Pipe.MEMORY, "LDS LDSLK STS STSCUL"),
        local=(Pipe.MEMORY, "LDL STL"),
        generic=(Pipe.MEMORY, "ATOM LD RED ST"),
        texture=(Pipe.MEMORY, "LDG TEX TLD TLD4 TMML TXA TXD TXQ"),
        branch=_BRANCHES,
    ),
    intervals={"shift": 2, "imad": 4, "double": 2, "special": 4, "special_wide": 4},
)

"""The description of each GPU. Each is an earlier one with what changed; docs/targets.md says how to add one.

Cubins are as CUDA 13.0 writes them (11.8 before sm_70, 12.9 for sm_70, 13.5 for sm_107). A multiprocessor's
limits are those of the CUDA Programming Guide and the toolkit's occupancy calculator, with as much of the
data cache given to shared memory as the GPU allows. sm_90's tensor core was measured, and the others are as
Xie et al. report in "MMA-Sim" (arXiv 2511.10909).
"""

from __future__ import annotations

from dataclasses import replace

from sassmith.binary.attributes import Attribute, AttributeForm
from sassmith.binary.dialect import NEW_ABI, OLD_ABI
from sassmith.diagnostics import SassmithError
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.shared_control import KeplerCodec, MaxwellCodec
from sassmith.targets.cores import KEPLER, MAXWELL, PASCAL
from sassmith.targets.names import Suffix, TargetName
from sassmith.targets.target import (
    ConstantBank,
    Conventions,
    Multiprocessor,
    RelocationTypes,
    Target,
    TensorCore,
)
from sassmith.targets.timing import MAXWELL_QUEUES, Queues, TimingModel


def _attributes(**values: int) -> tuple[Attribute, ...]:
    return tuple(Attribute.named(name, value) for name, value in values.items())


def _queues(*own: str, memory: str = "") -> Queues:
    """Each of `own` lists the units of one more queue; those in `memory` read in order with the loads."""
    shared_memory_path = frozenset({"shared", "SHFL", "MOVM", "QSPC"})
    everywhere = ("special", "texture", "REDUX", "S2UR", "BMOV branch")
    others = [frozenset(names.split()) for names in (*everywhere, *own)]
    loads = shared_memory_path | {"global", "LDGMC", "REDAS", "STAS", *memory.split()}
    apart = (frozenset({name}) for name in ("tensor_copy", "uniform_mbarrier", "SYNCS"))
    return Queues((loads, *apart, *others), (shared_memory_path, *others))


# Kepler

SM_35 = Target(
    generation=35,
    table_name="sm_35",
    codec_class=KeplerCodec,
    registers={
        RegisterFile.GENERAL: 255,
        RegisterFile.PREDICATE: 7,
        RegisterFile.UNIFORM: 0,
        RegisterFile.UNIFORM_PREDICATE: 0,
        RegisterFile.BARRIER: 0,
        RegisterFile.CONDITION: 1,
    },
    bank_pattern=(0, 1, 0, 1, 2, 3, 2, 3),
    scoreboards=0,
    spare_registers=0,
    constants=ConstantBank(
        parameter_base=0x140,
        large_parameter_base=0x140,
        block_size=0x28,
        grid_size=0x34,
        stack_top=0x44,
        descriptor=None,
        others={
            "shared window": 0x20,
            "local window": 0x24,
            "variables bank 64": 0xF0,
            "dynamic shared bytes": 0x114,
        },
    ),
    multiprocessor=Multiprocessor(warps=64, blocks=16, shared_kib=48, shared_step=256, reserved_shared=0),
    cubin=Conventions(
        OLD_ABI,
        118,
        _attributes(api_version=118, max_registers=255),
        relocations=RelocationTypes(
            immediate=12, low=13, high=14, call=12, constant_operand=25, constant_load=39, offset=16
        ),
        lists_branch_targets=False,
    ),
    timing=TimingModel("sm_35", Queues((), ()), core=KEPLER),
    tensor_core=TensorCore(block_bits=0, fraction_bits=0),  # there is none
    is_pre_volta=True,
    can_drain=False,
)
SM_37 = replace(
    SM_35,
    generation=37,
    multiprocessor=SM_35.multiprocessor._replace(shared_kib=112, registers_per_lane=1024),
)

# Maxwell and Pascal

SM_50 = replace(
    SM_35,
    generation=50,
    table_name="sm_50",
    codec_class=MaxwellCodec,
    bank_pattern=(0, 1, 2, 3),
    scoreboards=6,
    constants=SM_35.constants._replace(
        block_size=0x8,
        grid_size=0x14,
        stack_top=0x20,
        others={
            "shared window": 0x0,
            "local window": 0x4,
            "variables bank 64": 0xD0,
            "dynamic shared bytes": 0xFC,
        },
    ),
    multiprocessor=SM_35.multiprocessor._replace(blocks=32, shared_kib=64),
    cubin=SM_35.cubin._replace(
        attributes=(
            *_attributes(api_version=118),
            *map(Attribute.named, ("workaround_2393858", "workaround_1850030")),
            *_attributes(max_registers=255),
        ),
        relocations=RelocationTypes(
            immediate=42, low=43, high=44, call=42, constant_operand=50, constant_load=54, offset=45
        ),
        lists_branch_targets=True,
    ),
    timing=TimingModel("sm_50", MAXWELL_QUEUES, untimed=("double",), core=MAXWELL),
)
SM_52 = replace(
    SM_50,
    generation=52,
    table_name="sm_52",
    # nvdisasm reads these, but half-precision arithmetic came with sm_53.
    lacks=frozenset({"HADD2", "HADD2_32I", "HFMA2", "HFMA2_32I", "HMUL2", "HMUL2_32I", "HSET2", "HSETP2"}),
    multiprocessor=SM_50.multiprocessor._replace(shared_kib=96),
)
SM_53 = replace(
    SM_52,
    generation=53,
    lacks=frozenset(),
    multiprocessor=SM_50.multiprocessor._replace(registers_per_block=32768),
)
SM_60 = replace(
    SM_50,
    generation=60,
    table_name="sm_61",
    lacks=frozenset({"IDP"}),
    constants=SM_50.constants._replace(
        others={
            **SM_50.constants.others,
            "shared window high": 0x100,
            "local window high": 0x104,
            "multiprocessors": 0x108,
        }
    ),
    multiprocessor=SM_50.multiprocessor._replace(schedulers=2, registers_per_lane=1024),
    timing=SM_50.timing._replace(name="sm_60", untimed=(), core=PASCAL),
)
SM_61 = replace(
    SM_60,
    generation=61,
    lacks=frozenset(),
    multiprocessor=SM_52.multiprocessor,
    timing=SM_60.timing._replace(untimed=("double",)),
)
SM_62 = replace(SM_61, generation=62, multiprocessor=SM_53.multiprocessor)

# Volta and Turing

SM_70 = Target(
    generation=70,
    table_name="sm_70",
    registers={
        RegisterFile.GENERAL: 255,
        RegisterFile.PREDICATE: 7,
        RegisterFile.UNIFORM: 0,
        RegisterFile.UNIFORM_PREDICATE: 0,
        RegisterFile.BARRIER: 16,
        RegisterFile.CONDITION: 0,
    },
    bank_pattern=(0, 1),
    scoreboards=6,
    constants=ConstantBank(
        parameter_base=0x160,
        large_parameter_base=0x1A80,
        block_size=0x0,
        grid_size=0xC,
        stack_top=0x28,
        descriptor=None,
        others={
            "shared window 64": 0x18,
            "local window 64": 0x20,
            "dynamic shared bytes": 0x2C,
            "bank 0 64": 0x40,
            "variables bank 64": 0x50,
            "workspace": 0x8C,
            "multiprocessors": 0x10C,
            "reserved shared bytes": 0x114,
        },
    ),
    multiprocessor=Multiprocessor(warps=64, blocks=32, shared_kib=96, shared_step=256, reserved_shared=0),
    cubin=Conventions(OLD_ABI, 129, _attributes(api_version=129, max_registers=255, workarounds=1)),
    timing=TimingModel("sm_70", _queues("double", "HMMA", memory="BAR B2R")),
    tensor_core=TensorCore(block_bits=64, fraction_bits=23),
    halves_take_fp32=True,
    can_drain=False,
)
SM_75 = replace(
    SM_70,
    generation=75,
    table_name="sm_75",
    registers={**SM_70.registers, RegisterFile.UNIFORM: 63, RegisterFile.UNIFORM_PREDICATE: 7},
    multiprocessor=SM_70.multiprocessor._replace(warps=32, blocks=16, shared_kib=64),
    cubin=Conventions(
        NEW_ABI, 130, _attributes(api_version=130, max_registers=255, isa_version=0, workarounds=1)
    ),
    timing=TimingModel("sm_75", _queues("double", "HMMA IMMA BMMA", memory="BAR B2R")),
    tensor_core=TensorCore(block_bits=128, fraction_bits=24),
    can_drain=True,
)

# Ampere and Ada

_NO_WORKAROUND = Conventions(
    NEW_ABI, 130, _attributes(api_version=130, max_registers=255, isa_version=0), padding=8
)
SM_80 = replace(
    SM_75,
    generation=80,
    table_name="sm_80",
    constants=SM_75.constants._replace(descriptor=0x118),
    multiprocessor=Multiprocessor(warps=64, blocks=32, shared_kib=164),
    cubin=_NO_WORKAROUND._replace(
        attributes=(*_NO_WORKAROUND.attributes, Attribute.named("workaround_2861232"))
    ),
    timing=TimingModel("sm_80", _queues("double", "DMMA", memory="BAR B2R")),
    halves_take_fp32=False,
)
SM_86 = replace(
    SM_80,
    generation=86,
    table_name="sm_86",
    multiprocessor=Multiprocessor(warps=48, blocks=16, shared_kib=100),
    timing=SM_80.timing._replace(name="sm_86", untimed=("DMMA",)),
)
SM_87 = replace(
    SM_86,
    generation=87,
    multiprocessor=Multiprocessor(warps=48, blocks=16, shared_kib=164),
    cubin=_NO_WORKAROUND,
    timing=SM_86.timing._replace(name="sm_87"),
    preset=(Register(RegisterFile.UNIFORM, 2),),
)
SM_88 = replace(SM_86, generation=88)
SM_89 = replace(
    SM_86,
    generation=89,
    table_name="sm_89",
    multiprocessor=Multiprocessor(warps=48, blocks=24, shared_kib=100),
    cubin=_NO_WORKAROUND,
)

# Hopper

SM_90 = replace(
    SM_80,
    generation=90,
    table_name="sm_90",
    constants=SM_80.constants._replace(
        parameter_base=0x210,
        large_parameter_base=0x210,
        descriptor=0x208,
        others={
            "shared window 64": 0x18,
            "local window 64": 0x20,
            "dynamic shared bytes": 0x2C,
            "workspace": 0x44,
            "reserved shared offsets": 0x68,
            "variables bank 64": 0xD0,
            "multiprocessors": 0x10C,
            "reserved shared bytes": 0x114,
            "end of shared memory": 0x13C,
            "has clusters": 0x140,
            "cluster": 0x144,
            "cluster reciprocals": 0x150,
            "clusters": 0x15C,
            "blocks in a cluster": 0x188,
            "parameters 64": 0x198,
        },
        lookalikes={0x160: (4,)},  # %nclusterid.y
    ),
    multiprocessor=Multiprocessor(warps=64, blocks=32, shared_kib=228, barriers=64),
    cubin=SM_80.cubin._replace(
        attributes=_attributes(
            api_version=130, max_registers=255, sparse_mma_mask=0, isa_version=0x101, workarounds=8
        ),
        compatibility=(
            Attribute(0x2, AttributeForm.BYTE, (1,)),
            Attribute(0x5, AttributeForm.BYTE, (5,)),
            Attribute(0x7, AttributeForm.HALF, (0x101,)),
            Attribute(0x3, AttributeForm.BYTE, (0,)),
            Attribute(0x6, AttributeForm.BYTE, (1,)),
            Attribute(0xB, AttributeForm.WORDS, (0, 0)),
        ),
        reserved_shared=0x400,
        relocations=RelocationTypes(call=75),
        explicit_addends=True,
        registers_in_header=False,
        flags_ctaid_z=False,
        constants_last=True,
    ),
    timing=TimingModel("sm_90", _queues("DMMA"), is_measured=True),
    tensor_core=TensorCore(block_bits=256, fraction_bits=25),
    has_clusters=True,
    has_mbarrier_unit=True,
)
SM_90A = replace(SM_90, suffix=Suffix.SPECIFIC, table_name="sm_90a")

# Blackwell and later


def _blackwell_attributes(api: int = 130, isa: int = 0x101, *, workarounds: int) -> tuple[Attribute, ...]:
    return _attributes(
        api_version=api,
        max_registers=255,
        sparse_mma_mask=0,
        isa_version=isa,
        virtual_resources=0,
        workarounds=workarounds,
    )


_TENSOR_MEMORY = ("LDTM", "STTM", "UTCBAR UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTCSHIFT")
SM_100 = replace(
    SM_90,
    generation=100,
    table_name="sm_100",
    registers={**SM_90.registers, RegisterFile.UNIFORM: 80},
    constants=ConstantBank(
        parameter_base=0x380,
        large_parameter_base=0x380,
        block_size=0x360,
        grid_size=0x370,
        stack_top=0x37C,
        descriptor=0x358,
        others={
            "variables bank 64": 0x120,
            "reserved shared bytes": 0x16C,
            "workspace": 0x254,
            "cluster": 0x2A0,
            "dynamic shared bytes": 0x2AC,
            "cluster reciprocals": 0x2B0,
            "clusters": 0x2C0,
            "blocks in a cluster": 0x2CC,
            "multiprocessors": 0x2D0,
            "local window 64": 0x2F8,
            "parameters 64": 0x348,
            "has clusters": 0x36C,
        },
        lookalikes={0x160: (1, 2, 4, 8, 16)},  # a table of textures
    ),
    cubin=SM_90.cubin._replace(
        attributes=_blackwell_attributes(workarounds=8), uniform_zero=255, second_description=True
    ),
    timing=TimingModel("sm_100", _queues("DMMA", *_TENSOR_MEMORY, memory="UMEMSETS")),
    tensor_core=SM_90.tensor_core._replace(fp8_fraction_bits=25),
    uniform_load="LDCU",
)
SM_103 = replace(
    SM_100,
    generation=103,
    table_name="sm_103",
    multiprocessor=Multiprocessor(warps=64, blocks=32, shared_kib=228, barriers=32),
    timing=TimingModel(
        "sm_103", _queues("double", "DMMA", "IMMA", *_TENSOR_MEMORY, memory="UMEMSETS"), untimed=("DMMA",)
    ),
)
SM_107 = replace(
    SM_100,
    generation=107,
    table_name="sm_107",
    multiprocessor=Multiprocessor(warps=32, blocks=16, shared_kib=328, barriers=16),
    cubin=SM_100.cubin._replace(
        api_version=135,
        attributes=(
            *_blackwell_attributes(api=135, isa=0x103, workarounds=0x20),
            Attribute(0x6B, AttributeForm.HALF, (1,)),  # a further workaround, which every kernel has
        ),
        compatibility=(
            Attribute(0xC, AttributeForm.BYTE, (0,)),
            Attribute(0x2, AttributeForm.BYTE, (1,)),
            Attribute(0xD, AttributeForm.HALF, (0x103,)),
            Attribute(0x3, AttributeForm.BYTE, (0,)),
            Attribute(0xB, AttributeForm.WORDS, (0, 0)),
            Attribute(0xE, AttributeForm.HALF, (0x440,)),
        ),
    ),
    timing=TimingModel(
        "sm_107", _queues("DMMA", "IMMA", *_TENSOR_MEMORY, memory="UMEMSETS"), uneven_alu=True
    ),
)
SM_110 = replace(
    SM_100,
    generation=110,
    table_name="sm_110",
    multiprocessor=Multiprocessor(warps=48, blocks=24, shared_kib=228, barriers=24),
    timing=TimingModel(
        "sm_110", _queues("double", "DMMA", *_TENSOR_MEMORY, memory="UMEMSETS"), untimed=("DMMA",)
    ),
)
SM_120 = replace(
    SM_100,
    generation=120,
    table_name="sm_120",
    multiprocessor=Multiprocessor(warps=48, blocks=24, shared_kib=100, barriers=24),
    cubin=SM_100.cubin._replace(attributes=_blackwell_attributes(workarounds=0)),
    timing=TimingModel(
        "sm_120", _queues("double", "DMMA", memory="UMEMSETS"), untimed=("DMMA",), uneven_alu=True
    ),
)
SM_121 = replace(SM_120, generation=121)

TARGETS = {
    target.name: target
    for target in (
        *(SM_35, SM_37, SM_50, SM_52, SM_53, SM_60, SM_61, SM_62),
        *(SM_70, SM_75, SM_80, SM_86, SM_87, SM_88, SM_89, SM_90, SM_90A),
        *(
            replace(plain, suffix=suffix)
            for plain in (SM_100, SM_103, SM_107, SM_110, SM_120, SM_121)
            for suffix in (Suffix.PLAIN, Suffix.SPECIFIC, Suffix.FAMILY)
        ),
    )
}
DISTINCT_TARGETS = tuple(dict.fromkeys(target.table_name for target in TARGETS.values()))
"""The name of one target for each instruction table."""
OTHER_GPUS = (replace(SM_70, generation=72), replace(SM_110, generation=101))
"""GPUs that are no target here, but run a target's cubins. Only their multiprocessors are known."""
REFERENCE = SM_90
"""The target that is meant where none is named. Its measured costs stand in for those of the others."""


def load_target(name: str) -> Target:
    """The target of this name. Its instruction table and timing data are read when they are first used."""
    if name not in TARGETS:
        raise SassmithError(f"there is no instruction table for {name}; the targets are {', '.join(TARGETS)}")
    return TARGETS[name]


def gpus_running(target: Target) -> list[Target]:
    """The target, and the later GPUs that also run its cubins."""
    name = TargetName(target.generation, target.suffix)
    plain = (each for each in (*TARGETS.values(), *OTHER_GPUS) if each.suffix is Suffix.PLAIN)
    return [target, *(each for each in plain if each.gpu != target.gpu and name.runs_on(each.generation))]

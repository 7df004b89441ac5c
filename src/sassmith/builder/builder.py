"""The public class, which is made of a part for each subject. Each part builds on the one before it.

| file | adds |
| --- | --- |
| `kernel` | declarations, labels, and instructions as they are written |
| `expanding` | portable operations, and the checks of their types |
| `arithmetic` | functions of numbers, conversions and packing |
| `accesses` | pointers, loads, stores and variables |
| `control` | `if_`, loops and subroutines |
| `cooperation` | barriers, shuffles and reductions |
"""

from sassmith.builder.cooperation import CooperativeBuilder


class Builder(CooperativeBuilder):
    """One kernel. An attribute in capitals is an instruction: `k.FADD.FTZ(sum, sum, x)` adds one.

    The other methods declare things, or are portable operations, which become each target's own instructions.
    """

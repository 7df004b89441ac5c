"""A kernel that is only simplified, by way of which one that was also reshaped is proved.

The proof retraces rewrites only between corresponding blocks. This kernel is made from the original alone,
so `equiv` still needs nothing but two files, and it is not trusted: both steps are proved.
"""

from __future__ import annotations

from sassmith.codegen.allocate_registers import allocate_registers
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.coalesce import coalesce
from sassmith.diagnostics import SassmithError
from sassmith.ir import build_function
from sassmith.machine.model import Machine
from sassmith.passes.eliminate_common_subexpressions import eliminate_common_subexpressions
from sassmith.passes.factor_scales import factor_scales
from sassmith.passes.lift_waits import lift_waits
from sassmith.passes.release_registers import release_registers, without_control_codes
from sassmith.passes.simplify import simplify
from sassmith.program.kernel import Kernel
from sassmith.targets.occupancy import MOST_REGISTERS


def simplified_kernel(kernel: Kernel, machine: Machine) -> Kernel | None:
    """The kernel with its arithmetic rewritten, or None if that changes nothing or cannot be built."""
    if not kernel.entry:
        return None
    try:
        bare = without_control_codes(lift_waits(kernel, machine))
        function = eliminate_common_subexpressions(release_registers(build_function(bare, machine)))
        simpler = factor_scales(simplify(function))
        if simpler is function:
            return None
        return assign_control_codes(allocate_registers(coalesce(simpler), MOST_REGISTERS), machine)
    except SassmithError:
        return None

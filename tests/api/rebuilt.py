"""What the tests of `optimize` and `compile` ask of a result."""

import sassmith
from sassmith.machine.model import load_machine
from sassmith.machine.simulator import innermost_loops, simulate


def optimized(module, **options):
    """The result as it is read back from its bytes, proved again, with each kernel's summary."""
    summaries = []
    result = sassmith.load(sassmith.optimize(module, report=summaries.append, **options).to_cubin())
    assert sassmith.equiv(module, result)
    return result, {each.name: each for each in summaries}


def main_loop(module, name=None):
    kernel = next(each for each in module.kernels if name in (None, each.name))
    return [kernel.instructions[at] for at in max(innermost_loops(kernel), key=len)]


def pattern(module):
    return "".join({"LDG": "L", "HMMA": "m"}.get(each.operation.mnemonic, "") for each in main_loop(module))


def cycles(module, warps):
    kernel = module.kernels[0]
    return simulate(kernel, load_machine(module.target), innermost_loops(kernel)[0], warps)

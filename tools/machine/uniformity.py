"""Lists instructions that seem slower than their class: `python -m tools.machine.uniformity TARGET`.

A class's latency is the shortest seen for any member, so a slower member needs a class of its own. Each
line is a lead to look into: a distance can also repeat because something else always stands between.
"""

from __future__ import annotations

import argparse
import gc
from collections import defaultdict
from functools import partial

from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.model import load_machine
from sassmith.machine.timing import close_pairs, uses_in
from sassmith.targets import TARGETS
from tools.machine.mining import Tally, shows_latency
from tools.machine.samples import sample_kernels

_HORIZON = 15
_USUAL_SHARE = 0.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    target = parser.parse_args().target
    gc.disable()
    classes: dict[tuple[str, str], Tally] = defaultdict(Tally)
    members: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
    for kernel in sample_kernels(target):
        code = Code(kernel, load_machine(target))
        for pair in filter(partial(shows_latency, code), close_pairs(code, _HORIZON)):
            first, second = code.operations[pair.path[0]], code.operations[pair.second]
            for _, earlier, later in uses_in(code, pair) if pair.hazard is Hazard.READ_AFTER_WRITE else ():
                way = hash((first, second))
                classes[earlier, later].add(pair.elapsed, way)
                members[earlier, later, f"written by {first.mnemonic}"].add(pair.elapsed, way)
                members[earlier, later, f"read by {second.mnemonic}"].add(pair.elapsed, way)
    for (earlier, later, member), tally in sorted(members.items()):
        least, cases, samples = tally.record()
        usual = classes[earlier, later].least
        if least > usual and tally.is_sharp and cases > _USUAL_SHARE * samples:
            print(f"{earlier} to {later}: {usual}, but {least} when {member} ({cases} of {samples} samples)")


if __name__ == "__main__":
    main()

"""Regenerate mined machine models: `python -m tools.machine [TARGET...]`, after `python -m tools.corpus`."""

from __future__ import annotations

import argparse
import gc
import json
import re

from sassmith.targets import TARGETS
from sassmith.targets.timing import DATA
from tools.machine.mining import add_rare_pairs, mine
from tools.machine.samples import further_kernels, sample_kernels


def main() -> None:
    models = sorted({each.timing.name for each in TARGETS.values()})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {' '.join(models)}")
    parser.add_argument("--share", type=float, default=1, help="read only this share of the usual libraries")
    options = parser.parse_args()
    command = "python -m tools.machine" + f" --share {options.share}" * (options.share != 1)
    gc.disable()
    for target in options.targets or models:
        sharing = [each for each in TARGETS if TARGETS[each].timing.name == target]
        samples = {each: sample_kernels(each, options.share) for each in sharing}
        count = sum(len(kernel.instructions) for kernels in samples.values() for kernel in kernels)
        mined = mine(samples)
        searched = sum(
            add_rare_pairs(mined, each, further_kernels(each, options.share))
            for each in sharing
            if not TARGETS[each].timing.core.is_interlocked  # there a rare distance is no limit
        )
        origin = (
            f"Mined by `{command} {target}` from {count} instructions that ptxas compiled, "
            f"and {searched} more that were searched for rare pairs. "
            "A figure is [least cycles, distinct cases at that least, samples]."
        )
        text = json.dumps({"origin": origin, **mined}, indent=1)
        text = re.sub(r"\[\s+(\d+),\s+(\d+),\s+(\d+)\s+\]", r"[\1, \2, \3]", text)
        (DATA / f"{target}.mined.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

"""Compares the source lines that `analyze` gives with nvdisasm's, on the corpus's builds that have any.

With --optimize, each cubin goes through `sassmith.optimize` first. Each instruction must then still have
the line that it had, and nvdisasm must read that line from the new cubin.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import sassmith
from sassmith.analysis.sources import frames
from sassmith.isa.operation import Operation
from sassmith.isa.word import VOLTA_WORDS
from sassmith.targets import TARGETS
from tools import corpus
from tools.toolkits import find_tool

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+)")
_FRAME = re.compile(r'\s*//## File "([^"]*)", line (\d+)')
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/")


def nvdisasm_frames(cubin, target):
    """For each instruction: its kernel, its offset and the frames printed above it, which are often none."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "lines.cubin")
        path.write_bytes(cubin)
        nvdisasm = find_tool("nvdisasm", target)
        command = [nvdisasm, "-c", "-gi", path]  # -g, with the calls that inlined a line
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    kernel, printed = "", []
    for line in listing.splitlines():
        if match := _SECTION.match(line):
            kernel = match[1]
        elif match := _FRAME.match(line):
            printed.append((match[1], int(match[2])))
        elif match := _INSTRUCTION.match(line):
            yield kernel, int(match[1], 16), printed
            printed = []


def disagreements(module, cubin):
    """How many instructions have a line, and those for which nvdisasm has another.

    nvdisasm prints only when the innermost line changes, even from one function to the next. So the calls
    around a line are compared where it prints, and the line itself everywhere.
    """
    kernels = {kernel.name: kernel.instructions for kernel in module.kernels}
    count, wrong, last, has_printed = 0, [], [], False
    for name, offset, printed in nvdisasm_frames(cubin, module.target):
        last, has_printed = printed[:1] or last, bool(printed) or (has_printed and offset > 0)
        if offset < len(kernels[name]) * VOLTA_WORDS.word_bytes:
            ours = [
                (frame.file, frame.line)
                for frame in frames(kernels[name][offset // VOLTA_WORDS.word_bytes].source)
            ]
            count += bool(ours)
            if ours != printed if printed else (ours or has_printed) and ours[:1] != last:
                wrong.append(f"{name}+{offset:#x}: {ours}, but nvdisasm has {printed or last}")
    return count, wrong


def strays(original, optimised):
    """The instructions whose line no instruction of their kind had. Copies and NOPs may come and go."""

    def placed(module):
        return {
            (kernel.name, each.operation.mnemonic, tuple((at.file, at.line) for at in frames(each.source)))
            for kernel in module.kernels
            for each in kernel.instructions
            if isinstance(each.operation, Operation) and each.operation.mnemonic not in ("MOV", "IMAD", "NOP")
        }

    return [
        f"{name}: {mnemonic} on {lines}" for name, mnemonic, lines in placed(optimised) - placed(original)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimize", action="store_true")
    parser.add_argument("--arch")
    arguments = parser.parse_args()
    supported = (path for path in corpus.cubins(arguments.arch) if path.parent.name in TARGETS)
    paths = [path for path in supported if b".debug_line\0" in path.read_bytes()]
    total = differing = changed = 0
    for path in paths:
        cubin = path.read_bytes()
        module = original = sassmith.load(cubin)
        if arguments.optimize:
            module = sassmith.optimize(original)
            changed += (optimized := module.to_cubin(check=False)) != cubin
            cubin = optimized
        count, wrong = disagreements(module, cubin)
        wrong += strays(original, module)
        total, differing = total + count, differing + len(wrong)
        if wrong:
            print(f"{path.relative_to(corpus.ROOT)}: {len(wrong)} differ, such as {wrong[0]}")
    optimised = f" ({changed} changed by the optimiser)" if arguments.optimize else ""
    print(f"{len(paths)} cubins{optimised}, {total:,} instructions with a line, {differing} differ")
    return bool(differing or not total)


if __name__ == "__main__":
    sys.exit(main())

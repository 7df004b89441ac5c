"""The program that nvcc runs in place of ptxas: the real one, and then the hook on its output."""

from __future__ import annotations

import pickle
import re
import subprocess
import sys
from pathlib import Path

from sassmith.binary.packaging import is_cubin
from sassmith.checks.hazards import HazardError
from sassmith.diagnostics import SassmithError
from sassmith.integrations.files import reporting

_HAZARD, _BAD_INPUT = 1, 2
_ADDED_BY_NVCC = re.compile(r"^tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_|(\.(compute|sm|lto)_\w+)*\.(ptx|cubin)$")


def main(order: Path, arguments: list[str]) -> int:
    real, hook = pickle.loads(order.read_bytes())
    order.with_name("ran").touch()
    status = subprocess.run([real, *arguments]).returncode
    if status or "-o" not in arguments:
        return status  # with no output, ptxas only checks the PTX
    output = Path(arguments[arguments.index("-o") + 1])
    source = next((Path(each) for each in arguments if each.endswith(".ptx")), output)
    try:
        with reporting("rewrite", output):
            if output.is_file() and is_cubin(cubin := output.read_bytes()):
                # Were it left after a failure, a build tool would take it for finished.
                output.unlink()
                output.write_bytes(hook(cubin, _ADDED_BY_NVCC.sub("", source.name)))
    except SassmithError as error:
        print(error, file=sys.stderr)
        return _HAZARD if isinstance(error, HazardError) else _BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))

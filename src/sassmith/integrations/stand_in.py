"""What nvcc runs in place of ptxas: the real one, with any inline SASS spliced in, and then the hook."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from sassmith.binary.packaging import is_cubin
from sassmith.inline.ptxas import PtxasError, run_with_blocks
from sassmith.integrations.files import reporting
from sassmith.integrations.hook import Hook

_ADDED_BY_NVCC = re.compile(r"^tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_|(\.(compute|sm|lto)_\w+)*\.(ptx|cubin)$")


def stand_in(real: str, hook: Hook, witness: Path, arguments: list[str]) -> int:
    """The real tool's exit status. The file `witness` is made, to show that this ran."""
    witness.touch()
    command = [real, *arguments]
    try:
        status = 0 if run_with_blocks(command, sys.stderr) else subprocess.run(command).returncode
    except PtxasError as error:
        sys.stderr.write(error.output)
        return error.status
    if status or "-o" not in arguments:
        return status  # with no output, ptxas only checks the PTX
    output = Path(arguments[arguments.index("-o") + 1])
    source = next((Path(each) for each in arguments if each.endswith(".ptx")), output)
    with reporting("rewrite", output):
        if output.is_file() and is_cubin(cubin := output.read_bytes()):
            # Were it left after a failure, a build tool would take it for finished.
            output.unlink()
            output.write_bytes(hook(cubin, _ADDED_BY_NVCC.sub("", source.name)))
    return 0

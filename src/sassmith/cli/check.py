"""`sassmith check`."""

import sys
from typing import Annotated

import typer

import sassmith
from sassmith.cli.app import HAZARD
from sassmith.cli.options import Arch, Input, KernelPattern
from sassmith.cli.output import json_text
from sassmith.diagnostics import Severity


def check(
    source: Input,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Find hazards: what the GPU would compute wrongly, with no error."""
    kernels = 0
    findings = []
    for module in sassmith.load_all(source, arch=arch, kernel=kernel):
        kernels += len(module.kernels)
        findings += sassmith.check(module)
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    if as_json:
        print(json_text({"findings": [finding.to_json() for finding in findings]}), end="")
    else:
        for finding in findings:
            print(finding, file=sys.stderr)
        unchecked = len({finding.kernel for finding in findings if finding.rule == "unchecked"})
        warnings = sum(finding.severity is Severity.WARNING for finding in findings)
        counts = f"kernels: {kernels}, errors: {errors}, warnings: {warnings}"
        print(f"{source}: {counts}{f', not fully checked: {unchecked}' if unchecked else ''}")
    raise typer.Exit(HAZARD if errors else 0)

"""Findings in SARIF 2.1.0, the format in which CI services take the results of static analysis."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

from sassmith.analysis.finding import CostFinding
from sassmith.analysis.rules import RULES
from sassmith.binary.mangling import demangle
from sassmith.diagnostics import Location


def sarif_document(filename: str, findings: Sequence[CostFinding]) -> dict[str, Any]:
    """A finding with no source line is placed in the input, by its kernel and offset."""
    rules = [{"id": name, "shortDescription": {"text": meaning}} for name, meaning in RULES.items()]
    driver = {"name": "sassmith", "version": version("sassmith"), "rules": rules}
    results = [_result(filename, each) for each in findings]
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def _result(filename: str, finding: CostFinding) -> dict[str, Any]:
    name = demangle(finding.kernel)
    kernel = {"fullyQualifiedName": name, "decoratedName": finding.kernel, "kind": "function"}
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": str(finding.severity),
        "message": {"text": f"In {name}, {finding.message}. Help: {finding.help}."},
        "locations": [_place(finding.location or Location(filename)) | {"logicalLocations": [kernel]}],
        "relatedLocations": [
            _place(call) | {"id": number, "message": {"text": "inlined here"}}
            for number, call in enumerate(finding.inlined_at)
        ],
        "rank": round(100 * finding.share, 2),
        "properties": {"offset": finding.offset, "offsets": list(finding.offsets)},
    }


def _place(location: Location) -> dict[str, Any]:
    region = {"region": {"startLine": location.line}} if location.line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": _uri(location.file)}, **region}}


def _uri(file: str) -> str:
    """A path within the working directory is relative to it, as CI services want those of a checkout."""
    path, top = Path(file), Path.cwd()
    if path.is_absolute() and not path.is_relative_to(top):
        return path.as_uri()
    if PureWindowsPath(file).is_absolute() and not path.is_absolute():
        return PureWindowsPath(file).as_uri()
    return quote(bytes(path.relative_to(top) if path.is_absolute() else path))

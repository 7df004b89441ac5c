"""An analysis as one HTML page. All that comes from the input goes in as JSON, and is shown only as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader

from sassmith.analysis.sources import SourceFiles, base_name, printable
from sassmith.analysis.summary import KernelAnalysis
from sassmith.binary.mangling import demangle
from sassmith.report.terminal import bound_of, title_of

_CONTEXT = 12


def analysis_page(
    filename: str, document: dict[str, Any], kernels: Sequence[KernelAnalysis], files: SourceFiles
) -> str:
    """The HTML page of an analysis. `document` is that analysis as JSON, and is added to."""
    used: dict[str, set[int]] = {}
    for kernel, entry in zip(kernels, document["kernels"], strict=True):
        entry["title"] = demangle(kernel.name)
        entry["parts"] = [*filter(None, [entry.pop("outside_loops", None)]), *entry.pop("loops")]
        for loop, part in zip(kernel.parts, entry["parts"], strict=True):
            part |= {"title": title_of(loop), "bound": str(bound_of(loop))}
        for instruction in kernel.instructions:
            is_own = False
            for frame in instruction.frames:
                is_own |= (frame.file, frame.line) == (instruction.file, instruction.line)
                if is_own:
                    used.setdefault(frame.file, set()).add(frame.line)
    document["sources"] = [_excerpts(file, numbers, files) for file, numbers in used.items()]
    return render_page("page.html", printable(base_name(filename)) or "module", document)


def render_page(template: str, title: str, document: dict[str, Any]) -> str:
    environment = Environment(loader=PackageLoader("sassmith.report", "assets"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(title=title, document=document)


def _excerpts(file: str, numbers: set[int], files: SourceFiles) -> dict[str, Any]:
    """The lines that made code, and those around them. A file that is missing keeps its line numbers."""
    count = len(files.lines(file))
    near = {line for n in numbers for line in range(max(n - _CONTEXT, 1), min(n + _CONTEXT, count) + 1)}
    lines = [(number, files.text(file, number).expandtabs(4)) for number in sorted(near | numbers)]
    return {"file": file, "name": base_name(file), "found": bool(count), "lines": lines}

"""Runs the same PTX, built for sm_90 and for another target, in the emulator.

sm_90's semantics are held to a GPU, so agreement shows that the other target's mean what its compiler takes
them to mean.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from string import Template

import numpy as np
from numpy.typing import NDArray

import sassmith
from sassmith import emulator
from sassmith.diagnostics import SassmithError
from sassmith.targets import load_target
from tools.corpus.compilers import capability, supports
from tools.corpus.harness import IMMEDIATES, Source
from tools.corpus.templates import OPERAND, SNIPPETS, Access, Operand, expand, operands, read_sections
from tools.corpus.workspace import run
from tools.semantics.harness import TARGET
from tools.semantics.inputs import SOURCES, Kind, make_inputs
from tools.toolkits import find_tool

_FILES = (
    *(SNIPPETS / f"{name}.txt" for name in ("integer", "float", "half", "convert", "video", "sync")),
    Path(__file__).with_name("equivalents.txt"),
)
_ACROSS_LANES = re.compile("shfl|vote|match|redux|elect")
_TRIPS_PTXAS = re.compile(r"(min|max)\S* t,|; cvt\.pack|^add\.sat\.s32|^vset\.|^v.*\?b32\.")
"""These get no minus and no immediate. ptxas 13.0 drops the minus of max(max(a, -b), c) on sm_90 and can
crash on such a cvt.pack, and 12.9 takes the saturating a + -b for a - b. 11.8 writes a store for vset with an
immediate on Maxwell, and ignores the selector on a video instruction's."""
_NOT_AS_IN_THE_MANUAL = re.compile(
    r"^v\S+\.sat =b32\.|^v(add|sub|absdiff)\.(u32\S+\.sat|\S+\.(min|max))|^vmad\.u32\S+\.(sat|shr)"
)
"""From Volta on ptxas makes these of other instructions, with other results than the PTX manual gives. The
older targets are held to the manual's instead, which equivalents.txt spells out."""
_NANS = {"f16": (0x7FFF, 0x7C00), "f32": (0x7FFFFFFF, 0x7F800000), "f64": (2**63 - 1, 0x7FF << 52)}
"""For each type, the mask of the magnitude and the magnitude of infinity."""
_NEWER = {
    r"lop3\.b32": 50,
    r"\b(add|sub|mul|fma|neg|abs|set|setp)\.\S*f16": 53,
    r"dp[24]a": 61,
    r"szext|bmsk|match|lop3\.(and|or)": 70,
    r"tanh|ex2\.approx\.f16|cvt\.pack": 75,
}
"""The first generation for which ptxas takes each of these. The snippets are written for sm_75."""
_SOURCES = (Source.REGISTER, Source.UNIFORM, Source.MODIFIED, Source.IMMEDIATE)
_LAUNCHES, _THREADS, _UNIFORM_ROWS = 4, 192, 24
_ROW_BYTES = 8 * SOURCES * len(Kind)
_KERNEL = Template(f"""
.entry k$number(.param .u64 in, .param .u64 to, .param .align 8 .b8 rows[{_UNIFORM_ROWS * _ROW_BYTES}]) {{
.reg .b16 lane16, block16; .reg .b32 lane32, block32; .reg .b64 lane64, block64, row, out;
mov.u32 lane32, %tid.x; cvt.u16.u32 lane16, lane32; cvt.u64.u32 lane64, lane32;
mov.u32 block32, %ctaid.x; cvt.u16.u32 block16, block32; mov.b64 block64, {{block32, block32}};
ld.param.u64 row, [in]; mad.wide.u32 row, lane32, {_ROW_BYTES}, row;
ld.param.u64 out, [to]; mad.wide.u32 out, lane32, 8, out;
$body
ret; }}
""")


@dataclass
class Trial:
    """Some snippets of one template, as the body of a kernel."""

    minimum: str
    body: str = ""
    reference: str = ""
    """The body for sm_90."""
    results: list[str] = field(default_factory=list)
    """What makes each result."""
    types: list[str] = field(default_factory=list)

    @property
    def is_for_older(self) -> bool:
        """Whether only the targets before Volta are held to it."""
        return capability(self.minimum) < 70

    def compiles_for(self, target: str) -> bool:
        if self.is_for_older:  # Pascal has lost VMAD already
            return capability(target) < (60 if "vmad" in self.body else 70)
        lacking = (pattern for pattern, first in _NEWER.items() if capability(target) < first)
        return supports(target, self.minimum) and not any(re.search(each, self.body) for each in lacking)

    def add(self, snippet: str, source: Source, random: Random) -> None:
        """Adds a snippet whose sources are all uniform, or else of which one is of this kind."""
        code, _, equivalent = snippet.partition("<=>")
        found = operands(code)
        odd = random.choice([n for n, each in enumerate(found) if each.access is Access.READ] or [0])
        before, after, names, loaded = "", "", [], 0
        for place, operand in enumerate(found):
            elements = [f"v{place}_{n}" for n in range(max(1, operand.vector))]
            names.append("{" + ", ".join(elements) + "}" if operand.vector else elements[0])
            for name in elements:
                before += f".reg .{'pred' if operand.bits == 1 else f'b{operand.bits}'} {name}; "
                if operand.access is Access.READ:
                    kind = source if source is Source.UNIFORM or place == odd else Source.REGISTER
                    before += _load(name, operand, kind, loaded, random)
                    loaded += 1
                else:
                    after += _store(name, operand, source, len(self.results))
                    self.results.append(f"{code.strip()} ({source.name.lower()})")
                    self.types.append(operand.type)
        rest = iter(names)
        code = OPERAND.sub(lambda _: next(rest), code)
        equivalent = re.sub(r"%(\d)", lambda match: names[int(match[1])], equivalent)
        self.body += f"{{ {before}{{ {code} }} {after}}}\n"
        self.reference += f"{{ {before}{{ {equivalent or code} }} {after}}}\n"


def trials(snippets: int, seed: int = 0) -> list[Trial]:
    """One for each arithmetic template, with up to this many snippets, each with every kind of source."""
    found = []
    for path in _FILES:
        for section in read_sections(path):
            for template in section.templates:
                if "?ptr" in template or "slot" in template:
                    continue
                if path.stem == "sync" and not _ACROSS_LANES.match(template):
                    continue
                # A random mask of lanes would not name those that run.
                choices = list(dict.fromkeys(expand(template.replace("(-1|?b32)", "-1"))))
                random, trial = Random(f"{seed} {template}"), Trial(section.minimum)
                for snippet in random.sample(choices, min(snippets, len(choices))):
                    for source in _SOURCES[:2] if _TRIPS_PTXAS.search(snippet) else _SOURCES:
                        trial.add(snippet, source, random)
                found.append(trial)
    return found


def _kind(operand: Operand) -> Kind:
    name = operand.type.removesuffix("x2")
    return Kind(name) if name in list(Kind) else Kind.INTEGER


def _load(name: str, operand: Operand, source: Source, number: int, random: Random) -> str:
    if operand.bits == 1:
        word = _load("t", Operand(Access.READ, "u32", 0), source, number, random)
        return f"{{ .reg .b32 t; {word}setp.gt.u32 {name}, t, 99; }} "
    bits = operand.bits
    if source is Source.IMMEDIATE:
        choices = IMMEDIATES.get(operand.type.replace("bf", "f"), (3, 13, 0x1235, 2**bits - 5))
        return f"mov.b{bits} {name}, {random.choice(choices):#x}; "
    offset = 8 * (SOURCES * list(Kind).index(_kind(operand)) + number % SOURCES)
    offset += 4 * (number >= SOURCES and bits < 64)
    if source is Source.UNIFORM:
        offset += _ROW_BYTES * random.randrange(_UNIFORM_ROWS)
        return f"ld.param.b{bits} {name}, [rows+{offset}]; xor.b{bits} {name}, {name}, block{bits}; "
    load = f"ld.volatile.global.b{bits} {name}, [row+{offset}]; "
    if source is Source.REGISTER:
        return load
    floating = operand.type in ("f16", "f16x2", "f32", "f64")
    changes = (f"neg.{operand.type}", f"abs.{operand.type}") if floating else (f"neg.s{bits}", f"not.b{bits}")
    return f"{load}{random.choice(changes)} {name}, {name}; "


def _store(name: str, operand: Operand, source: Source, number: int) -> str:
    if operand.bits == 1:
        word = _store("t", Operand(Access.WRITE, "u32", 0), source, number)
        return f"{{ .reg .b32 t; selp.b32 t, 5, 9, {name}; {word}}} "
    # ptxas computes a value once for the warp only if what uses it can take a uniform register.
    scale = f"mul.lo.u{operand.bits} {name}, {name}, lane{operand.bits}; "
    store = f"st.volatile.global.b{operand.bits} [out+{8 * _THREADS * number}], {name}; "
    return scale * (source is Source.UNIFORM) + store


def run_trials(chosen: Sequence[Trial], target: str) -> Iterator[NDArray[np.uint64] | SassmithError]:
    """For each trial, its results by thread, or the reason why the emulator refuses it."""
    bodies = [trial.reference if target == TARGET else trial.body for trial in chosen]
    version = "7.8" if load_target(target).is_pre_volta else "8.8" if target == "sm_70" else "9.0"
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "trials.ptx"), Path(folder, "trials.cubin")
        kernels = (_KERNEL.substitute(number=number, body=body) for number, body in enumerate(bodies))
        ptx.write_text(f".version {version}\n.target {target}\n.address_size 64\n{''.join(kernels)}")
        run(find_tool("ptxas", target), f"-arch={target}", ptx, "-o", cubin)
        loaded = emulator.load(sassmith.load(cubin))
    inputs = np.hstack([make_inputs(kind, _LAUNCHES * _THREADS)[:, : 2 * SOURCES] for kind in Kind])
    for number, trial in enumerate(chosen):
        outputs = np.zeros((_LAUNCHES, len(trial.results), _THREADS), np.uint64)
        try:
            kernel = loaded.kernel(f"k{number}")
            for rows, results in zip(np.split(inputs, _LAUNCHES), outputs, strict=True):
                kernel.launch(rows, results, rows[:_UNIFORM_ROWS].tobytes(), grid=1, block=_THREADS)
        except SassmithError as error:
            yield error
        else:
            yield np.hstack(list(outputs))


def compare(chosen: Sequence[Trial], targets: Sequence[str]) -> Iterator[tuple[str, int, list[str]]]:
    """For each target, how many results were compared with sm_90's, and what differs or was refused."""
    references = list(run_trials(chosen, TARGET))
    for target in targets:
        kept = [n for n, each in enumerate(chosen) if each.compiles_for(target)]
        compared, complaints = 0, []
        for number, outputs in zip(kept, run_trials([chosen[n] for n in kept], target), strict=True):
            trial, reference = chosen[number], references[number]
            if isinstance(outputs, SassmithError) or isinstance(reference, SassmithError):
                error = outputs if isinstance(outputs, SassmithError) else reference
                complaints.append(f"{trial.results[0]}: {error}")
                continue
            is_older = load_target(target).is_pre_volta
            for what, type, got, wanted in zip(trial.results, trial.types, outputs, reference, strict=True):
                if is_older and not trial.is_for_older and _NOT_AS_IN_THE_MANUAL.search(what):
                    continue
                compared += 1
                differs = got != wanted
                if is_older and type in _NANS:  # PTX leaves a NaN's bits open, and the instructions differ
                    magnitude, infinity = _NANS[type]
                    differs &= np.minimum(got & magnitude, wanted & magnitude) <= infinity
                if len(rows := np.flatnonzero(differs)):
                    row = rows[0]
                    complaints.append(
                        f"{what}: {len(rows)} differ; in row {row}, {got[row]:#x} for {wanted[row]:#x}"
                    )
        yield target, compared, complaints

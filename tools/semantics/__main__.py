"""`python -m tools.semantics`: tests the semantics against a GPU, other targets, the proof and the corpus."""

from __future__ import annotations

import argparse
import sys

from benchmarks import suite
from benchmarks.emulator import BEFORE_VOLTA, build_for
from sassmith.diagnostics import SassmithError
from sassmith.targets import TARGETS
from tools import corpus
from tools.semantics import coverage, recording, soundness, suite_mutants, targets
from tools.semantics.cases import (
    MNEMONICS,
    has_semantics,
    illegal_cases,
    is_illegal,
    plain_cases,
    varied_cases,
)
from tools.semantics.harness import TARGET
from tools.semantics.inputs import Kind, make_inputs
from tools.semantics.recorder import batches_for, record
from tools.semantics.replay import disagreements

_PLAIN_ROWS, _VARIED_ROWS = 2048, 512


def _record(options: argparse.Namespace) -> bool:
    inputs = {kind: make_inputs(kind, _PLAIN_ROWS, options.seed) for kind in Kind}
    plain = dict.fromkeys(case for name in MNEMONICS for case in plain_cases(name))
    varied = [case for name in MNEMONICS for case in varied_cases(name, options.seed) if case not in plain]
    batches = [
        batch
        for cases, rows in ((plain, _PLAIN_ROWS), (varied, _VARIED_ROWS))
        for batch in batches_for(
            (each for each in cases if has_semantics(each) or (options.refused and not is_illegal(each))),
            inputs,
            rows,
        )
    ]
    batches += batches_for(illegal_cases([*plain, *varied]), inputs, _VARIED_ROWS)
    results = record(batches, options.seconds)
    complaints = list(disagreements(results))
    print(*complaints, *(f"illegal: {case}" for case, _ in results.faults), sep="\n")
    ran = sum(len(batch.cases) for batch, _ in results.outputs)
    left = sum(len(batch.cases) for batch in results.left)
    print(f"{ran} cases ran, {len(complaints)} differ, {len(results.faults)} fault, {left} had no time")
    if options.save and not left:
        recording.Recording.of(results, inputs).save(recording.PATH)
    return not complaints and not left


def _count(options: argparse.Namespace) -> bool:
    if not corpus.cubins():
        raise SassmithError("there is no corpus; `python -m tools.corpus` builds it")
    print("| target | instructions | with semantics | kernels | whole | most refused |")
    print("| --- " * 6 + "|")
    enough = True
    for target in TARGETS:
        kernels = coverage.sample_kernels(target, options.parts, options.cubins, options.seed)
        if (found := coverage.count(kernels, target)).kernels:
            most = ", ".join(f"{name} {count}" for name, count in found.refused.most_common(options.most))
            print(f"| {target} | {found.instructions:,} | {found.share:.2%} | ", end="")
            print(f"{found.kernels} | {found.whole_kernels} | {most} |", flush=True)
            enough &= found.share >= coverage.WANTED_SHARE
    return enough


def _compare_targets(options: argparse.Namespace) -> bool:
    agree = True
    for target, compared, complaints in targets.compare(
        targets.trials(options.snippets, options.seed), options.targets
    ):
        print(*complaints, f"{target}: {compared} results compared, {len(complaints)} complaints", sep="\n")
        agree &= not complaints
    return agree


def _mutate(options: argparse.Namespace) -> bool:
    return _report(soundness.try_mutants(options.mutants, options.seed, target=options.target))


def _mutate_suite(options: argparse.Namespace) -> bool:
    workloads = map(suite.workload, options.names) if options.names else suite.workloads()
    if options.target:
        built = (each for each in workloads if build_for(each, options.target))
        workloads = [each.for_target(options.target) for each in built]
    return _report(suite_mutants.try_mutants(workloads, options.mutants, options.seed))


def _report(tally: soundness.Tally) -> bool:
    for kind, tried in tally.tried.items():
        print(f"{kind}: {tally.proved[kind]} of {tried} proved")
    for mutant in tally.refused:
        print(f"proved, but not run: {mutant}")
    for mutant in tally.unsound:
        print(f"proved, but not equal: {mutant}")
    print(f"{tally.proved.total()} of {tally.tried.total()} proved, of which {len(tally.unsound)} differ")
    return not tally.unsound


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.semantics", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("gpu", help="run every form on an sm_90 GPU, and compare")
    command.add_argument("--refused", action="store_true", help="also those with no semantics; some fault")
    command.add_argument("--save", action="store_true", help="replace the recording that the tests use")
    command.add_argument("--seconds", type=float, default=600, help="the time limit")
    command.set_defaults(run=_record)

    command = commands.add_parser("coverage", help="count the corpus's instructions that have semantics")
    command.add_argument("--parts", nargs="+", default=coverage.PROGRAMS, choices=(*coverage.PROGRAMS, "ptx"))
    command.add_argument("--cubins", type=int, default=20, help="of each part, for each target")
    command.add_argument("--most", type=int, default=4, help="how many refused opcodes to name")
    command.set_defaults(run=_count)

    command = commands.add_parser("targets", help="compare PTX built for other targets with sm_90's")
    command.add_argument("targets", nargs="+", choices=TARGETS, metavar="TARGET")
    command.add_argument("--snippets", type=int, default=4, help="of each template")
    command.set_defaults(run=_compare_targets)

    command = commands.add_parser("soundness", help="run the mutants that `equiv` proves")
    command.add_argument("--mutants", type=int, default=10_000)
    command.add_argument("--target", default=TARGET, choices=(TARGET, *BEFORE_VOLTA))
    command.set_defaults(run=_mutate)

    command = commands.add_parser("suite-soundness", help="the same for mutants of the suite's kernels")
    command.add_argument("names", nargs="*", metavar="NAME")
    command.add_argument("--mutants", type=int, default=30, help="of each kernel")
    command.add_argument("--target", choices=TARGETS, help="compile them for this one, and not sm_90")
    command.set_defaults(run=_mutate_suite)

    options = parser.parse_args()
    try:
        return 0 if options.run(options) else 1
    except SassmithError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

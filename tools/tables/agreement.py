"""Compares our decoder with nvdisasm on the corpus: `python -m tools.tables.agreement [--parts P...]`."""

from __future__ import annotations

import argparse
from collections import Counter

from sassmith.targets import TARGETS, load_target
from tools import corpus
from tools.tables.oracle import Oracle, same_text
from tools.tables.seeds import encodings_in

_EXAMPLES = 8


def compare(target: str, parts: list[str]) -> int:
    """Print one target's counts, and return the number of instructions whose text differs."""
    words: Counter[int] = Counter()
    codec = load_target(target).codec
    for cubin in corpus.cubins(target, parts):
        words.update(codec.word_of(int.from_bytes(each, "little")) for each in encodings_in(cubin, codec))
    if not words:
        return 0
    table, oracle = load_target(target).table, Oracle(target)
    oracle.show_descriptors({word & 0xFFF: word for word, _ in reversed(words.most_common())}.values())
    outcomes: dict[str, Counter[str]] = {
        "raw": Counter(),
        "with hidden bits": Counter(),
        "different": Counter(),
    }
    for (word, count), theirs in zip(words.items(), oracle.texts(list(words)), strict=True):
        ours = table.decode(word)
        if ours is None:
            outcomes["raw"][f"{theirs} ({word:#034x})"] += count
        elif not same_text(codec.spell(ours), theirs):
            outcomes["different"][f"{codec.spell(ours)}, against {theirs}"] += count
        elif ours.hidden:
            outcomes["with hidden bits"][f"{ours.name} {ours.hidden}"] += count
    print(f"{target}: {words.total()} instructions, {len(words)} distinct")
    for outcome, examples in outcomes.items():
        print(f"  {examples.total()} {outcome}")
        for example, count in examples.most_common(_EXAMPLES):
            print(f"    {count:6} {example}")
    return outcomes["different"].total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(corpus.HELD_OUT_PARTS))
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    arguments = parser.parse_args()
    raise SystemExit(sum(compare(target, arguments.parts) for target in arguments.targets) > 0)


if __name__ == "__main__":
    main()

"""Edit ptxas's build of outer_product.cu, as text, so that its FFMAs no longer collide in the register banks.

There are two banks, the even and the odd registers, and each delivers one operand a cycle. An FFMA has three,
so it issues every cycle only if one comes from the reuse cache and the other two from different banks.
"""

import re
from pathlib import Path

import numpy as np

import sassmith
from sassmith import gpu, toolkit

SOURCE = Path(__file__).parents[1] / "tests" / "cases" / "outer_product.cu"
FFMA = re.compile(r"FFMA (R\d+), (R\d+)(?:\.reuse)?, (R\d+)(?:\.reuse)?, \1")
EVEN, ODD = 0, 1
STEPS = 2000


def remove_bank_conflicts(text: str) -> str:
    # The loop is rows of four `acc += a[i] * b` that share b.
    products = FFMA.findall(text)
    rows = [products[start : start + 4] for start in range(0, len(products), 4)]
    edited, banks = [], {}
    for row in rows:
        (b,) = set.intersection(*({x, y} for _, x, y in row))
        for i, (acc, x, y) in enumerate(row):
            a = x if y == b else y
            # a[0] is the only even a, so it never leaves the cache; b stays there for its row.
            edited.append(f"FFMA {acc}, {a}{'.reuse' * (i == 0)}, {b}{'.reuse' * (i < 3)}, {acc}")
            banks |= {b: EVEN, a: ODD if i else EVEN, acc: EVEN if i else ODD}
    lines = iter(edited)
    text = FFMA.sub(lambda _: next(lines), text)

    # Rename the registers into their banks. R1 and the 64-bit addresses stay where they are.
    staying = {1} | {int(low) + half for low in re.findall(r"\[R(\d+)\.64", text) for half in (0, 1)}
    free = {bank: iter(n for n in range(bank, 62, 2) if n not in staying) for bank in (EVEN, ODD)}
    moving = sorted({int(n) for n in re.findall(r"\bR(\d+)", text)} - staying)
    names = {f"R{n}": f"R{next(free[banks.get(f'R{n}', ODD)])}" for n in moving}
    return re.sub(r"\bR\d+\b(?![\]:])", lambda register: names.get(register[0], register[0]), text)


def show_changes(before: str, after: str, most: int = 8) -> None:
    changed = [
        (old, new) for old, new in zip(before.splitlines(), after.splitlines(), strict=True) if old != new
    ]
    for old, new in [pair for pair in changed if "FFMA" in pair[0]][:most]:
        print(f"-{old}\n+{new}")
    print(f"... {len(changed)} lines changed in all")


def race(original: bytes, edited: bytes) -> float:
    """Run both builds, insist on the same bits, and return how many times as fast the edited one is."""
    device = gpu.current_device()
    data = np.random.default_rng(0).standard_normal(2048, dtype=np.float32)
    kernels = [gpu.load(cubin).kernel("outer_product") for cubin in (original, edited)]
    arguments = data, np.zeros(32 * 1024, np.float32), np.int32(STEPS)
    old, new = gpu.compare(kernels, *arguments, grid=device.multiprocessors, block=1024)
    if new.differences:
        raise SystemExit(f"the results differ: {new.differences}")
    print(f"{device.name}: same bits\n  ptxas     {old.timing}\n  sassmith  {new.timing}")
    return old.timing.median / new.timing.median


def main() -> None:
    original = toolkit.compile_file(SOURCE, "sm_90")
    before = sassmith.load(original).to_text()
    after = remove_bank_conflicts(before)
    edited = sassmith.parse(after).to_cubin()
    show_changes(before, after)
    try:
        target = gpu.current_device().target
    except sassmith.SassmithError as error:
        print(f"Assembled {len(edited)} bytes. Not run: {error.diagnostics[0].message}")
        return
    if target == "sm_90":
        print(f"  {race(original, edited):.2f} times as fast")
    else:
        print(f"Assembled {len(edited)} bytes. Not run: they are for sm_90, and this GPU is {target}")


if __name__ == "__main__":
    main()

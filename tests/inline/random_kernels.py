"""Random control flow round blocks of SASS, to see what ptxas does to their placeholders."""

from pathlib import Path
from random import Random

_HELPERS = Path(__file__).with_name("blocks.cu")
_NAMES = "abcdef"


def random_source(seed, kernels):
    """Kernels like those of blocks.cu, which use its device functions."""
    random = Random(seed)

    def value():
        return random.choice([*_NAMES, *_NAMES, "blockDim.x", "3", "0"])

    def condition():
        uniform = f"blockDim.x > {random.choice((8, 99))}"
        return random.choice([f"{random.choice(_NAMES)} & {1 << random.randrange(8)}"] * 3 + [uniform])

    def statement(depth):
        result, x, y = random.choice(_NAMES), value(), value()
        simple = [
            *[f"{result} = mix({x}, {y});"] * 3,
            f"{result} ^= count({x});",
            f"{result} = reverse_positive({result});",
            f"{result} += triangle({x});",
            f"{result} = pinned_sum({x}, {y});",
            f"{result} += exchange(&out[ME + 64], {x});",
            f"{result} ^= called({x}, {y});",
            f"{result} += in[{x} % 4096] + out[ME + 64];",
            f"out[ME + 64] = {x};",
        ]
        if not depth or random.random() < 0.45:
            return random.choice(simple)
        first, second = (body(depth - 1, random.randint(1, 2)) for _ in range(2))
        count = random.choice([f"{x} % 4", "blockDim.x / 13", "2"])
        return random.choice(
            [
                f"if ({condition()}) {first}",
                f"if ({condition()}) {first} else {second}",
                f"if ({condition()}) {first} else {first}",
                f"for (int n = 0, most = {count}; n < most; n++) {first}",
                f"for (int n = 0; n < 3; n++) {{ {first} if ({condition()}) break; {second} }}",
                f"switch ({x} % 5) {{ case 0: {first} case 2: {second} break; case 3: {first} }}",
            ]
        )

    def body(depth, length):
        return f"{{ {' '.join(statement(depth) for _ in range(length))} }}"

    loads = ", ".join(f"{name} = in[ME + {64 * number}]" for number, name in enumerate(_NAMES))
    ending = f"a = {' ^ '.join(_NAMES)}; out[ME] = a + __shfl_xor_sync(~0u, a, 1);"
    lines = (f"KERNEL(random{n}) {{ unsigned {loads}; {body(3, 3)} {ending} }}" for n in range(kernels))
    return "\n".join(["#define ONLY_FUNCTIONS", f'#include "{_HELPERS}"', *lines, ""])

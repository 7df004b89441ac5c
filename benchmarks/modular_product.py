"""The time of examples/modular_product_sass.cu against that of the PTX version. Needs a GPU.

python -m benchmarks.modular_product
"""

import numpy as np

from examples.modular_product import PAIRS_A_THREAD, THREADS, as_words, build, numbers
from sassmith import gpu

STEPS = 400
PAIRS_A_MULTIPROCESSOR = (256, 512, 1024, 2048, 4608, 13824)
"""The last two fill each multiprocessor a whole number of times, with either kernel."""


def rates(kernels, pairs):
    """The billions of products a second of each kernel, which comes with the pairs that a thread has."""
    words = np.tile(as_words(numbers(2 * THREADS)), pairs // THREADS)
    launches = [
        kernel.bind(words, np.uint32(STEPS), grid=pairs // each // THREADS, block=THREADS)
        for kernel, each in kernels
    ]
    return [2 * STEPS * pairs / each.median / 1e9 for each in gpu.time_in_turn(launches, rounds=5)]


def main():
    device = gpu.current_device()
    kernels = [(gpu.load(build(name, device.target)).kernel(), n) for name, n in PAIRS_A_THREAD.items()]
    print(f"{device.name}\npairs a multiprocessor: billions of products a second in SASS, in PTX; ratio")
    for pairs in PAIRS_A_MULTIPROCESSOR:
        sass, ptx = rates(kernels, pairs * device.multiprocessors)
        print(f"{pairs:6}: {sass:6.2f} {ptx:6.2f} {sass / ptx:6.3f}", flush=True)


if __name__ == "__main__":
    main()

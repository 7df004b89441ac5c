"""A process for test_torch.py. Each line of its input has the settings of a hook to run a model under."""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path

import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.runtime.static_triton_launcher import StaticallyLaunchedTritonKernel

import sassmith
from sassmith.integrations.triton import install


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(128))

    def forward(self, x):
        return torch.relu(x * self.weight + 1.5) * x


def watch_the_driver():
    """The cubins that inductor hands over."""
    cubins, load_kernel = [], StaticallyLaunchedTritonKernel.load_kernel

    def watched(self, device):
        if self.function is None:
            cubins.append(Path(self.cubin_path).read_bytes())
        load_kernel(self, device)

    StaticallyLaunchedTritonKernel.load_kernel = watched
    return cubins


@torch.no_grad()
def main(device):
    config.triton.autotune_pointwise = False
    torch.manual_seed(0)
    model, x = Model().to(device), torch.randn(32, 128).to(device)
    cubins = watch_the_driver()
    AsyncCompile.wait_pool_ready()
    for line in sys.stdin:
        settings = json.loads(line)
        torch.compiler.reset()
        counters.clear()
        cubins.clear()
        with contextlib.nullcontext() if settings is None else install(**settings):
            y = torch.compile(model)(x)
        (cubin,) = set(cubins)
        code = [line for line in sassmith.load(cubin).to_text().splitlines() if "  [B" in line]
        eager = {add: torch.relu(x * model.weight + add) * x for add in (1.5, 2.5)}
        report = {
            "process": os.getpid(),
            "bits": hashlib.sha256(y.cpu().numpy().tobytes()).hexdigest(),
            "adds": [add for add in eager if torch.allclose(y, eager[add], atol=1e-4)],
            "yields": all(":Y:" in line for line in code),
            "cached": counters["inductor"]["fxgraph_cache_hit"] > 0,
        }
        print("report", json.dumps(report), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

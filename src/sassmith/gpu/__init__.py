"""Load cubins, launch their kernels and time them. The only user of the CUDA driver."""

from sassmith.gpu.comparison import Outcome, compare
from sassmith.gpu.device import Device, current_device
from sassmith.gpu.driver import KernelFault
from sassmith.gpu.isolation import KernelTimeout, run_isolated
from sassmith.gpu.kernel import Kernel, LoadedModule, load
from sassmith.gpu.launch import Launch
from sassmith.gpu.tensor_map import TensorMap
from sassmith.gpu.timing import Timing, time_in_turn

__all__ = [
    "Device",
    "Kernel",
    "KernelFault",
    "KernelTimeout",
    "Launch",
    "LoadedModule",
    "Outcome",
    "TensorMap",
    "Timing",
    "compare",
    "current_device",
    "load",
    "run_isolated",
    "time_in_turn",
]

"""Tensor-core kernels and their launches, for the simulator's accuracy, `trace`, `opt` and `tune`."""

"""The FP32 matrix product. Read `design`, `tile` and `main_loop` first.

The kernels compute d = x @ y, where y's rows are contiguous. Either that is c = a @ b, or it is the same
turned over, c.T = b.T @ a.T. The host chooses, and repacks an operand where neither fits.
"""

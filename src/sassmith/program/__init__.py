"""The one model of a kernel, lifted from and lowered to a cubin."""

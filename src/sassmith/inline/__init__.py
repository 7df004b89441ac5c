"""SASS inside CUDA C++ and PTX: `asm(".sass { ... }" : outputs : inputs)`.

NVIDIA's front end passes the text into the PTX. `ptx` finds it there, `parsing` reads it, and `blocks` says
what it needs. ptxas is given `placeholders`, `splice` puts each block where its placeholder is, and
`placement` gives the result registers and control codes and proves it. `building` runs these steps, and
`sources` points errors at the C++.
"""

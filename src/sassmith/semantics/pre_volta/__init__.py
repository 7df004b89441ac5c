"""Kepler, Maxwell and Pascal: their own opcodes, and those that mean something else than they do on Volta.

`opcodes` declares them, and lists the opcodes that mean the same on all targets. The other files hold the
evaluations. No card has run these: each meaning is the one under which ptxas's code for these targets gives
what its code for sm_90 gives.
"""

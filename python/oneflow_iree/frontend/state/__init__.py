"""Makes sure that one trace stands for every call: the program has no state and no randomness.

`rehearsal` runs the check in `purity` in a forked child. `reach` and `libraries` find what the
program can change, `nondeterminism` and `external_io` what it reads, and `unknowns` whether any of
that reaches its results. `undo` takes back what the real trace wrote.
"""

"""Checks gradients against eager's autograd.

`truth` says what they should be and how surely, `check` compares a compiled program with that, and
`rules` finds the op whose rule is wrong.
"""

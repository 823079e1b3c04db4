"""Builds linalg at MLIR's current insertion point. Lowering rules are written in these terms.

`docs/adding-an-op.md` says what each module is for.
"""

"""Reverse-mode differentiation of the dialect. Each op's rule is beside the op, in `ops/`."""

"""Differential cases that were captured once, and can then be replayed without OneFlow."""

"""Vector kernels for a CPU. Each trusts its shapes, which `rules/kernels.py` checks."""

"""Vector kernels for a CPU. Each trusts its shapes, which its rule checks."""

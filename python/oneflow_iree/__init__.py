"""Compile OneFlow programs with IREE, and check them against eager execution."""

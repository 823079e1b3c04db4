"""Runs OneFlow's own `@autotest` tests, and compiles each call that they make."""
